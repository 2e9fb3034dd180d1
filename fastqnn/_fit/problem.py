"""Everything about a fit that stays fixed while a solver moves the parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.losses import Squared
from fastqnn_kernels.data.samples import Rows, Samples, Scaling, pack
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.model.architecture import Architecture
from fastqnn_kernels.settings import Goal

from .._model.network import Network
from .._support.workers import Check

if TYPE_CHECKING:
    from fastqnn_kernels.network_api import Evaluator, Kernels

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
    loss: Squared
    goal: Goal
    inputs: Scaling
    outputs: Scaling
    dtype: np.dtype

    @property
    def kernels(self) -> "Kernels":
        return kernels_for(self.dtype)

    @property
    def has_classes(self) -> bool:
        return self.goal.loss.has_classes

    def with_goal(self, **changes: object) -> "Problem":
        return self._replace(goal=self.goal._replace(**changes))  # type: ignore[arg-type]

    def pack(self, samples: Samples, parts: Sequence[NDArray] | None = None) -> list[Rows]:
        parts = [samples.counted_rows()] if parts is None else parts
        stored = samples._replace(targets=self.loss.stored(samples.targets))
        return pack(stored, parts, self.inputs, self.outputs, self.dtype)

    def evaluator(
        self, rows: Rows, n_threads: int, check: Check = None, cached: bool = True
    ) -> "Evaluator":
        cache_bytes = max(_CACHE_BYTES, rows.tiles.nbytes) if cached else 0
        return self.kernels.TileEvaluator(
            self.architecture, self.goal, *rows, n_threads, cache_bytes, check
        )

    def loss_meter(self, rows: Rows, n_threads: int) -> "Evaluator":
        """For held-out rows."""
        judged = self.with_goal(alpha=0.0, loss=self.loss.held_out(self.outputs))
        return judged.evaluator(rows, n_threads, cached=False)

    def parameters_of(self, network: Network) -> NDArray:
        parameters, architecture = network.parameters, self.architecture
        jumps = architecture.jumps(parameters)
        jumps[:] = middle_last(jumps) - self.goal.start_jumps
        architecture.weights(parameters)[-1][:, -1] *= architecture.output_bias
        return parameters

    def network_of(self, members: Sequence[NDArray]) -> Network:
        shape, values = self.architecture, np.array(members)
        for jumps in map(shape.jumps, values):
            jumps[:] = middle_last(self.goal.start_jumps + jumps, -1)
        return Network._of(
            n_inputs=shape.n_inputs, widths=[shape.widths] * len(members), n_levels=shape.n_levels,
            n_outputs=shape.n_outputs, values=values, dtype=self.dtype, slope=shape.slope,
            activation=shape.activation, input_offset=self.inputs.offset,
            input_scale=self.inputs.scale, output_offset=self.outputs.offset,
            output_scale=self.outputs.scale, output_activation=self.loss.output_activation,
        )  # fmt: skip

    def draw_parameters(self, init: object, rng: np.random.Generator) -> NDArray:
        """Uniform weights: within a (low, high) range, or within 1 / sqrt(fan-in) of zero."""
        architecture = self.architecture
        parameters = np.zeros(architecture.n_parameters)
        low, high = init if isinstance(init, tuple) else (-1.0, 1.0)
        parameters[: architecture.n_weights] = rng.uniform(low, high, architecture.n_weights)
        if not isinstance(init, tuple):
            fan_ins = (max(1, int(self.inputs.varies.sum())), *architecture.widths)
            for weights, fan_in in zip(architecture.weights(parameters), fan_ins, strict=True):
                weights /= np.sqrt(fan_in)
        return self.silence_unused(parameters)

    def silence_unused(self, parameters: NDArray) -> NDArray:
        """Zero the weights that no sample can train, so that they cannot disturb predictions."""
        first, *_, output = self.architecture.weights(parameters)
        first[:, :-1] *= self.inputs.varies
        parameters[: self.architecture.n_weights] *= self.outputs.varies.any()
        output *= self.outputs.varies[:, None]
        output[:, -1] *= self.architecture.output_bias
        return parameters
