"""Rows that are read a chunk at a time: from a large array or from files, or on Dask's workers.

A `job(number, chunk)` is run where the chunk is. Results are joined in the chunks' order, so they
do not depend on who did what.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .._support.threads import count_threads
from .._support.workers import Workers

#: Dask joins the results this many at a time.
_FAN_IN = 8


class Chunk(NamedTuple):
    X: Any
    y: Any
    weights: Any = None
    groups: Any = None

    def take(self, rows: Any) -> "Chunk":
        return Chunk(*(None if a is None else getattr(a, "iloc", a)[rows] for a in self))

    @staticmethod
    def join(parts: Sequence["Chunk"]) -> "Chunk":
        def joined(pieces: tuple) -> Any:
            if hasattr(pieces[0], "iloc"):
                from dask.dataframe.dispatch import concat

                return concat(list(pieces), ignore_index=True)
            return None if pieces[0] is None else np.concatenate(pieces)

        return Chunk(*map(joined, zip(*parts, strict=True)))


class LocalChunks(NamedTuple):
    loaders: Sequence[Callable[[], Chunk]]
    n_jobs: int | None
    #: A front end, if it has been applied to the chunks already.
    front_end: Any = None

    def _results(self, job: Callable) -> Iterable:
        n_threads, numbers = count_threads(self.n_jobs), range(len(self.loaders))
        with Workers(len(numbers), n_threads, self.n_jobs, is_local=True) as workers:
            for first in numbers[:: 4 * n_threads]:
                yield from workers.map(
                    lambda n, *_: job(n, self.loaders[n]()), numbers[first : first + 4 * n_threads]
                )

    def gather(self, job: Callable, finish: Callable[[list], Any]) -> Any:
        return finish([*self._results(job)])

    def total(self, job: Callable, add: Callable) -> Any:
        return reduce(add, self._results(job))

    def visit(self, job: Callable, state: Any, order: Iterable[int]) -> Any:
        """`state = job(state, chunk)` for each chunk in turn."""
        for n in order:
            state = job(state, self.loaders[n]())
        return state


class DaskChunks(NamedTuple):
    #: Each is a delayed `Chunk`'s fields.
    loaders: Sequence[tuple]
    front_end: Any = None

    def _results(self, job: Callable) -> list:
        from dask import delayed

        call = delayed(_on_chunk, traverse=False)
        shared = delayed(job, traverse=False)
        return [call(shared, n, *fields) for n, fields in enumerate(self.loaders)]

    def gather(self, job: Callable, finish: Callable[[list], Any]) -> Any:
        from dask import delayed

        return delayed(finish)(self._results(job)).compute()

    def total(self, job: Callable, add: Callable) -> Any:
        from dask import delayed

        results, join = self._results(job), delayed(partial(reduce, add))
        while len(results) > 1:
            results = [join(results[n : n + _FAN_IN]) for n in range(0, len(results), _FAN_IN)]
        return results[0].compute()

    def visit(self, job: Callable, state: Any, order: Iterable[int]) -> Any:
        from dask import delayed

        # One graph would let the scheduler load every chunk ahead, or bring them to the state.
        for n in order:
            state = delayed(_on_chunk)(
                job, delayed(state, traverse=False), *self.loaders[n]
            ).compute()
        return state


def _on_chunk(job: Callable, first: Any, *fields: Any) -> Any:
    return job(first, Chunk(*fields))
