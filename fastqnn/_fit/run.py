"""Drives one solver run: in chunks, so that Ctrl-C, callbacks and early stopping get their turn."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._support.chunks import next_chunk
from .._support.workers import Check
from .problem import Problem
from .reporting import Progress, Reporter
from .solvers.base import CompiledRun, Run

History = dict[str, NDArray]
_FIRST_CHUNK = 200


class Outcome(NamedTuple):
    parameters: NDArray
    history: History
    stop_reason: str


class EarlyStopping:
    """Remembers the parameters with the lowest held-out loss."""

    def __init__(self, loss_of: Callable[[NDArray], float], patience: int, start: NDArray) -> None:
        self.loss_of, self.patience = loss_of, patience
        self.best, self.best_loss, self.waited = start, loss_of(start), 0
        self.losses: list[float] = []

    def has_waited_enough(self, parameters: NDArray) -> bool:
        self.losses.append(self.loss_of(parameters))
        self.waited += 1
        if self.losses[-1] < self.best_loss:
            self.best, self.best_loss, self.waited = parameters, self.losses[-1], 0
        return self.waited >= self.patience


def drive(
    run: Run,
    problem: Problem,
    max_iter: int,
    reporter: Reporter | None = None,
    early: EarlyStopping | None = None,
    check: Check = None,
    done_before: int = 0,
) -> Outcome:
    one_by_one = early is not None or (reporter is not None and reporter.callback is not None)
    chunks, done, chunk, reason = [np.empty((0, len(run.names)))], 0, 1, None
    if not one_by_one and reporter is not None and reporter.bar is None:
        # The kernels look for Ctrl-C themselves; each return would only wait for the GIL.
        chunk = _FIRST_CHUNK if isinstance(run, CompiledRun) else 1
    while reason is None and done < max_iter:
        started = time.perf_counter()
        records, reason = run.advance(min(chunk, max_iter - done))
        if not one_by_one:
            chunk = next_chunk(chunk, time.perf_counter() - started)
        chunks.append(records)
        done += len(records)
        if len(records) and early is not None and early.has_waited_enough(run.parameters):
            reason = reason or "validation"
        if len(records) and reporter is not None and reporter.attentive:
            record = dict(zip(run.names, records[-1].tolist(), strict=True))
            if early is not None:
                record["validation_loss"] = early.losses[-1]
            if reporter.wants_stop(
                Progress(done_before + done, record, partial(problem.network_of, [run.parameters]))
            ):
                reason = reason or "callback"
        if check is not None:
            check()
    history = dict(zip(run.names, np.concatenate(chunks).T.copy(), strict=True))
    if early is not None:
        history["validation_loss"] = np.array(early.losses)
    return Outcome(run.parameters if early is None else early.best, history, reason or "max_iter")


def average_histories(histories: Sequence[History]) -> History:
    """The mean over members; one that stopped early keeps its last record."""
    begun = [history for history in histories if len(history["error"])] or histories[:1]
    steps = np.arange(max(len(history["error"]) for history in begun))
    tables = [np.array(list(history.values())).take(steps, 1, mode="clip") for history in begun]
    return dict(zip(begun[0], sum(tables) / len(tables), strict=True))  # type: ignore[arg-type]


def chain_histories(histories: Sequence[History]) -> History:
    """One after another, with the entries that all of them have."""
    names = [name for name in histories[0] if all(name in history for history in histories)]
    return {name: np.concatenate([history[name] for history in histories]) for name in names}
