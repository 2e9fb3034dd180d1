"""What an export must contain."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.model.architecture import Layer
from fastqnn_kernels.model.limits import LIMITS, Limits
from fastqnn_kernels.model.spread import Spread

from .._model.model import Link, Model
from .._model.network import Network


class Parts(NamedTuple):
    network: Network
    link: Link
    spread: Spread | None = None
    input_names: list[str] | None = None
    #: For each raw input, the texts that its values 0, 1, ... stand for.
    categories: list[list[str]] | None = None
    #: For each of the network's inputs: its raw input, and the period that it wraps at or 0.
    sources: list[tuple[int, float]] | None = None
    #: NaN is a gap even in a column that had none.
    takes_any_gap: bool = False
    #: (time, terms): from one channel's samples to its coefficients.
    basis: NDArray | None = None
    #: The front end that it comes from.
    curves: Any = None

    @property
    def input_shape(self) -> tuple[int, ...]:
        if self.sources is not None:
            return (self.sources[-1][0] + 1,)
        if self.basis is None:
            return (self.network.n_inputs,)
        return (self.curves.n_channels, len(self.basis))

    @property
    def n_covariates(self) -> int:
        return self.curves.n_narrow - self.curves.n_coefficients if self.curves else 0

    @property
    def terms(self) -> list[tuple[Layer, ...]]:
        """Stacks of layers, in float64, whose outputs add up to the network's."""
        return [member.layers(np.dtype(np.float64)) for member in self.network._terms()]

    @property
    def first_inputs(self) -> list[int]:
        return [member.first_input for member in self.network._terms()]

    @property
    def has_gaps(self) -> NDArray[np.bool_]:
        """The inputs in which the encoder takes a NaN."""
        encoder = self.network.encoder
        return encoder.has_gaps if encoder else np.zeros(self.network.n_inputs, bool)

    @property
    def limits(self) -> Limits:
        return LIMITS[self.network.dtype.name]

    def computing_in(self, dtype: Any) -> "Parts":
        if dtype is None or np.dtype(dtype) == self.network.dtype:
            return self
        if np.dtype(dtype) != np.float64:
            raise ValueError(
                f"This network needs float64, and cannot compute in {np.dtype(dtype)}."
            )
        return self._replace(network=self.network._widened())


def parts_of(source: Any) -> Parts:
    """From a network, a model, or an estimator that holds one."""
    if isinstance(source, Network):
        return Parts(source, Link())
    model = source._model if hasattr(type(source), "_model") else source
    if not isinstance(model, Model):
        raise ValueError(f"A {type(source).__name__} cannot be exported.")
    return Parts(model.network, model.link, model.finished().spread, **model.front_end.exported())
