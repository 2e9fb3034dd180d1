"""One fit for each of many data sets."""

import copy
import threading
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from math import inf
from typing import Any

from joblib import delayed
from sklearn.base import clone
from tqdm.auto import tqdm

from .._fit.solvers.levenberg_marquardt import LevenbergMarquardt
from .._support.threads import count_threads, sharing, taking_turns
from .._support.workers import configured_processes
from .base import NetworkEstimator

_PLAIN = (str, int, float, bool, type(None))
_SMALL = 20_000


class FitManyError(ValueError):
    """Some data sets could not be fitted.

    `models` has the fitted estimators, with None at each position that is a key of `errors`.
    """

    models: list
    errors: dict[int, Exception]


def _fit_one(blank: Any, position: int, dataset: Any) -> tuple[int, Any]:
    """The fitted estimator, or the exception."""
    try:
        if isinstance(blank, NetworkEstimator):
            # `clone` would take a quarter of a small fit's time.
            model: Any = object.__new__(type(blank))
            vars(model).update(
                {
                    k: v if type(v) in _PLAIN or callable(v) else _copied(v)
                    for k, v in vars(blank).items()
                }
            )
        else:
            model = clone(blank)
        if not isinstance(dataset, tuple | list) or len(dataset) not in (2, 3):
            raise ValueError("A data set is (X, y) or (X, y, sample_weight).")
        return position, model.fit(*dataset)
    except Exception as error:
        # A traceback would keep the data set alive.
        return position, error.with_traceback(None)


def _copied(setting: Any) -> Any:
    if not hasattr(setting, "get_params"):
        return copy.deepcopy(setting)
    solver = object.__new__(type(setting))
    vars(solver).update(vars(setting))
    return solver


def _on_threads(blank: Any, numbered: Iterator, n_threads: int, share: int, keep: Any) -> None:
    lock, turn, ended = threading.Lock(), threading.Lock(), threading.Event()
    is_plain = (
        isinstance(blank, NetworkEstimator)
        and n_threads > 1 == share
        and blank.alpha != "auto"
        and (
            blank.solver in ("lm", "gd", "penalty") or isinstance(blank.solver, LevenbergMarquardt)
        )
    )

    def check() -> None:
        if ended.is_set():
            raise KeyboardInterrupt

    def work() -> None:
        with sharing(share, check):
            while not ended.is_set():
                with lock:
                    item = next(numbered, None)
                if item is None:
                    return
                is_small = (
                    isinstance(item[1], tuple)
                    and item[1]
                    and getattr(item[1][0], "size", inf) < _SMALL
                )
                with taking_turns(turn) if is_plain and is_small else nullcontext():
                    keep(*_fit_one(blank, *item))

    if n_threads == 1:
        return work()
    with ThreadPoolExecutor(n_threads) as pool:
        futures = [pool.submit(work) for _ in range(n_threads)]
        try:
            # An endless wait cannot be interrupted on Windows.
            while wait(futures, timeout=0.2).not_done:
                pass
        finally:
            ended.set()
    for future in futures:
        future.result()


def fit_many(
    estimator: Any, datasets: Iterable, *, n_jobs: int | None = None, verbose: bool | None = None
) -> list:
    """A fitted copy of `estimator` for each data set, with the bits that its own `fit` gives.

    Parameters
    ----------
    datasets : iterable of (X, y) or (X, y, sample_weight)
        They may differ in size. A generator is read only as workers become free.
    n_jobs : int or None
        None is all cores, or what `joblib.parallel_config` says; its backend is used too.
    verbose : bool or None
        Show a progress bar on standard error. None shows it on a terminal.

    Raises
    ------
    FitManyError
        After all the others are fitted, if any data set fails. It has the finished fits as
        `models`, and so has any other exception that ends the work, such as Ctrl-C's.
    """
    blank, total = clone(estimator), len(datasets) if isinstance(datasets, Sized) else None
    results: dict[int, Any] = {}
    bar = tqdm(
        total=total, desc="Fitting", unit="fit", disable=None if verbose is None else not verbose
    )

    def keep(position: int, result: Any) -> None:
        results[position] = result
        bar.update()

    def models() -> list:
        found = (results.get(n) for n in range(1 + max(results, default=-1)))
        return [None if isinstance(result, Exception) else result for result in found]

    try:
        with bar:
            if (parallel := configured_processes(n_jobs, is_lazy=True)) is None:
                cores = count_threads(n_jobs)
                n_threads = min(cores, total or cores)
                _on_threads(blank, enumerate(datasets), n_threads, cores // n_threads, keep)
            else:
                for result in parallel(
                    delayed(_fit_one)(blank, *item) for item in enumerate(datasets)
                ):
                    keep(*result)
        if errors := {n: results[n] for n in sorted(results) if isinstance(results[n], Exception)}:
            first, cause = next(iter(errors.items()))
            failure = FitManyError(
                f"Data set {first} could not be fitted: {cause}"
                + f" Nor could {len(errors) - 1} more; see `errors`." * (len(errors) > 1)
                + " This exception's `models` has the finished fits."
            )
            failure.errors = errors
            raise failure from cause
    except BaseException as error:
        error.models = models()  # type: ignore[attr-defined]
        raise
    return models()
