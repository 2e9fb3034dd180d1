"""The automatic penalty: members that each leave out one fold walk from strong to weak penalties.

They move in step. The penalty with the lowest loss over all the held-out folds wins, and the
members' weights at that penalty are averaged into one network.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._solvers.base import Start
from .._tune import T
from .crew import Crew
from .folds import assign_folds
from .plan import Fitted, Plan
from .problem import Problem
from .run import History, average_histories, drive
from .samples import Rows, Samples
from .watch import Cancellation, Progress, Watch

_MIN_FOLDS = 5
# Below this size each member gets its own copy of the rows, which fills the tiles better.
_COPIED_VALUES = 200_000
# Factors on the outputs that are tried on held-out rows, to calibrate probabilities.
_SHARPENINGS = 2.0 ** np.arange(-1.5, 2, 0.5)


class Member(NamedTuple):
    training: Rows
    held_out: Rows
    parameters: NDArray
    seed: int
    memory: Any = None


class Stage(NamedTuple):
    alpha: float
    members: list[Member]
    loss: float
    sharpening: float


def _split_rows(plan: Plan, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
    """Each member's training and held-out rows; none if nothing can be held out."""
    problem, samples = plan.problem, plan.samples
    if plan.validation is not None:
        return [(problem.pack(samples)[0], problem.pack(plan.validation)[0])] * plan.n_members
    folds, kept = assign_folds(
        samples, problem.inputs, plan.groups, max(plan.n_members, _MIN_FOLDS), rng
    )
    if not folds:
        return []
    held = range(min(len(folds), plan.n_members))
    always = [kept] if len(kept) else []
    if samples.X.size <= _COPIED_VALUES:
        training = [np.concatenate(folds[:m] + folds[m + 1 :] + always) for m in held]
        packed = problem.pack(samples, training + folds[: len(held)])
        splits = [(packed[m], packed[len(held) + m]) for m in held]
    else:
        packed = problem.pack(samples, folds + always)
        splits = [(Rows.join(packed[:m] + packed[m + 1 :]), packed[m]) for m in held]
    return [splits[m % len(splits)] for m in range(plan.n_members)]


def _sharpened(problem: Problem, parameters: NDArray, factor: float) -> NDArray:
    result = parameters.copy()
    result[: problem.architecture.n_output_weights] *= factor
    return result


def _wake(problem: Problem, parameters: NDArray, rng: np.random.Generator) -> NDArray:
    """Restart the units that the last penalty switched off: their gradient is zero for good."""
    parameters = parameters.copy()
    output, hidden, _ = problem.architecture.split(parameters)
    fresh_hidden = problem.architecture.split(problem.draw_parameters(None, rng))[1]
    strength = np.einsum("ij,ij->j", output[:, :-1], output[:, :-1])
    asleep = strength <= T.get("asleep", 1e-3) * max(strength.max(), 0.01)
    hidden[asleep] = T.get("wake", 0.5) * fresh_hidden[asleep]
    hidden[asleep, -1] *= T.get("wakeb", 1)
    return parameters


def _advance(
    plan: Plan, steps: int, member: Member, n_threads: int, cancellation: Cancellation | None
) -> tuple[Member, History, NDArray, float]:
    """One member's steps at one penalty; also its held-out losses and their rows' weight."""
    problem, rng = plan.problem, np.random.default_rng(member.seed)
    parameters = member.parameters
    if member.memory is not None:
        parameters = _wake(problem, parameters, rng)
    stopping = plan.stopping._replace(min_progress=T.get("prog", 2e-3))
    memory = member.memory
    if memory:
        memory = (
            min(
                max(memory[0], T.get("mulo", 0.1) * problem.goal.alpha),
                T.get("muhi", 1e3) * problem.goal.alpha,
            ),
            memory[1],
        )
    run = plan.solver._start(
        Start(problem, member.training, parameters, stopping, steps, rng, n_threads, True, memory)
    )
    parameters, history, _ = drive(run, problem, steps, cancellation=cancellation)
    meter = problem.loss_meter(member.held_out, n_threads)
    factors = _SHARPENINGS if problem.goal.loss == "log" else [1.0]
    losses = np.array([meter.score(_sharpened(problem, parameters, f))[0] for f in factors])
    moved = member._replace(
        parameters=parameters, seed=int(rng.integers(2**63)), memory=run.memory()
    )
    return moved, history, losses, meter.total_weight


def _penalties(samples: Samples, max_iter: int | None) -> tuple[NDArray, int]:
    """The path, and the most steps at each of its penalties."""
    total = samples.weights.sum()
    strongest, weakest = T.get("hi", 0.03) * total, T.get("lo", 1e-8) * total
    n_stages = 1 + int(np.log(strongest / weakest) / np.log(T.get("ratio", 3.0)))
    steps = T.get("steps", 6)
    if max_iter is not None:
        n_stages = min(n_stages, max_iter)
        steps = max_iter // n_stages
    return np.geomspace(strongest, weakest, n_stages), steps


def _merged(problem: Problem, stage: Stage) -> list[NDArray]:
    return [_sharpened(problem, member.parameters, stage.sharpening) for member in stage.members]


def walk_path(plan: Plan, rng: np.random.Generator, watch: Watch) -> Fitted | None:
    """None if the rows cannot be split."""
    problem = plan.problem
    members = [
        Member(training, held_out, plan.first_parameters(rng), int(rng.integers(2**63)))
        for training, held_out in _split_rows(plan, rng)
    ]
    if not members:
        return None
    penalties, steps = _penalties(plan.samples, plan.max_iter)
    watch.begin(len(penalties) * steps)
    stages: list[Stage] = []
    histories, reason, n_iter, best = [], "path_end", 0, 0
    with Crew(len(members), plan.n_threads, plan.n_jobs) as crew:
        for alpha in penalties:
            task = partial(_advance, plan.for_worker(alpha), steps)
            moved, of_members, losses, weights = zip(*crew.map(task, members), strict=True)
            members, pooled = list(moved), sum(losses) / sum(weights)
            sharpening = _SHARPENINGS[pooled.argmin()] if len(pooled) > 1 else 1.0
            stage = Stage(alpha, members, pooled.min(), sharpening)
            stages.append(stage)
            history = average_histories(of_members)
            n_steps = len(history["error"])
            n_iter += n_steps
            history |= {
                "alpha": np.full(n_steps, alpha),
                "validation_loss": np.full(n_steps, stage.loss),
            }
            histories.append(history)
            if "trace" in T:
                T["trace"](problem, stage, n_iter, pooled)
            if n_steps and watch.attentive:
                record = {name: float(values[-1]) for name, values in history.items()}
                merge = partial(problem.network_of, _merged(problem, stage))
                if watch.wants_stop(Progress(n_iter, record, merge)):
                    reason = "callback"
                    break
            if stage.loss < stages[best].loss:
                best = len(stages) - 1
            if len(stages) - 1 - best >= T.get("patience", 2):
                reason = "validation"
                break
    history = {name: np.concatenate([h[name] for h in histories]) for name in histories[0]}
    return Fitted(_merged(problem, stages[best]), history, reason, stages[best].alpha)
