"""The automatic penalty: members that each leave out one fold walk from strong to weak penalties.

They move in step, until the loss over all the held-out folds turns. From the chosen penalty each
takes a last turn on all the rows, and their outputs are averaged.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.folds import Folds, assign_folds, thin
from fastqnn_kernels.data.losses import Huber
from fastqnn_kernels.data.samples import Rows

from .._support.workers import Workers
from .member import SHARPENINGS, Walker, sharpened, take_turn
from .plan import Plan, Trained
from .reporting import Progress, Reporter
from .run import History, average_histories, chain_histories
from .schedule import WALKED_ROWS, has_turned, last_steps, make_schedule, tolerated, trust

_MIN_FOLDS = 5
# Below this size each member gets its own copy of the rows, which fills the tiles better.
_COPIED_VALUES = 200_000


class PathPoint(NamedTuple):
    alpha: float
    steps: int
    members: list[Walker]
    #: Held-out loss for each unit of weight, and the factor on the outputs that gave it.
    loss: float
    sharpening: float


def _split_rows(plan: Plan, assigned: Folds, rng: np.random.Generator) -> list[tuple[Rows, Rows]]:
    """Each member's training and held-out rows."""
    problem, samples, (folds, kept, _) = plan.problem, plan.samples, assigned
    always = [kept] if len(kept) else []
    if (share := WALKED_ROWS / np.count_nonzero(samples.weights)) < 1:
        folds, always = ([thin(samples, rows, share, rng) for rows in p] for p in (folds, always))
    held = range(min(len(folds), plan.n_members))
    if samples.X.size <= _COPIED_VALUES:
        training = [np.concatenate(folds[:m] + folds[m + 1 :] + always) for m in held]
        packed = problem.pack(samples, training + folds[: len(held)])
        splits = [(packed[m], packed[len(held) + m]) for m in held]
    else:
        packed = problem.pack(samples, folds + always)
        splits = [(Rows.join(packed[:m] + packed[m + 1 :]), packed[m]) for m in held]
    return [splits[m % len(splits)] for m in range(plan.n_members)]


class _Walk:
    def __init__(self, plan: Plan, workers: Workers, reporter: Reporter) -> None:
        self.plan, self.workers, self.reporter = plan, workers, reporter
        self.histories: list[History] = []
        self.losses: list[float] = []
        self.has_baseline = False
        self.n_iter = 0
        self.stop_reason = "path_end"

    def calibrated(self, stage: PathPoint) -> list[NDArray]:
        problem = self.plan.problem
        return [sharpened(problem, member.parameters, stage.sharpening) for member in stage.members]

    def advance(self, stage: PathPoint) -> PathPoint:
        """Give every member its turn. Without held-out rows, the loss and the factor stand."""
        task = partial(take_turn, self.plan.for_worker(stage.alpha), stage.steps)
        turns = self.workers.map(task, stage.members)
        moved = [
            member._replace(parameters=turn.parameters, seed=turn.seed, memory=turn.memory)
            for member, turn in zip(stage.members, turns, strict=True)
        ]
        stage = stage._replace(members=moved)
        if weight := sum(turn.held_out_weight for turn in turns):
            pooled = np.sum([turn.losses for turn in turns], axis=0) / weight
            sharpening = SHARPENINGS[pooled.argmin()] if len(pooled) > 1 else 1.0
            stage = stage._replace(loss=pooled.min(), sharpening=sharpening)
        self._record(stage, average_histories([turn.history for turn in turns]))
        if self.n_iter == 0 and turns[0].stop_reason == "gradient":
            self.stop_reason = "gradient"
        return stage

    def _record(self, stage: PathPoint, history: History) -> None:
        count = len(history["error"])
        history["alpha"] = np.full(count, stage.alpha)
        history["validation_loss"] = np.full(count, stage.loss)
        self.histories.append(history)
        self.n_iter += count
        if count and self.reporter.attentive:
            record = {name: float(values[-1]) for name, values in history.items()}
            merge = partial(self.plan.problem.network_of, self.calibrated(stage))
            if self.reporter.wants_stop(Progress(self.n_iter, record, merge)):
                self.stop_reason = "callback"

    def descend(self, members: list[Walker]) -> PathPoint:
        """The stage to keep."""
        schedule, losses = make_schedule(self.plan), self.losses
        self.reporter.begin(sum(entry.steps for entry in schedule) + schedule[-1].steps)
        for alpha, steps, is_probe in schedule:
            stage = self.advance(PathPoint(alpha, steps, members, np.nan, 1.0))
            members = members if is_probe else stage.members
            losses.append(stage.loss)
            self.has_baseline |= is_probe
            if not stage.loss > tolerated(losses):
                best = stage
            if self.stop_reason == "path_end" and not is_probe and has_turned(losses):
                self.stop_reason = "validation"
            if self.stop_reason != "path_end":
                break
        return best

    def finish(self, best: PathPoint) -> PathPoint:
        plan, steps = self.plan, last_steps(self.plan, best.steps, self.n_iter)
        if self.stop_reason in ("callback", "gradient") or plan.validation is not None or steps < 1:
            return best
        everything = plan.problem.pack(plan.samples)[0]
        members = [member._replace(training=everything, held_out=None) for member in best.members]
        return self.advance(best._replace(members=members, steps=steps))


