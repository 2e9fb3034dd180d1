"""What an export must contain, whatever kind of model it comes from."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._estimators.fitted import FittedNetwork
from .._network import Network
from .._tables.fitted import FittedTable


class Parts(NamedTuple):
    network: Network
    labels: NDArray | None = None
    #: Probabilities are a softmax of the outputs, and not the positive outputs' shares.
    softmax: bool = False
    input_names: list[str] | None = None
    #: What stands in for a NaN in each input.
    fills: NDArray | None = None
    #: (time, terms): from one channel's samples to its coefficients.
    basis: NDArray | None = None

    @property
    def input_shape(self) -> tuple[int, ...]:
        n_inputs = self.network.architecture.n_inputs
        if self.basis is None:
            return (n_inputs,)
        return (n_inputs // self.basis.shape[1], len(self.basis))

    @property
    def input_limit(self) -> float:
        """Scaled inputs are clipped here, as the kernels clip them."""
        return 1e18 if self.network.dtype == np.float32 else 1e150


def _of_table(model: FittedTable) -> Parts:
    if text := [column["name"] for column in model.columns_ if "categories" in column]:
        raise ValueError(
            f"The text columns {text} cannot be exported. Fit without them (--drop), or export "
            "model.estimator_ and give it the inputs that model.transform makes."
        )
    fills = np.array([column["fill"] for column in model.columns_])
    return parts_of(model.estimator_)._replace(
        input_names=model.feature_names_in_.tolist(), fills=fills
    )


def _basis_of(model: Any) -> NDArray:
    if model.expansion_.length_ is None:
        raise ValueError(
            f"This {type(model).__name__} was fitted on curves of unequal lengths or times, so its "
            "basis expansion cannot be exported. Fit it on one fixed grid, or export "
            "model.network_."
        )
    return model.expansion_._grid_matrix()


def parts_of(model: Any) -> Parts:
    if isinstance(model, Network):
        return Parts(model)
    if isinstance(model, FittedTable):
        return _of_table(model)
    if not isinstance(model, FittedNetwork):
        hint = " Its audio features cannot be; model.classifier_ can." * hasattr(
            model, "classifier_"
        )
        raise ValueError(f"A {type(model).__name__} cannot be exported.{hint}")
    model._require_fit()
    is_process, names = hasattr(model, "expansion_"), getattr(model, "feature_names_in_", None)
    return Parts(
        model.network_,
        labels=getattr(model, "classes_", None),
        softmax=getattr(model, "_fitted_loss", None) == "log",
        input_names=None if names is None or is_process else names.tolist(),
        basis=_basis_of(model) if is_process else None,
    )
