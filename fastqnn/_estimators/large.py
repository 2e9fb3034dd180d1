"""Fits and predictions on more rows than should be held at once."""

import copy
import operator
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._fit.chunks import Chunk, DaskChunks, LocalChunks
from .._fit.reporting import Reporter
from .._fit.solvers.genetic import GeneticSolver
from .._support.rules import check_settings
from . import checks, settings
from .far_rows import fit_exactly
from .pilot import batch_rows, batches, fit_sample, reader, sampled, take_census

#: An array with more rows is taken in chunks.
MOST_ROWS = 500_000
# Of neighbouring rows, in a chunk of an array.
_RUNS = 64
# Fewer rows than this are passed over several times.
_ROWS_WORTH_SEEING = 3_000_000


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def _partitions(X: Any, *others: Any) -> list[tuple]:
    """For each block of rows, its delayed part of each argument."""
    import dask.array as da

    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array or a table, got {X.ndim} dimension(s).")
    X = X if hasattr(X, "iloc") else X.rechunk({1: -1})
    columns: list[Any] = [np.ravel(X.to_delayed())]
    for other in others:
        if other is None:
            columns.append([None] * X.npartitions)
        elif is_dask(other) and not (
            type(X) is type(other) is da.Array and np.isfinite(X.shape[0])
        ):
            other = other.rechunk({1: -1}) if type(other) is da.Array and other.ndim == 2 else other
            columns.append(np.ravel(other.to_delayed()))
        else:
            sizes = (
                X.map_partitions(len).compute()
                if hasattr(X, "iloc")
                else X.compute_chunk_sizes().chunks[0]
                if np.isnan(X.shape[0])
                else X.chunks[0]
            )
            if len(other) != sum(sizes):
                raise ValueError(
                    f"X has {sum(sizes):,} rows, but y or its weights have {len(other):,}."
                )
            other = da.asarray(other if is_dask(other) else np.asarray(other))
            columns.append(
                other.rechunk((tuple(sizes), *[-1] * (other.ndim - 1))).to_delayed().ravel()
            )
        if len(columns[-1]) != X.npartitions:
            raise ValueError("X, y and the weights must have the same partitions.")
    return list(zip(*columns, strict=True))


def _interleaved(whole: Chunk, n_chunks: int, number: int) -> Chunk:
    """Runs from all along the array, in case it is sorted."""
    ends = np.linspace(0, len(whole.X), n_chunks * _RUNS + 1).astype(np.intp)
    return Chunk.join(
        [whole.take(slice(ends[n], ends[n + 1])) for n in range(number, n_chunks * _RUNS, n_chunks)]
    )


def chunks_of(owner: Any, X: Any, y: Any, weights: Any, groups: Any) -> Any:
    """None for rows that are to be taken whole."""
    if isinstance(X, np.ndarray):
        if (
            X.ndim != 2
            or len(X) <= MOST_ROWS
            or X.dtype.kind not in "fiub"
            or y is None
            or np.ma.isMA(X)
        ):
            return None
        check_settings(owner)
        is_search = isinstance(settings.resolve_solver(owner.solver), GeneticSolver)
        if is_search or not (
            isinstance(X, np.memmap)
            or owner._is_open(owner._fixed_alpha(False, owner.target_error))
        ):
            return None
        whole = Chunk(
            X,
            *(
                None
                if a is None
                else np.broadcast_to(a, len(X))
                if np.isscalar(a)
                else np.asarray(a)
                for a in (y, weights, groups)
            ),
        )
        if wrong := [len(a) for a in whole if a is not None and len(a) != len(X)]:
            raise ValueError(
                f"X has {len(X):,} rows, but y, its weights or groups have {wrong[0]:,}."
            )
        count = -(-len(X) // batch_rows(X.shape[1]))
        return LocalChunks(
            [partial(_interleaved, whole, count, n) for n in range(count)], owner.n_jobs
        )
    return DaskChunks(_partitions(X, y, weights, groups)) if is_dask(X) else None


def _learn_chunk(given: Any, owner: Any, chunk: Chunk) -> Any:
    owner = copy.copy(owner)
    with warnings.catch_warnings():
        # The sample has given the warnings, but for rare categories and gaps.
        warnings.simplefilter("ignore", UserWarning)
        for batch in batches(chunk):
            owner._partial_fit(reader(owner, given, batch), batch.weights)
    return owner


def fit_chunks(owner: Any, chunks: Any, held_out: Any = None) -> Any:
    check_settings(owner)
    if isinstance(settings.resolve_solver(owner.solver), GeneticSolver):
        raise ValueError("A genetic search needs its rows in memory.")
    census = take_census(chunks, owner._has_classes)
    rng, asked = checks.make_rng(copy.deepcopy(owner.random_state)), owner.get_params(deep=False)
    sample = partial(sampled, census, int(rng.integers(2**63)))
    with checks.all_or_nothing(owner):
        if asked.get("class_weight") == "balanced":
            mean = sum(census.weights.values()) / len(census.weights)
            owner.class_weight = {label: mean / total for label, total in census.weights.items()}
        is_continued = owner.warm_start and "_model" in vars(owner)
        if owner._fixed_alpha(is_continued, owner.target_error) is not None:
            fit_exactly(owner, chunks, sample, census, held_out)
        else:
            fitted = chunks.gather(
                sample, partial(fit_sample, copy.copy(owner), chunks.front_end, held_out)
            )
            n_passes = (
                int(np.clip(_ROWS_WORTH_SEEING // census.n_rows, 1, 4)) if census.share < 1 else 0
            )
            order = [
                n for _ in range(n_passes) for n in rng.permutation(len(chunks.loaders)).tolist()
            ]
            if fitted.stop_reason_ != "callback":
                with Reporter(None, owner.verbose) as reporter:
                    fitted = chunks.visit(
                        partial(_learn_chunk, chunks.front_end), fitted, reporter.counted(order)
                    )
            vars(owner).pop("feature_names_in_", None)
            vars(owner).update(vars(fitted))
        vars(owner).update(asked)
    return owner


def _answer_block(owner: Any, call: Callable, example: Any, rows: Any) -> NDArray:
    if not len(rows):
        return example[:0]
    found = call(owner._model, owner._inputs(rows), owner.n_jobs)
    return np.stack(found, axis=-1) if isinstance(found, tuple) else found


def answer_lazily(owner: Any, call: Callable, X: Any) -> Any:
    """A Dask array, or a pair of them, with the rows' chunks."""
    import dask
    import dask.array as da

    found = call(owner._model, owner.network_.input_offset[None], 1)
    example = np.stack(found, axis=-1) if isinstance(found, tuple) else found
    owner = copy.copy(owner).set_params(callback=None)
    job = dask.delayed(partial(_answer_block, owner, call, example), traverse=False)
    run = dask.delayed(operator.call)
    sizes = [np.nan] * X.npartitions if hasattr(X, "iloc") else X.chunks[0]
    result = da.concatenate([
        da.from_delayed(run(job, rows), (size, *example.shape[1:]), example.dtype)
        for (rows,), size in zip(_partitions(X), sizes, strict=True)
    ])  # fmt: skip
    return (result[..., 0], result[..., 1]) if isinstance(found, tuple) else result
