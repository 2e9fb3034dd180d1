"""A plain run on rows in chunks, whose sums are all that travels."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.samples import Samples
from fastqnn_kernels.dispatch import kernels_for

from .._fit.chunks import Chunk
from .._fit.error_bars import spread_of_run
from .._fit.problem import Problem
from .._fit.stream import memory_of
from .._model.model import Model, fill_new_gaps
from .._support.threads import single_threaded_blas
from . import checks
from .pilot import Census, batches, fit_sample, reader


def _samples_in(owner: Any, given: Any, chunk: Chunk) -> Iterator[Samples]:
    """`owner` has been fitted to a sample."""
    for batch in batches(chunk):
        front_end, X, y = reader(owner, given, batch)(owner._model.front_end)
        samples = owner._samples(X, y, batch.weights, owner._model.link, False)[1]
        if not checks.is_finite(X):
            if np.isinf(X).any():
                raise ValueError("Input X contains infinity.")
            samples = samples._replace(X=fill_new_gaps(front_end, owner.network_, X))
        yield samples


def _add_answers(a: NDArray | None, b: NDArray | None) -> NDArray | None:
    if a is None or b is None:
        return b if a is None else a
    return np.r_[max(a[0], b[0]), a[1:] + b[1:]]


def _answer(
    read: Callable, problem: Problem, unit: float, request: tuple, _: int, chunk: Chunk
) -> NDArray | None:
    total = None
    with single_threaded_blas():
        for samples in read(chunk):
            rows = problem.pack(samples._replace(weights=samples.weights / unit))[0]
            answer = problem.kernels.answer_request(
                problem.evaluator(rows, 1, cached=False), request
            )
            total = _add_answers(total, answer)
    return total


class FarRows(NamedTuple):
    """Stands for `Rows` in a plain run."""

    chunks: Any
    read: Callable[[Chunk], Iterator[Samples]]
    n_samples: int
    #: The front end, the link, and two rows with the same means, deviations and total weight.
    stand_in: tuple[Any, Any, Samples]
    #: What the weights are divided by.
    unit: float = 1.0

    def evaluator(self, problem: Problem, n_threads: int) -> Any:
        job = partial(_answer, self.read, problem.with_goal(alpha=0.0), self.unit)
        return problem.kernels.ChunkEvaluator(
            problem.architecture,
            problem.goal,
            self.n_samples,
            self.stand_in[2].weights.sum() / self.unit,
            lambda request: self.chunks.total(partial(job, request), _add_answers),
            n_threads,
        )


def _stand_ins(samples: Samples) -> Samples:
    """Two rows with the means and deviations of all these. Only the inputs' count for classes."""
    X, targets = (
        mean + np.outer([-1, 1], deviation)
        for values in (np.nan_to_num(samples.X), samples.targets.reshape(len(samples.X), -1))
        for mean, deviation in [
            kernels_for(np.float64).column_statistics(checks.readable(values), samples.weights)
        ]
    )
    return Samples(X, targets, np.full(2, samples.weights.sum() / 2))


def _merged(a: Samples | None, b: Samples | None) -> Samples | None:
    if a is None or b is None:
        return a or b
    return _stand_ins(Samples(*map(np.concatenate, zip(a, b, strict=True))))


def _summarise(read: Callable, _: int, chunk: Chunk) -> Samples | None:
    found = None
    for samples in read(chunk):
        found = _merged(found, _stand_ins(samples))
    return found


def _with_afterthoughts(model: Model, read: Callable, parts: list[Chunk]) -> Model:
    """The error bars and the memory, which the two stand-in rows could not give."""
    samples = Samples(*map(np.concatenate, zip(*read(Chunk.join(parts)), strict=True)))
    is_number = model.front_end.n_categories == 0
    spread = None if samples.has_classes else spread_of_run(model.network, samples, None, is_number)
    return replace(model, spread=spread, memory=memory_of(samples)).finished()


def fit_exactly(owner: Any, chunks: Any, sample: Callable, census: Census, held_out: Any) -> None:
    """A plain run on sums over the chunks. One step on a sample gives the front end."""
    given, asked = chunks.front_end, owner.get_params(deep=False)
    brief = {"max_iter": 1, "n_members": 1, "callback": None, "verbose": 0}
    pilot = chunks.gather(
        sample, partial(fit_sample, copy.copy(owner).set_params(**brief), given, None)
    )
    model, network = pilot._model, pilot.network_
    pilot._model = replace(model, spread=None, memory=None)
    read = partial(_samples_in, pilot, given)
    X, targets, weights = chunks.total(partial(_summarise, read), _merged)
    if network.encoder or owner.loss == "huber":
        # Their features and scaling come from quantiles, which sums cannot give.
        if owner.n_members not in ("auto", 1):
            raise ValueError(
                "On rows in chunks, gaps, categories and Huber's loss need n_members=1."
            )
        owner.set_params(init=network)
    samples = Samples(X, np.arange(2) if owner._has_classes else targets, weights)
    far_rows = FarRows(chunks, read, census.n_rows, (model.front_end, model.link, samples))
    try:
        owner._restore_columns(model.front_end)
        owner._fit(None, None, None, held_out, far_rows)
    finally:
        owner.set_params(init=asked["init"])
    bare = replace(owner._model, spread=None, memory=None)
    model = chunks.gather(sample, partial(_with_afterthoughts, bare, read))
    owner._model = replace(
        model, memory=replace(model.memory, n_rows=census.n_rows, weight=float(weights.sum()))
    )
