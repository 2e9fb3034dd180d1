"""Everything about a fit that stays fixed while a solver moves the parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.settings import Architecture, Goal

from .._network import Network, layer_arrays
from .samples import Rows, Samples, Scaling, pack

if TYPE_CHECKING:
    from fastqnn_kernels.network_api import Kernels, Objective

# Hidden activations are kept between passes if they fit in this, or in the data's own size.
_CACHE_BYTES = 64 << 20


def middle_last(jumps: NDArray, direction: int = 1) -> NDArray:
    """Rotate the levels (R, H) so that the middle one is last; -1 rotates them back.

    A unit's bias does the work of one of its jumps, so regression holds the last level still.
    """
    shift = direction * (len(jumps) // 2) % len(jumps)
    return np.concatenate([jumps[len(jumps) - shift :], jumps[: len(jumps) - shift]])


class Problem(NamedTuple):
    architecture: Architecture
    goal: Goal
    inputs: Scaling
    outputs: Scaling
    dtype: np.dtype

    @property
    def kernels(self) -> "Kernels":
        return kernels_for(self.dtype)

    def with_goal(self, **changes: object) -> "Problem":
        return self._replace(goal=self.goal._replace(**changes))  # type: ignore[arg-type]

    def pack(self, samples: Samples, parts: Sequence[NDArray] | None = None) -> list[Rows]:
        parts = [samples.counted_rows()] if parts is None else parts
        return pack(samples, parts, self.inputs, self.outputs, self.dtype)

    def objective(self, rows: Rows, n_threads: int, cached: bool = True) -> "Objective":
        cache_bytes = max(_CACHE_BYTES, rows.tiles.nbytes) if cached else 0
        return self.kernels.Objective(self.architecture, self.goal, *rows, n_threads, cache_bytes)

    def loss_meter(self, rows: Rows, n_threads: int) -> "Objective":
        """An objective without the penalty, for held-out rows."""
        return self.with_goal(alpha=0.0).objective(rows, n_threads, cached=False)

    def parameters_of(self, network: Network) -> NDArray:
        parameters = network.parameters
        output, _, jumps = self.architecture.split(parameters)
        jumps[:] = middle_last(jumps) - self.goal.start_jumps
        output[:, -1] *= self.architecture.output_bias
        return parameters

    def network_of(self, members: Sequence[NDArray]) -> Network:
        """The members' hidden units side by side, with their linear outputs averaged."""
        outputs, hidden, moves = zip(*map(self.architecture.split, members), strict=True)
        bias = sum(output[:, -1:] for output in outputs)
        output = np.hstack([*(output[:, :-1] for output in outputs), bias]) / len(members)
        jumps = np.hstack([self.goal.start_jumps + move for move in moves])
        return Network(
            **layer_arrays(output, np.vstack(hidden, dtype=self.dtype), middle_last(jumps, -1)),
            slope=self.architecture.slope,
            activation=self.architecture.activation,
            input_offset=self.inputs.offset,
            input_scale=self.inputs.scale,
            output_offset=self.outputs.offset,
            output_scale=self.outputs.scale,
        )

    def draw_parameters(self, init: object, rng: np.random.Generator) -> NDArray:
        """Uniform weights: within a (low, high) range, or within 1 / sqrt(fan-in) of zero."""
        architecture = self.architecture
        parameters = np.zeros(architecture.n_parameters)
        low, high = init if isinstance(init, tuple) else (-1.0, 1.0)
        parameters[: architecture.n_weights] = rng.uniform(low, high, architecture.n_weights)
        output, hidden, _ = architecture.split(parameters)
        if not isinstance(init, tuple):
            output /= np.sqrt(architecture.n_hidden)
            hidden /= np.sqrt(max(1, int(self.inputs.varies.sum())))
        return self.silence_unused(parameters)

    def silence_unused(self, parameters: NDArray) -> NDArray:
        """Zero the weights that no sample can train, so that they cannot disturb predictions."""
        output, hidden, _ = self.architecture.split(parameters)
        hidden[:, :-1] *= self.inputs.varies
        hidden *= self.outputs.varies.any()
        output *= self.outputs.varies[:, None]
        output[:, -1] *= self.architecture.output_bias
        return parameters
