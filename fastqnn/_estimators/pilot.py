"""For rows in chunks: their count, and a fit to a sample of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._fit.chunks import Chunk
from . import checks

# The automatic fit chooses its features and members on a sample of this many rows and values.
_SAMPLED_ROWS, _SAMPLED_VALUES = 100_000, 4_000_000
_LEAST_OF_A_CLASS = 500
_BATCH_VALUES = 500_000


def batch_rows(n_columns: int) -> int:
    return int(np.clip(_BATCH_VALUES // n_columns, 256, 32_768))


class Census(NamedTuple):
    n_rows: int
    #: By class; for values, under None.
    counts: Counter
    weights: Counter
    n_columns: int

    @property
    def share(self) -> float:
        """Of the rows, in the sample."""
        return min(
            1.0, min(_SAMPLED_ROWS, max(_SAMPLED_VALUES // self.n_columns, 10_000)) / self.n_rows
        )


def _count(has_classes: bool, _: int, chunk: Chunk) -> Census:
    if len(chunk.X) != len(chunk.y):
        raise ValueError(f"A chunk of X has {len(chunk.X):,} rows, but y's has {len(chunk.y):,}.")
    counts, totals = Counter(), Counter()  # type: ignore[var-annotated]
    if len(chunk.X):
        weights = (
            np.ones(len(chunk.X))
            if chunk.weights is None
            else np.asarray(chunk.weights, np.float64)
        )
        labels, places = [None], np.zeros(len(weights), np.intp)
        if has_classes:
            checks.refuse_missing_labels(y := np.ravel(chunk.y))
            distinct, places = np.unique(y, return_inverse=True)
            labels = distinct.tolist()
        counts.update(dict(zip(labels, np.bincount(places).tolist(), strict=True)))
        totals.update(dict(zip(labels, np.bincount(places, weights).tolist(), strict=True)))
    return Census(len(chunk.X), counts, totals, chunk.X.shape[1])


def _add_census(a: Census, b: Census) -> Census:
    return Census(a.n_rows + b.n_rows, a.counts + b.counts, a.weights + b.weights, a.n_columns)


def take_census(chunks: Any, has_classes: bool) -> Census:
    census = chunks.total(partial(_count, has_classes), _add_census)
    if not census.n_rows:
        raise ValueError("There are no rows to fit.")
    return census


def sampled(census: Census, seed: int, number: int, chunk: Chunk) -> Chunk:
    """A rare class keeps more of its rows, each of which then weighs less."""
    if (share := census.share) == 1:
        return chunk
    chances = np.full(len(chunk.X), share)
    if None not in census.counts:
        labels, places = np.unique(np.ravel(chunk.y), return_inverse=True)
        counts = np.array([census.counts[label] for label in labels.tolist()])
        chances = np.clip(_LEAST_OF_A_CLASS / counts, share, 1)[places]
    weights = share / chances * (1 if chunk.weights is None else np.asarray(chunk.weights))
    is_kept = np.random.default_rng([seed, number]).random(len(chances)) < chances
    return chunk._replace(weights=weights).take(np.flatnonzero(is_kept))


def reader(owner: Any, given: Any, chunk: Chunk) -> Callable:
    if given is None:
        return partial(owner._read, chunk.X, chunk.y)
    return lambda _: (given, chunk.X, chunk.y)


def fit_sample(owner: Any, given: Any, held_out: Any, parts: list[Chunk]) -> Any:
    sample = Chunk.join(parts)
    parts.clear()
    return owner._fit(reader(owner, given, sample), sample.weights, sample.groups, held_out)


def batches(chunk: Chunk) -> Iterator[Chunk]:
    size = batch_rows(chunk.X.shape[1])
    for first in range(0, len(chunk.X), size):
        batch = chunk.take(slice(first, first + size))
        if batch.weights is None or np.any(batch.weights):
            yield batch
