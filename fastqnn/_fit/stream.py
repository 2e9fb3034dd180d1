"""Learns from one more batch of rows, and rehearses the earlier ones from a `Memory`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.calibration import Errors, calibrate
from fastqnn_kernels.data.features import Survey
from fastqnn_kernels.data.responses import blurred
from fastqnn_kernels.data.samples import Samples, Scaling
from fastqnn_kernels.model.architecture import Member, side_by_side
from fastqnn_kernels.model.spread import PROBABILITIES, Spread

from .._model.memory import Memory
from .._model.model import Link, Model, fill_new_gaps
from .._model.network import Network
from .._support.threads import single_threaded_blas
from .encoding import choose_features
from .lesson import RECENCY, Learner, Lesson, error_units, learn, linear_outputs
from .problem import Problem

_MEMORY_ROWS, _MEMORY_VALUES = 512, 64_000
# The features are chosen again at this many times the rows, until there have been enough.
_GROWTH, _ENOUGH_ROWS = 8, 2000


def _capacity(n_inputs: int) -> int:
    return min(max(_MEMORY_VALUES // n_inputs, 32), _MEMORY_ROWS)


def _blurred_memory(rows: NDArray, n_rows: int, weight: float) -> Memory:
    with single_threaded_blas():
        inputs = blurred(rows, rows[:0], np.random.default_rng(0))
    return Memory(inputs, n_rows, weight)


def memory_of(samples: Samples) -> Callable[[], Memory]:
    """After a `fit`. Few models ever need it, so the work waits."""
    rows = samples.counted_rows()
    some = samples.X[rows[:: -(-len(rows) // _capacity(samples.X.shape[1]))]]
    return partial(_blurred_memory, some, len(rows), float(samples.weights.sum()))


def _joined(frozen: Network | None, added: Network, share: float) -> Network:
    if frozen is None or share == 0:
        return frozen or added
    members, n = [*frozen._members(), *added._members()], len(frozen.widths)
    depth = max(len(member.architecture.widths) for member in members)
    factors = [(1 - share) * (n + 1) / n] * n + [share * (n + 1)]
    members = [m.deepened(depth).times(f) for m, f in zip(members, factors, strict=True)]
    return frozen._changed(
        widths=[member.architecture.widths for member in members],
        values=np.concatenate([member.parameters for member in members]),
        spans=frozen.encoder and (*frozen.spans, *added.spans),
    )


def _drawn(like: Network, learner: Learner, rng: np.random.Generator) -> Network:
    """A member on all of that network's features, whose outputs start at zero."""
    shape = learner.shape._replace(n_inputs=like.n_features, n_levels=like.n_levels)
    parameters = rng.uniform(-2, 2, shape.n_parameters)
    for weights in shape.weights(parameters):
        weights /= np.sqrt(weights.shape[1])
    # Twin units cancel. Output weights of zero would leave the steps no curvature to go by.
    *_, last, output = shape.weights(parameters)
    n = len(last) // 2
    last[n : 2 * n], output[:, n : 2 * n], output[:, 2 * n :] = last[:n], -output[:, :n], 0
    shape.jumps(parameters)[:] = np.resize(learner.jumps, like.n_levels)[:, None]
    return like._with(Member(shape, parameters))


def _copied(network: Network, inputs: NDArray, learner: Learner) -> Network | None:
    """One of its members of the learner's kind, brought to the whole network's scale."""
    fellows = [m for m in network._members() if m.architecture.widths == learner.shape.widths]
    if not fellows:
        return None
    member = side_by_side(fellows[:1], network.n_features)
    own, whole = (
        (linear_outputs(one, inputs, False) - network.output_offset) / network.output_scale
        for one in (network._with(member), network)
    )
    factors = whole.std(axis=0) / np.maximum(own.std(axis=0), 1e-9)
    return network._with(member.times(factors, (whole - factors * own).mean(axis=0)))


