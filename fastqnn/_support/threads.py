"""How many cores a call may use, and the hold on BLAS's own threads."""

import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any

_own = threading.local()


@cache
def _cores_within_quota(affinity: int) -> int:
    # Keyed on the affinity, because joblib reads several files to answer.
    from joblib import cpu_count

    return cpu_count()


def _allowed_cores() -> int:
    return _cores_within_quota(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0)


def _in_dask_task() -> bool:
    """Dask's threaded scheduler leaves no mark but its frame."""
    frame = inspect.currentframe() if "dask" in sys.modules else None
    while frame and frame.f_globals.get("__name__") not in ("dask.local", "distributed.worker"):
        frame = frame.f_back
    return frame is not None


def _offered_cores(cores: int) -> int:
    """What joblib, Dask or `sharing` leaves to this thread."""
    from joblib.parallel import SequentialBackend, get_active_backend

    if share := getattr(_own, "share", None):
        return share
    backend, configured = get_active_backend()
    is_main = threading.current_thread() is threading.main_thread()
    if isinstance(backend, SequentialBackend) or (
        not is_main and (backend.nesting_level or _in_dask_task())
    ):
        return 1
    if configured:
        cores = min(configured, cores) if configured > 0 else max(1, cores + 1 + configured)
    # joblib and Dask tell each worker process its share through this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal():
        return max(1, min(cores, int(limit)))
    return 1 if backend.nesting_level else cores


def count_threads(n_jobs: int | None) -> int:
    """The threads for one call. Negative numbers count back from all cores, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    if n_jobs == 1 or getattr(_own, "share", None) == 1:
        return 1
    cores = _allowed_cores()
    if n_jobs is None:
        return _offered_cores(cores)
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@contextmanager
def sharing(n_threads: int, check: Callable[[], None]) -> Iterator[None]:
    """Calls on this thread get this many, and hold BLAS once for all. `check` may end them."""
    before = dict(vars(_own))
    _own.share, _own.check = n_threads, check
    try:
        with single_threaded_blas():
            yield
    finally:
        vars(_own).clear()
        vars(_own).update(before)


@contextmanager
def taking_turns(turn: Any) -> Iterator[None]:
    """For short jobs on several threads: each keeps `turn` except during its `long_call`s.

    NumPy lets go of the GIL for a moment many times in a job, and each hand-over wakes a thread.
    """
    with turn:
        _own.turn = turn
        try:
            yield
        finally:
            _own.turn = None


def long_call(call: Callable, *arguments: Any) -> Any:
    if (turn := getattr(_own, "turn", None)) is None:
        return call(*arguments)
    turn.release()
    try:
        return call(*arguments)
    finally:
        turn.acquire()


def shared_check() -> Callable[[], None] | None:
    return getattr(_own, "check", None)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads the library that the kernels call)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def count_threads_like_blas() -> int:
    """For a call that has no `n_jobs`, and so should obey `threadpool_limits`."""
    return min([count_threads(None), *(library.get_num_threads() for library in _blas_libraries())])


def _set_limit(library: Any, limit: int) -> None:
    # From version 3.8, threadpoolctl silently obeys only the thread that asked first.
    free_control = getattr(library, "clear_controlling_thread", lambda force: None)
    free_control(force=True)
    library.set_num_threads(limit)
    free_control(force=True)


@cache
def _has_limit_for_each_thread(library: Any) -> bool:
    """Builds on OpenMP have, and MKL may, depending on the version of threadpoolctl."""
    if getattr(library, "threading_layer", "pthreads") in ("pthreads", "disabled"):
        return False
    limit = library.get_num_threads()
    other = threading.Thread(target=_set_limit, args=(library, 1 if limit > 1 else 2))
    other.start()
    other.join()
    found = library.get_num_threads()
    _set_limit(library, limit)
    return found == limit


class _BlasHold:
    """Keeps BLAS at one thread while any call needs it.

    Its own threads would change the bits, and hang if another thread forks meanwhile. The hold is
    counted, because overlapping `threadpool_limits` blocks restore the wrong limit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limits: list[tuple[Any, int]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._drop_other_threads,
            )

    def _drop_other_threads(self) -> None:
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_free()
        self._lock.release()

    def _restore_if_free(self) -> None:
        while self._limits and not self._holders:
            library, limit = self._limits.pop()
            _set_limit(library, limit)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if threading.get_ident() in self._holders:
            yield
            return
        libraries = _blas_libraries()
        own_limits: list[tuple[Any, int]] = []
        with self._lock:
            for library in libraries:
                if (limit := library.get_num_threads()) != 1:
                    is_own = _has_limit_for_each_thread(library)
                    (own_limits if is_own else self._limits).append((library, limit))
                    _set_limit(library, 1)
            self._holders.append(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._holders.remove(threading.get_ident())
                for library, limit in own_limits:
                    _set_limit(library, limit)
                self._restore_if_free()


single_threaded_blas = _BlasHold()
