"""The steps that one batch of a stream is worth."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from fastqnn_kernels.data.blend import deviances
from fastqnn_kernels.data.losses import Huber, Squared
from fastqnn_kernels.data.responses import working_moves
from fastqnn_kernels.data.samples import Samples, Scaling
from fastqnn_kernels.model.architecture import Architecture
from fastqnn_kernels.settings import Readout

from .._model.memory import Memory
from .._model.network import Network
from .batches import input_penalties
from .problem import Problem

_BATCH_ROWS, _LEAST_REHEARSED = 256, 64
# The most that an input's penalty is multiplied by.
_DEAREST = 3
# A batch whose error is this many times the usual one shows that the data have changed.
_SURPRISING = 3
# Beyond this many rows, the steps' own noise is what is left to remove.
_MANY_ROWS = 20_000
# A target this many deviations from its prediction, unlike the rest of its batch, is wild.
_WILD = 30
# A long run has momentum, and goes from a strong penalty to the right one in a few rounds.
_RATE, _MOMENTUM, _ROUNDS = 0.28, 0.8, 4
# Steps for a batch that outweighs all before it. A lesser one gets its share, or one pass.
_MOST_STEPS = 240
# A batch counts this many times its share in the running mean, so that early points fade.
RECENCY = 5


class Learner(NamedTuple):
    """An estimator's settings, as far as they bear on a stream."""

    #: Without its inputs.
    shape: Architecture
    jumps: NDArray
    kind: type[Squared]
    dtype: np.dtype
    follows_input: bool
    #: None leaves each of these to the data.
    alpha: float | None
    max_steps: int | None


def linear_outputs(network: Network, X: NDArray, is_kept: bool) -> NDArray:
    """Before any exponential, in the targets' units."""
    # Tables pay only for a network that is used again and again.
    predictor = network._predictor if is_kept else network._compile(network.dtype, False)
    return predictor.run(X, None, Readout.OUTPUTS, 1, True)


def error_units(network: Network) -> NDArray:
    is_exponential = network.output_activation == "exp"
    return network.output_scale * (np.exp(network.output_offset) if is_exponential else 1)


