"""One committee member's turn at one penalty."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._problem.problem import Problem
from .._problem.samples import Rows
from .._solvers.base import Start
from .plan import Plan
from .run import History, drive
from .watch import Cancellation

#: Factors on the outputs that are tried on held-out rows, to calibrate probabilities.
SHARPENINGS = 2.0 ** np.arange(-1.5, 2, 0.5)
# Rescaling the inputs takes a copy of the rows for each running member.
_RESCALED_BYTES = 32 << 20


class Member(NamedTuple):
    training: Rows
    #: None in the last turn, which is on all the rows.
    held_out: Rows | None
    parameters: NDArray
    seed: int
    #: The solver's damping and jump rate; None before the first turn.
    memory: Any = None


class Turn(NamedTuple):
    parameters: NDArray
    seed: int
    memory: Any
    history: History
    stop_reason: str
    #: The held-out loss: one for each of SHARPENINGS under log loss, and otherwise just one.
    losses: NDArray
    held_out_weight: float


def sharpened(problem: Problem, parameters: NDArray, factor: float) -> NDArray:
    result = parameters.copy()
    result[: problem.architecture.n_output_weights] *= factor
    return result


def _rescale_inputs(rows: Rows, hidden: NDArray) -> tuple[Rows, NDArray]:
    """Shrink the inputs that the member makes little use of, so that they pay more penalty."""
    gains = np.ones(hidden.shape[1])
    use = np.sqrt(np.einsum("ja,ja->a", hidden, hidden)[:-1])
    if rows.tiles[0].nbytes * len(rows.spans) > _RESCALED_BYTES or not use.any():
        return rows, gains
    relevance = (use / use.mean() + 0.2) ** 0.6
    gains[:-1] = relevance / np.sqrt(np.mean(relevance**2))
    return rows.with_inputs_times(gains), gains


def _wake(problem: Problem, parameters: NDArray, rng: np.random.Generator) -> None:
    """Redraw the units that the last penalty switched off: their gradient is zero for good."""
    output, hidden, _ = problem.architecture.split(parameters)
    strength = np.einsum("ij,ij->j", output[:, :-1], output[:, :-1])
    asleep = strength <= 3e-3 * max(strength.max(), 0.01)
    if asleep.any():
        fresh = problem.architecture.split(problem.draw_parameters(None, rng))[1]
        hidden[asleep] = 4.0 * fresh[asleep]
        hidden[asleep, -1] *= 2


def take_turn(
    plan: Plan, steps: int, member: Member, n_threads: int, cancellation: Cancellation | None
) -> Turn:
    problem, rng = plan.problem, np.random.default_rng(member.seed)
    rows, parameters, memory = member.training, member.parameters.copy(), member.memory
    hidden, gains = problem.architecture.split(parameters)[1], np.ones(1)
    if memory is not None:
        rows, gains = _rescale_inputs(rows, hidden)
        hidden /= gains
        if member.held_out is not None:
            _wake(problem, parameters, rng)
        # Damping that suited a converged fit is too light for the next penalty's long steps.
        memory = (min(max(memory[0], 0.3 * problem.goal.alpha), 1e3), memory[1])
    stopping = plan.stopping._replace(min_progress=1e-3)
    start = Start(problem, rows, parameters, stopping, rng, n_threads, True, memory, is_brief=True)
    run = plan.solver._start(start)
    parameters, history, reason = drive(run, problem, steps, cancellation=cancellation)
    problem.architecture.split(parameters)[1][:] *= gains
    losses, weight = [], 0.0
    if member.held_out is not None:
        meter = problem.loss_meter(member.held_out, n_threads)
        weight = meter.total_weight
        for factor in SHARPENINGS if problem.goal.loss == "log" else [1.0]:
            losses.append(meter.score(sharpened(problem, parameters, factor))[0])
    return Turn(
        parameters,
        int(rng.integers(2**63)),
        run.memory(),
        history,
        reason,
        np.array(losses),
        weight,
    )
