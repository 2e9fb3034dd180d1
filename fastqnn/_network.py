"""The one network that every estimator trains, predicts with, saves and exports."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.settings import Architecture, Readout

from ._threads import count_threads

if TYPE_CHECKING:
    from fastqnn_kernels.network_api import Predictor

ACTIVATIONS = ("tanh", "logistic")
_OUTPUTS = int(Readout.OUTPUTS)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A network with one layer of staircase units, as plain read-only arrays.

    With f the activation, the outputs for raw inputs `x` are::

        z = (x - input_offset) / input_scale @ hidden_weights.T + hidden_bias
        h = f(slope * (z[..., None] - jumps)).mean(axis=-1)
        y = (h @ output_weights.T + output_bias) * output_scale + output_offset

    Parameters
    ----------
    hidden_weights : array (H, d)
        If it is float32, the network computes in float32; otherwise in float64.
    hidden_bias : array (H,)
    jumps : array (H, R)
    output_weights : array (M, H)
    output_bias : array (M,)
    slope : float
    activation : "tanh" or "logistic"
    input_offset, input_scale : float or array (d,)
    output_offset, output_scale : float or array (M,)
        The four are kept and applied in float64.
    """

    hidden_weights: NDArray
    hidden_bias: NDArray
    jumps: NDArray
    output_weights: NDArray
    output_bias: NDArray
    slope: float = 1.0
    activation: str = "tanh"
    input_offset: Any = 0.0
    input_scale: Any = 1.0
    output_offset: Any = 0.0
    output_scale: Any = 1.0

    def __post_init__(self) -> None:
        for name in ("hidden_weights", "jumps", "output_weights"):
            shape = np.shape(getattr(self, name))
            if len(shape) != 2 or 0 in shape:
                raise ValueError(
                    f"{name} must be a 2-D array that is not empty, got shape {shape}."
                )
        n_hidden, n_inputs = np.shape(self.hidden_weights)
        n_outputs = len(self.output_weights)
        single = np.asarray(self.hidden_weights).dtype == np.float32
        dtype = np.float32 if single else np.float64
        self._freeze("hidden_weights", (n_hidden, n_inputs), dtype)
        self._freeze("hidden_bias", (n_hidden,), dtype)
        self._freeze("jumps", (n_hidden, np.shape(self.jumps)[1]), dtype)
        self._freeze("output_weights", (n_outputs, n_hidden), dtype)
        self._freeze("output_bias", (n_outputs,), dtype)
        for side, size in (("input", n_inputs), ("output", n_outputs)):
            self._freeze(f"{side}_offset", (size,), np.float64)
            self._freeze(f"{side}_scale", (size,), np.float64)
        if not self.input_scale.min() >= np.finfo(np.float64).tiny:
            raise ValueError("input_scale must be positive.")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {ACTIVATIONS}, got {self.activation!r}.")
        object.__setattr__(self, "slope", float(self.slope))
        if not 0 < self.slope < 1e30:
            raise ValueError(f"slope must be positive and below 1e30, got {self.slope}.")

    def _freeze(self, name: str, shape: tuple[int, ...], dtype: type) -> None:
        array: NDArray = np.array(getattr(self, name), dtype, order="C")
        if array.ndim == 0:
            array = np.full(shape, array)
        if array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or infinity.")
        array.flags.writeable = False
        object.__setattr__(self, name, array)

    @property
    def dtype(self) -> np.dtype:
        return self.hidden_weights.dtype

    @property
    def architecture(self) -> Architecture:
        n_hidden, n_inputs = self.hidden_weights.shape
        n_levels, n_outputs = self.jumps.shape[1], len(self.output_bias)
        return Architecture(n_inputs, n_hidden, n_levels, n_outputs, self.slope, self.activation)

    @property
    def parameters(self) -> NDArray[np.float64]:
        """Output weights (M, H + 1), hidden weights (H, d + 1) and jumps (R, H), as one vector.

        Each bias is the last entry of its row. `fastqnn.core` orders its columns this way.
        """
        blocks = (
            np.column_stack([self.output_weights, self.output_bias]),
            np.column_stack([self.hidden_weights, self.hidden_bias]),
            self.jumps.T,
        )
        return np.concatenate(blocks, axis=None, dtype=np.float64)

    def with_parameters(self, parameters: ArrayLike) -> "Network":
        """A copy with another `parameters` vector; one without jumps keeps the present jumps."""
        given, architecture = np.asarray(parameters), self.architecture
        if given.shape not in ((architecture.n_weights,), (architecture.n_parameters,)):
            raise ValueError(
                f"Expected {architecture.n_weights} weights, or {architecture.n_parameters} "
                f"parameters with the jumps; got shape {given.shape}."
            )
        whole = self.parameters.astype(self.dtype)
        whole[: len(given)] = given
        return Network(**{**self.as_dict(), **layer_arrays(*architecture.split(whole))})

    def as_dict(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _predictor(self) -> "Predictor":
        return kernels_for(self.dtype).Predictor(
            self.architecture,
            self.parameters,
            np.array([self.input_offset, self.input_scale]),
            np.array([self.output_offset, self.output_scale]),
            count_threads,
        )

    @property
    def handle(self) -> NDArray[np.uintp]:
        """What Numba and Cython code passes to `forward`. It keeps the compiled network alive."""
        return self._predictor.handle()

    def __call__(
        self, x: ArrayLike, out: NDArray | None = None, n_jobs: int | None = None
    ) -> NDArray:
        """The linear outputs for one row (d,) or many (K, d).

        The result is float32 if both the network and `x` are, and float64 otherwise. `out` may be
        of either type.
        """
        return self._predictor.run(x, out, _OUTPUTS, n_jobs, False)

    def __reduce__(self) -> tuple[type, tuple]:
        return Network, tuple(self.as_dict().values())

    def __repr__(self) -> str:
        n_inputs, n_hidden, n_levels, n_outputs = self.architecture[:4]
        return (
            f"Network({n_inputs}-{n_hidden}-{n_outputs}, {n_levels} {self.activation} "
            f"level{'s' * (n_levels > 1)}, slope {self.slope:g}, {self.dtype})"
        )


def layer_arrays(output: NDArray, hidden: NDArray, jumps: NDArray) -> dict[str, Any]:
    """`Network` arguments from the three blocks of a parameter vector."""
    return {
        "hidden_weights": hidden[:, :-1],
        "hidden_bias": hidden[:, -1],
        "jumps": jumps.T,
        "output_weights": output[:, :-1],
        "output_bias": output[:, -1],
    }