class Lesson:
    """A batch, and inputs whose targets are what the network has said so far."""

    def __init__(
        self, memory: Memory, learner: Learner, batch: Samples, teacher: Network | None
    ) -> None:
        """`teacher` is the network so far, if it is no longer the memory's."""
        self.memory, self.batch, self.teacher, added = memory, batch, teacher, memory.added
        self.X, self.n_new = np.concatenate([batch.X, memory.inputs]), len(batch.X)
        #: The linear outputs of the added member, of what `fit` made, and of the network so far.
        self.outputs = self.scaled(added)
        self.base = self.outputs if memory.frozen is None else self.scaled(memory.frozen)
        self.before = before = (
            self.mixed(self.outputs, memory.share) if teacher is None else self.scaled(teacher)
        )
        outputs = Scaling.given(added.output_offset, added.output_scale)
        loss = learner.kind(outputs)
        self.loss = loss.trained(outputs)
        if isinstance(loss, Huber):
            self.loss = self.loss._replace(
                scales=np.full(added.n_outputs, 2 * memory.usual_loss**0.5)
            )
        if batch.has_classes:
            targets = batch.targets[:, None] == np.arange(added.n_outputs)
        else:
            targets = (loss.stored(batch.targets) - outputs.offset) / outputs.scale
        said = (
            softmax(before[self.n_new :], axis=1)
            if loss.link == "softmax"
            else before[self.n_new :]
        )
        self.targets, self.link = np.concatenate([targets, said]), loss.link
        self.errors = self.errors_at(before)
        if (
            not batch.has_classes
            and (sizes := np.abs(self.errors) / error_units(added)).max() > _WILD
        ):
            is_wild = sizes > _WILD * max(1, np.median(sizes))
            self.targets[: self.n_new][is_wild], self.errors[is_wild] = (
                before[: self.n_new][is_wild],
                0,
            )
            if is_wild.any():
                warnings.warn(
                    f"Left out {is_wild.sum():,} target(s) far apart from all the others.",
                    stacklevel=6,
                )

    def errors_at(self, outputs: NDArray) -> NDArray:
        """Of the new rows: of probabilities, or in the targets' units."""
        added, outputs = self.memory.added, outputs[: self.n_new]
        if self.batch.has_classes:
            return self.targets[: self.n_new] - (
                softmax(outputs, axis=1) if self.link == "softmax" else outputs
            )
        means = outputs * added.output_scale + added.output_offset
        return self.batch.targets - (np.exp(means) if added.output_activation == "exp" else means)

    def mean_square(self, errors: NDArray, rows: slice = slice(None)) -> float:
        squares = np.minimum((errors[rows] / error_units(self.memory.added)) ** 2, 25).sum(axis=1)
        return float(self.batch.weights[rows] @ squares / self.batch.weights[rows].sum()) + 1e-30

    def scaled(self, network: Network) -> NDArray:
        added, is_kept = self.memory.added, network is self.memory.frozen
        return (linear_outputs(network, self.X, is_kept) - added.output_offset) / added.output_scale

    def mixed(self, outputs: NDArray, share: float) -> NDArray:
        return self.base + share * (outputs - self.base)

    def change_of_share(self) -> float:
        """The one that would have suited the new rows best, before any was learned."""
        moves, curvatures = working_moves(self.loss, self.before, self.targets)
        apart, weights = (
            self.outputs - self.base,
            self._weights(len(self.memory.inputs), self.batch.weights.sum()),
        )
        along, sizes = (curvatures * weights) @ np.c_[
            (moves * apart).sum(axis=1), (apart**2).sum(axis=1)
        ]
        return float(2 * along / (sizes + 1e-300))

    def _weights(self, n_rehearsed: int, old_weight: float) -> NDArray:
        return np.concatenate([self.batch.weights, np.full(n_rehearsed, old_weight / n_rehearsed)])

    def cost(self, outputs: NDArray) -> float:
        """With the earlier rows at their whole weight."""
        weights = self._weights(len(self.memory.inputs), self.memory.weight)
        return weights @ deviances(self.loss, outputs, self.targets)

    def train(
        self, parameters: NDArray, outputs: NDArray, n_rehearsed: int, old_weight: float,
        alpha: float, n_steps: int, rng: np.random.Generator, held: slice = slice(0),
    ) -> NDArray:  # fmt: skip
        """Steps towards least squares about `outputs`, in at least one pass."""
        rehearsed = self.n_new + np.resize(rng.permutation(len(self.memory.inputs)), n_rehearsed)
        rows = np.concatenate([np.arange(self.n_new), rehearsed])
        moves, curvatures = working_moves(self.loss, outputs[rows], self.targets[rows])
        weights = self._weights(len(rehearsed), old_weight)
        weights[held] = 0
        decay, weights = alpha * weights.sum(), weights * curvatures
        samples = Samples(self.X[rows], outputs[rows] + moves, weights / weights.mean())
        problem = Problem.of(self.memory.added, False)._replace(
            outputs=Scaling.identity(moves.shape[1])
        )
        tiles = problem.pack(samples, [rng.permutation(len(rows))], _BATCH_ROWS)[0]
        shape, encoder, n_tiles = problem.architecture, self.memory.added.encoder, len(tiles.spans)
        groups = encoder.columns if encoder else np.arange(shape.n_inputs)
        # An input that has yet to show its use must not be priced out for good.
        penalties = np.minimum(input_penalties(shape.weights(parameters)[0], groups), _DEAREST)
        n_steps = max(n_steps, n_tiles)
        is_long = n_steps > 20
        rate = _RATE * (1 if is_long else min(1, self.n_new / _BATCH_ROWS) ** 0.5)
        rate *= min(1, _MANY_ROWS / (self.memory.n_rows + 1)) ** 0.3
        steps = problem.kernels.BatchSteps(
            problem.evaluator(tiles, 1, cached=False), decay / weights.mean(),
            penalties, rate, _MOMENTUM * is_long,
        )  # fmt: skip
        if self.teacher is None:
            # What the network said has paid the penalty already. Paying again would wear it away.
            steps.centre_on(
                self.memory.added.values * old_weight / (old_weight + self.batch.weights.sum())
            )
        return steps.run(parameters, np.arange(n_steps) % n_tiles, n_steps // 2 * is_long)


def learn(
    lesson: Lesson, learner: Learner, surprise: float, rng: np.random.Generator
) -> tuple[Memory, float]:
    """And the mean square error that such rows should have from now on."""
    memory, weight, n_new = lesson.memory, lesson.batch.weights.sum(), lesson.n_new
    left = lesson.mean_square(lesson.errors)
    added, share = memory.added, weight / (weight + memory.weight)
    # The weaker the noise and the more the rows, the less of a penalty they need.
    alpha = 0.11 * np.sqrt(min(memory.usual_loss, 0.3) / (memory.n_rows + n_new))
    alpha = alpha if learner.alpha is None else learner.alpha / (weight + memory.weight)
    if memory.frozen is not None:
        change = min(1, RECENCY * share) * lesson.change_of_share()
        memory = replace(memory, share=float(np.clip(memory.share + change, 0, 1)))
    importance = 2.0 if lesson.teacher is not None else min(1.0, share * surprise)
    n_steps = min(round(_MOST_STEPS * importance), learner.max_steps or 2 * _MOST_STEPS)
    if importance * RECENCY < 1 and surprise < _SURPRISING:
        n_rehearsed = max(n_new // (2 if n_new < 2000 else 8), _LEAST_REHEARSED)
        moving = lesson.train(
            memory.moving,
            lesson.outputs,
            n_rehearsed,
            weight * max(0.5, 8 / n_new),
            alpha,
            n_steps,
            rng,
        )
        return replace(memory, moving=moving, added=_moved(added, moving, RECENCY * share)), left
    old_weight, moving, outputs = min(memory.weight, 4 * weight), added.values, lesson.outputs
    for n in reversed(range(_ROUNDS)):
        # A fifth of the rows wait for the last round, and so can show what has really been learned.
        held = slice(0, n_new * (n > 0 and n_new >= 20), 5)
        moving = lesson.train(
            moving,
            outputs,
            max(len(memory.inputs), n_new // 8),
            old_weight,
            alpha * 3**n,
            2 * n_steps // _ROUNDS,
            rng,
            held,
        )
        outputs = lesson.scaled(_moved(added, moving, 1))
        if held.stop:
            left = min(left, lesson.mean_square(lesson.errors_at(outputs), held))
    parts = (1, 0.6, 0.3, 0.1, 0) if lesson.teacher is None else (1,)
    added = min(
        (_moved(added, moving, part) for part in parts),
        key=lambda one: lesson.cost(lesson.scaled(one)),
    )
    if memory.frozen is not None and surprise >= _SURPRISING:
        outputs, shares = lesson.scaled(added), np.linspace(memory.share, 1, 11).tolist()
        memory = replace(
            memory, share=min(shares, key=lambda one: lesson.cost(lesson.mixed(outputs, one)))
        )
    return replace(memory, moving=added.values, added=added), left


def _moved(network: Network, towards: NDArray, share: float) -> Network:
    return network._trusted(
        **network._fields() | {"values": network.values + share * (towards - network.values)}
    )