def _surveyed(
    samples: Samples, n_categories: NDArray, learner: Learner, rng: np.random.Generator
) -> Network:
    """A first network, with the features and the scaling that suit these rows."""
    survey, shape = Survey(samples, n_categories, rng), learner.shape
    features = choose_features(
        survey, samples, rng.integers(8, size=len(samples.X)), len(samples.X)
    )
    outputs = Scaling.identity(shape.n_outputs)
    if not samples.has_classes:
        outputs = learner.kind.measure(*samples[1:])
    no_goal: Any = None
    problem = Problem(
        shape._replace(n_inputs=len(features.encoder)),
        learner.kind(outputs),
        no_goal,
        features.scaling,
        outputs,
        learner.dtype,
        follows_input=learner.follows_input,
    )
    empty = Member(problem.architecture, np.zeros(problem.architecture.n_parameters))
    return _drawn(problem.network_with([empty], features.encoder), learner, rng)


def _has_outgrown(memory: Memory, batch: Samples, n_categories: NDArray) -> bool:
    """Whether features that were chosen from the first rows of a stream no longer suit it."""
    network, n_rows = memory.added, memory.n_rows + len(batch.X)
    if memory.surveyed_at < _ENOUGH_ROWS and n_rows >= _GROWTH * memory.surveyed_at:
        return True
    some = slice(0, None, 1 + len(batch.X) // 32)
    scaled = (batch.X[some] - network.input_offset) / network.input_scale
    # Categories are not scaled, and a column that was constant has no feature.
    limits = np.where(n_categories, np.inf, 1e-6)
    limits[network.encoder.columns[network.encoder.n_ramps > 0]] = 8
    is_far = (np.abs(scaled) > limits).mean(axis=0) > 0.5
    if not batch.has_classes and network.output_activation == "identity":
        targets = np.abs(batch.targets[some] - network.output_offset) / network.output_scale
        is_far = np.r_[is_far, (targets > 8).mean(axis=0) > 0.5]
    return bool(is_far.any()) and n_rows > 1.1 * memory.surveyed_at


def _spread(network: Network, memory: Memory, is_number: NDArray) -> Spread:
    means = network(memory.inputs, n_jobs=1)
    errors = memory.errors * np.sqrt(memory.usual_loss)
    samples = Samples(memory.inputs, means + errors, np.ones(len(means)))
    with single_threaded_blas():
        return calibrate(
            samples, Errors(np.arange(len(means)), means, errors), is_number, network.n_inputs
        )


def _begun(model: Model, learner: Learner, rng: np.random.Generator) -> tuple[Memory, Any]:
    """The memory of a `fit`, with a member to add; and the teacher, if that member needs one."""
    memory, network = model.finished().memory, model.network
    added = _copied(network, memory.inputs, learner)
    teacher, added = None if added else network, added or _drawn(network, learner, rng)
    memory = replace(memory, frozen=network, added=added, share=0.0, moving=added.values)
    if model.spread is None:
        chances = model.probabilities(memory.inputs, 1)
        usual = float(1 - (chances**2).sum(axis=1).mean()) + 1e-3
        return replace(memory, usual_loss=usual, learned_loss=usual), teacher
    stds = model.with_std(memory.inputs, 1)[1].reshape(len(memory.inputs), -1)
    draws = rng.permutation(np.linspace(0.002, 0.998, len(stds)))
    errors = stds * np.transpose(
        [np.interp(draws, PROBABILITIES, q) for q in model.spread.quantiles]
    )
    usual = float(((errors / error_units(network)) ** 2).sum(axis=1).mean()) + 1e-30
    return replace(
        memory,
        usual_loss=usual,
        learned_loss=usual,
        errors=errors / usual**0.5,
        calibrated_at=memory.n_rows,
    ), teacher


def _remembered(
    memory: Memory, batch: Samples, errors: NDArray | None, rng: np.random.Generator
) -> Memory:
    """Each row so far has the same chance to stand behind one of the inputs."""
    n_new, capacity = len(batch.X), _capacity(batch.X.shape[1])
    n_rows, inputs, kept = memory.n_rows + n_new, memory.inputs, memory.errors
    if count := min(n_new, rng.binomial(capacity, n_new / n_rows) if n_rows > capacity else n_new):
        chosen = rng.permutation(n_new)[:count]
        stay = rng.permutation(len(inputs))[: min(capacity - count, memory.n_rows)]
        others = np.r_[np.delete(batch.X, chosen, 0)[:capacity], inputs[: max(0, 64 - n_new)]]
        inputs = np.r_[inputs[stay], blurred(batch.X[chosen], others, rng)]
        kept = None if errors is None else np.r_[kept[stay], errors[chosen]]
    return replace(
        memory,
        inputs=inputs,
        errors=kept,
        n_rows=n_rows,
        weight=memory.weight + batch.weights.sum(),
    )


def learn_batch(
    model: Model | None, front_end: Any, link: Link, batch: Samples, learner: Learner, seed: int
) -> Model:
    """`model` is None for the first batch of all."""
    memory: Any = model and model.recalled()
    rng, teacher = np.random.default_rng([seed, memory.n_rows if memory else 0]), None
    batch = Samples(*(values[batch.weights > 0] for values in batch))
    if model is None:
        added = _surveyed(batch, front_end.n_categories, learner, rng)
        errors = None if batch.has_classes else np.zeros((1, added.n_outputs))
        memory = Memory(
            batch.X[:1], 0, 0.0, None, added, 1.0, added.values, 1.0, 1.0, errors, len(batch.X), 0
        )
    elif memory.added is None:
        memory, teacher = _begun(model, learner, rng)
    elif memory.frozen is None and _has_outgrown(memory, batch, front_end.n_categories):
        teacher, count = model.network, len(memory.inputs)
        said = teacher(memory.inputs, n_jobs=1)
        old = Samples(
            memory.inputs,
            said.argmax(axis=1) if batch.has_classes else said,
            np.full(count, batch.weights.mean()),
        )
        added = _surveyed(
            Samples(*map(np.concatenate, zip(batch, old, strict=True))),
            front_end.n_categories,
            learner,
            rng,
        )
        change = (error_units(teacher) / error_units(added)).mean()
        memory = replace(
            memory,
            added=added,
            moving=added.values,
            surveyed_at=memory.n_rows + len(batch.X),
            usual_loss=min(memory.usual_loss * change**2, 1.0),
            learned_loss=min(memory.learned_loss * change**2, 1.0),
            errors=None if batch.has_classes else memory.errors / change,
        )
    lesson = Lesson(
        memory, learner, batch._replace(X=fill_new_gaps(front_end, memory.added, batch.X)), teacher
    )
    loss, n_new = lesson.mean_square(lesson.errors), lesson.n_new
    # A few rows are often several times the usual loss by luck.
    surprise = max(1.0, loss / (memory.learned_loss + 1e-300) / (1 + 4 / n_new**0.5))
    memory, left = learn(lesson, learner, surprise, rng)
    share = min(1.0, RECENCY * n_new / (memory.n_rows + n_new))
    memory = replace(
        memory, usual_loss=memory.usual_loss + share * (loss - memory.usual_loss),
        learned_loss=memory.learned_loss + share * (left - memory.learned_loss),
    )  # fmt: skip
    scaled = (
        None
        if batch.has_classes
        else lesson.errors / (memory.usual_loss if n_new < 30 else loss) ** 0.5
    )
    memory = _remembered(memory, lesson.batch, scaled, rng)
    network, spread = _joined(memory.frozen, memory.added, memory.share), model and model.spread
    if not batch.has_classes and (
        memory.frozen is None or memory.n_rows > 1.25 * memory.calibrated_at
    ):
        spread = partial(_spread, network, memory, front_end.n_categories == 0)
    return Model(front_end, network, link, spread, memory)