def _shrink_to_mean(plan: Plan, members: list[NDArray], factor: float) -> None:
    problem = plan.problem
    mean = problem.loss.natural.offset
    for parameters in members:
        output = problem.architecture.weights(parameters)[-1]
        output *= factor
        output[:, -1] += (1 - factor) * (mean - problem.outputs.offset) / problem.outputs.scale
        problem.silence_unused(parameters)


def _held_out_predictions(plan: Plan, members: list[Walker], folds: list[NDArray]) -> NDArray:
    """For each row, from the member that left it out or else from them all."""
    problem, X = plan.problem, plan.samples.X
    predicted = problem.network_of([member.parameters for member in members])(X, n_jobs=plan.n_jobs)
    for member, rows in zip(members, folds, strict=False):
        predicted[rows] = problem.network_of([member.parameters])(X[rows], n_jobs=plan.n_jobs)
    return predicted


def _without_gross_errors(plan: Plan, loss: Huber, predicted: NDArray) -> Plan | None:
    """A flexible network bends to reach a lone gross error, however little each row may pull."""
    _, targets, weights = plan.samples
    is_gross = loss.gross_errors(predicted - targets, weights) & (weights > 0)[:, None]
    if not is_gross.any():
        return None
    # A row with other outputs to teach stays, and takes the prediction in the error's place.
    weights = weights * ~is_gross.all(axis=1)
    targets = np.where(is_gross, predicted, targets)
    return plan._replace(samples=plan.samples._replace(targets=targets, weights=weights))


def walk_path(
    plan: Plan, rng: np.random.Generator, reporter: Reporter, is_screened: bool = False
) -> Trained | None:
    """None if the rows cannot be split."""
    problem, samples, fold_rows = plan.problem, plan.samples, []
    if plan.validation is not None:
        splits = [(problem.pack(samples)[0], problem.pack(plan.validation)[0])] * plan.n_members
        n_scored = len(plan.validation.X)
    else:
        n_folds = max(plan.n_members, _MIN_FOLDS)
        folds = assign_folds(samples, problem.inputs, plan.groups, n_folds, rng)
        if not folds.rows:
            return None
        splits, n_scored, fold_rows = _split_rows(plan, folds, rng), folds.n_groups, folds.rows
    members = [
        Walker(training, held_out, plan.first_parameters(rng), int(rng.integers(2**63)))
        for training, held_out in splits
    ]
    with Workers(len(members), plan.n_threads, plan.n_jobs) as workers:
        walk, screened = _Walk(plan, workers, reporter), None
        best = walk.descend(members)
        if isinstance(problem.loss, Huber) and not is_screened and walk.stop_reason != "callback":
            predicted = _held_out_predictions(plan, best.members, fold_rows)
            screened = _without_gross_errors(plan, problem.loss, predicted)
        best = best if screened else walk.finish(best)
    if screened:
        return walk_path(screened, rng, reporter, True)
    trained = walk.calibrated(best)
    if not samples.has_classes and walk.has_baseline:
        _shrink_to_mean(plan, trained, trust(walk.losses, n_scored))
    return Trained(trained, chain_histories(walk.histories), walk.stop_reason, best.alpha)
