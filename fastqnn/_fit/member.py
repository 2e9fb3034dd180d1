"""One committee member's turn at one penalty."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.samples import Rows
from fastqnn_kernels.model.architecture import Member
from fastqnn_kernels.settings import Curvature

from .._support.workers import Check
from .batches import run_batches
from .plan import Plan
from .problem import Problem
from .run import History, drive
from .schedule import Schedule
from .solvers.base import Start

#: Factors on the outputs that are tried on held-out rows, so that mere overconfidence is not held
#: against a penalty.
SHARPENINGS = 2.0 ** np.array([-1.2, -0.5, 0, 0.5, 1.2])
# Rescaling the inputs takes a copy of the rows for each running member.
_RESCALED_BYTES = 32 << 20


class Walker(NamedTuple):
    """A member on its way along the path."""

    training: Rows
    #: None in the last turn, which is on all the rows.
    held_out: Rows | None
    parameters: NDArray
    seed: int
    number: int
    #: The solver's damping and jump rate; None before the first turn.
    memory: Any = None
    #: E for each unit of weight.
    error: float = np.inf


class TurnResult(NamedTuple):
    parameters: NDArray
    seed: int
    memory: Any
    history: History
    stop_reason: str
    #: The held-out loss: one for each of SHARPENINGS under a softmax, and otherwise just one.
    losses: NDArray
    held_out_weight: float
    error: float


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
    layers = problem.architecture.weights(parameters)
    strengths = [np.einsum("ij,ij->j", above[:, :-1], above[:, :-1]) for above in layers[1:]]
    sleepers = [strength <= 3e-3 * max(strength.max(), 0.01) for strength in strengths]
    if any(map(np.any, sleepers)):
        drawn = problem.architecture.weights(problem.draw_parameters(None, rng))
        for weights, fresh, asleep in zip(layers, drawn, sleepers, strict=False):
            weights[asleep] = 4.0 * fresh[asleep]
            weights[asleep, -1] *= 2


def _run_on_all_rows(
    plan: Plan, member: Walker, steps: int, rng: np.random.Generator, n_threads: int, check: Check
) -> tuple[NDArray, History, str, Any]:
    problem, rows, memory = plan.problem, member.training, member.memory
    parameters, gains = member.parameters.copy(), np.ones(1)
    if memory is not None:
        if problem.architecture.widths:
            hidden = problem.architecture.weights(parameters)[0]
            rows, gains = _rescale_inputs(rows, hidden)
            hidden /= gains
        if member.held_out is not None:
            _wake(problem, parameters, rng)
        # Damping that suited a converged fit is too light for the next penalty's long steps.
        memory = (min(max(memory[0], 0.3 * problem.goal.alpha), 1e3), memory[1])
    stopping = plan.stopping._replace(min_progress=1e-3)
    start = Start(
        problem, rows, parameters, stopping, rng, n_threads, True, memory, True, check=check
    )
    run = plan.solver._start(start)
    parameters, history, reason = drive(run, problem, steps, check=check)
    problem.architecture.weights(parameters)[0][:] *= gains
    return parameters, history, reason, run.memory()


def take_turn(
    plan: Plan, schedule: Schedule, steps: int, member: Walker, n_threads: int, check: Check
) -> TurnResult:
    problem, rng = plan.problem, np.random.default_rng(member.seed)
    if schedule.batch_size:
        is_warm, reason, memory = member.memory is not None, "max_iter", ()
        parameters, history = run_batches(
            problem, member.training, member.parameters, is_warm, steps, rng, check
        )
    else:
        parameters, history, reason, memory = _run_on_all_rows(
            plan, member, steps, rng, n_threads, check
        )
    losses, weight = [], 0.0
    if member.held_out is not None:
        meter = problem.loss_meter(member.held_out, n_threads)
        weight = meter.total_weight
        for factor in SHARPENINGS if problem.goal.loss.curvature == Curvature.SOFTMAX else [1.0]:
            losses.append(
                meter.score(Member(problem.architecture, parameters).times(factor).parameters)[0]
            )
    error = (
        history["error"][-1] / member.training.n_samples if len(history["error"]) else member.error
    )
    seed = int(rng.integers(2**63))
    return TurnResult(parameters, seed, memory, history, reason, np.array(losses), weight, error)
