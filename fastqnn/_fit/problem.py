"""Everything about a fit that stays fixed while a solver moves the parameters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.losses import Squared
from fastqnn_kernels.data.samples import Rows, Samples, Scaling, pack
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.model.architecture import Architecture, Member
from fastqnn_kernels.model.encoder import Encoder
from fastqnn_kernels.settings import Goal, Readout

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
    #: The features that the member takes, if not the scaled inputs: as it is trained on them, and
    #: as they are for new rows. The first may read further inputs.
    encoders: tuple[Encoder, Encoder] | None = None
    #: For each feature, a number that those of one column and kind share.
    input_groups: Any = None
    #: The user has left the precision open.
    follows_input: bool = False

    @classmethod
    def of(cls, network: Network, with_jumps: bool, kind: type[Squared] = Squared) -> "Problem":
        """For `network.parameters` as they stand, without a penalty."""
        shape = network.architecture
        inputs = Scaling.given(network.input_offset, network.input_scale)
        outputs = Scaling.given(network.output_offset, network.output_scale)
        loss, jumps = kind(outputs), np.zeros((shape.n_levels, shape.n_hidden))
        levels = shape.n_levels * with_jumps
        goal = Goal(loss.trained(outputs), 0.0, jumps, outputs.scale, "sum", levels)
        encoders = (network.encoder, network.encoder) if network.encoder else None
        return cls(shape, loss, goal, inputs, outputs, network.dtype, encoders)

    @property
    def kernels(self) -> "Kernels":
        return kernels_for(self.dtype)

    @property
    def may_widen(self) -> bool:
        return self.follows_input or self.dtype == np.float64

    @property
    def has_classes(self) -> bool:
        return self.goal.loss.has_classes

    def with_goal(self, **changes: object) -> "Problem":
        return self._replace(goal=self.goal._replace(**changes))  # type: ignore[arg-type]

    def with_shape(self, widths: tuple[int, ...], encoders: tuple[Encoder, Encoder]) -> "Problem":
        """For other hidden layers and features. Every unit's jumps start where the first's do."""
        shape = self.architecture._replace(n_inputs=len(encoders[0]), widths=widths)
        jumps = self.goal.start_jumps[:, :1].repeat(shape.n_hidden, axis=1)
        return self.with_goal(start_jumps=jumps)._replace(architecture=shape, encoders=encoders)

    def pack(
        self,
        samples: Samples,
        parts: Sequence[NDArray] | None = None,
        batch_size: int | None = None,
    ) -> list[Rows]:
        parts = [samples.counted_rows()] if parts is None else parts
        stored = samples._replace(targets=self.loss.stored(samples.targets))
        return pack(
            stored,
            parts,
            self.inputs,
            self.outputs,
            self.dtype,
            self.encoders and self.encoders[0],
            batch_size,
        )

    def evaluator(
        self, rows: Any, n_threads: int, check: Check = None, cached: bool = True
    ) -> "Evaluator":
        """`rows` are `Rows`, or `FarRows`."""
        if not isinstance(rows, Rows):
            return rows.evaluator(self, n_threads)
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

    def member(self, parameters: NDArray) -> Member:
        """With its jumps where they stand, and with a hidden layer."""
        member = Member(self.architecture, parameters.copy())
        if not self.architecture.widths:
            return member.deepened(1)
        jumps = self.architecture.jumps(member.parameters)
        jumps[:] = middle_last(self.goal.start_jumps + jumps, -1)
        return member

    def network_with(
        self, members: Sequence[Member], encoder: Encoder | None, **changes: Any
    ) -> Network:
        shape, n_inputs = self.architecture, len(encoder.has_gaps if encoder else self.inputs.scale)
        spans = [(m.first_input, m.first_input + m.architecture.n_inputs) for m in members]
        if encoder:
            # Features that no member takes are left out.
            first, end = min(spans)[0], max(end for _, end in spans)
            encoder = (
                encoder if end - first == len(encoder) else encoder.take(np.arange(first, end))
            )
            spans = [(start - first, stop - first) for start, stop in spans]
        fields = dict(  # noqa: C408
            n_inputs=n_inputs, widths=tuple(m.architecture.widths for m in members),
            n_levels=shape.n_levels, n_outputs=shape.n_outputs, dtype=self.dtype, slope=shape.slope,
            values=np.concatenate([m.parameters for m in members]), activation=shape.activation,
            input_offset=self.inputs.offset[:n_inputs], input_scale=self.inputs.scale[:n_inputs],
            output_offset=self.outputs.offset, output_scale=self.outputs.scale,
            output_activation=self.loss.output_activation, encoder=encoder,
            spans=encoder and tuple(spans),
            follows_input=(self.follows_input and self.dtype == np.float32) or None,
        )  # fmt: skip
        return Network._trusted(**fields | changes)

    def network_of(self, members: Sequence[NDArray]) -> Network:
        return self.network_with([*map(self.member, members)], self.encoders and self.encoders[1])

    def linear_outputs(self, members: Sequence[NDArray], X: NDArray) -> NDArray:
        """Their mean in scaled units, for training rows."""
        encoder = self.encoders and self.encoders[0]
        unscaled = {
            "output_offset": 0 * self.outputs.scale,
            "output_scale": self.outputs.scale**0,
            "output_activation": "identity",
        }
        network = self.network_with([*map(self.member, members)], encoder, **unscaled)
        return network._compile(self.dtype, has_tables=False).run(X, None, Readout.OUTPUTS, 1, True)

    def draw_parameters(self, init: object, rng: np.random.Generator) -> NDArray:
        """Uniform weights: within a (low, high) range, or within 1 / sqrt(fan-in) of zero."""
        architecture = self.architecture
        parameters = np.zeros(architecture.n_parameters)
        low, high = init if isinstance(init, tuple) else (-1.0, 1.0)
        parameters[: architecture.n_weights] = rng.uniform(low, high, architecture.n_weights)
        if not isinstance(init, tuple):
            n_inputs = architecture.n_inputs if self.encoders else int(self.inputs.varies.sum())
            fan_ins = (max(1, n_inputs), *architecture.widths)
            for weights, fan_in in zip(architecture.weights(parameters), fan_ins, strict=True):
                weights /= np.sqrt(fan_in)
        return self.silence_unused(parameters)

    def silence_unused(self, parameters: NDArray) -> NDArray:
        """Zero the weights that no sample can train, so that they cannot disturb predictions."""
        if self.architecture.output_bias and self.inputs.varies.all() and self.outputs.varies.all():
            return parameters
        layers = self.architecture.weights(parameters)
        layers[0][:, :-1] *= True if self.encoders else self.inputs.varies
        output = layers[-1]
        parameters[: self.architecture.n_weights] *= self.outputs.varies.any()
        output *= self.outputs.varies[:, None]
        output[:, -1] *= self.architecture.output_bias
        return parameters
