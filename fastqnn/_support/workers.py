"""Runs a committee's members, or other long tasks, side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Self

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from .threads import count_threads, shared_check, single_threaded_blas

#: None, or a call that raises once the work is no longer wanted.
Check = Callable[[], None] | None


def _in_worker(task: Callable, item: Any, n_jobs: int | None, check: Check) -> Any:
    # Threads need their own hold too, where BLAS is built on OpenMP.
    with single_threaded_blas():
        return task(item, count_threads(n_jobs), check)


def configured_processes(n_jobs: int | None, is_lazy: bool = False) -> Parallel | None:
    """None unless `joblib.parallel_config` names a backend of other processes."""
    backend, configured = get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False) or backend.nesting_level:
        return None
    is_lazy = is_lazy and backend.supports_return_generator
    return Parallel(n_jobs or configured or -1, return_as="generator" if is_lazy else "list")


class Workers(ExitStack):
    """Calls `task(item, n_threads, check)` for many items.

    Under `joblib.parallel_config`, the tasks go to that backend. Otherwise they run on plain
    threads, because joblib polls for results every 10 ms, and a round may take less than one.
    """

    def __init__(
        self, n_tasks: int, n_threads: int, n_jobs: int | None, is_local: bool = False
    ) -> None:
        super().__init__()
        self.n_workers = min(n_tasks, n_threads)
        self.threads_each = n_threads // self.n_workers
        self.ended = threading.Event()
        self.pool: ThreadPoolExecutor | None = None
        self.parallel = None if is_local else configured_processes(n_jobs)

    def __enter__(self) -> Self:
        if self.parallel is not None:
            self.enter_context(self.parallel)
        elif self.n_workers > 1:
            self.pool = ThreadPoolExecutor(self.n_workers)
            self.callback(self.pool.shutdown, cancel_futures=True)
            self.callback(self.ended.set)
        return self

    def _check(self) -> None:
        """Carries Ctrl-C to the other threads."""
        if self.ended.is_set():
            raise CancelledError

    def map(self, task: Callable, items: Sequence) -> list:
        if self.parallel is not None:
            return self.parallel(delayed(_in_worker)(task, item, None, None) for item in items)
        if self.pool is None:
            return [task(item, self.threads_each, shared_check()) for item in items]
        futures = [
            self.pool.submit(_in_worker, task, item, self.threads_each, self._check)
            for item in items
        ]
        # An endless wait cannot be interrupted on Windows.
        while wait(futures, timeout=0.2).not_done:
            pass
        return [future.result() for future in futures]
