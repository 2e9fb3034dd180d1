"""How many cores a call may use, and the hold on BLAS's own threads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any


@cache
def _cores_within_quota(affinity: int) -> int:
    # Keyed on the affinity, because joblib reads several files to answer.
    from joblib import cpu_count

    return cpu_count()


def _allowed_cores() -> int:
    return _cores_within_quota(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 0)


def _in_worker() -> bool:
    from joblib.parallel import get_active_backend

    dask_worker = sys.modules.get("distributed.worker")
    if dask_worker and hasattr(dask_worker.thread_state, "execution_state"):
        return True
    return bool(get_active_backend()[0].nesting_level)


def count_threads(n_jobs: int | None) -> int:
    """The threads for one call. Negative numbers count back from all cores, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, got {n_jobs!r}.")
    if n_jobs == 1:
        return 1
    cores = _allowed_cores()
    if n_jobs is not None:
        return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)
    # joblib and Dask tell each worker process its share through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdecimal():
        return max(1, min(cores, int(share)))
    return 1 if _in_worker() else cores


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
        libraries = _blas_libraries()
        with self._lock:
            for library in libraries:
                if (limit := library.get_num_threads()) != 1:
                    self._limits.append((library, limit))
                    _set_limit(library, 1)
            self._holders.append(threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._holders.remove(threading.get_ident())
                self._restore_if_free()


single_threaded_blas = _BlasHold()
