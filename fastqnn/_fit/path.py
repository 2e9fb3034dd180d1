"""Members that each leave out one fold walk from strong to weak penalties.

They move in step, until the loss over all the held-out folds turns. From the chosen penalty each
takes a last turn on all the rows.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.folds import Folds, thin
from fastqnn_kernels.data.samples import Rows
from fastqnn_kernels.model.architecture import Member

from .._support.workers import Workers
from .member import Walker, take_turn
from .plan import Plan
from .reporting import Progress, Reporter
from .run import History, average_histories, chain_histories
from .schedule import Schedule, tolerated

# Below this size each member gets its own copy of the rows, which fills the tiles better.
_COPIED_VALUES = 200_000
#: In each fold.
MOST_HELD_OUT = 4000


class PathPoint(NamedTuple):
    alpha: float
    steps: int
    members: list[Walker]
    #: Held-out loss for each unit of weight.
    loss: float = np.nan


class Walk:
    best: PathPoint

    def __init__(
        self,
        plan: Plan,
        schedule: Schedule,
        folds: Folds,
        rng: np.random.Generator,
        workers: Workers,
        reporter: Reporter,
    ) -> None:
        self.plan, self.schedule, self.folds, self.rng = plan, schedule, folds, rng
        self.workers, self.reporter = workers, reporter
        self.histories: list[History] = []
        self.losses: list[float] = []
        self.n_iter = 0
        self.stop_reason = "path_end"
        self.everything: Rows | None = None

    def _split_rows(self) -> list[tuple[Rows, Rows]]:
        """Each member's training and held-out rows."""
        plan, folds, size = self.plan, self.folds, self.schedule.batch_size
        parts = [*folds.rows, folds.never_held_out][: len(folds.rows) + folds.never_held_out.size]
        if self.schedule.share < 1:
            parts = [thin(plan.samples, rows, self.schedule.share, self.rng) for rows in parts]
        held = range(min(len(folds.rows), plan.n_members))
        if (
            size is None
            and sum(map(len, parts)) * plan.problem.architecture.n_inputs <= _COPIED_VALUES
        ):
            training = [np.concatenate(parts[:m] + parts[m + 1 :]) for m in held]
            packed = plan.problem.pack(plan.samples, training + parts[: len(held)])
            splits = [(packed[m], packed[len(held) + m]) for m in held]
        else:
            packed = plan.problem.pack(
                plan.samples, [*map(self.rng.permutation, parts)] if size else parts, size
            )
            self.everything = Rows.join(packed) if self.schedule.share == 1 else None
            splits = [
                (Rows.join(packed[:m] + packed[m + 1 :]), packed[m].about(MOST_HELD_OUT))
                for m in held
            ]
        return [splits[m % len(splits)] for m in range(plan.n_members)]

    def _advance(self, point: PathPoint) -> PathPoint:
        """Give every member its turn. Without held-out rows, the loss stands."""
        task = partial(take_turn, self.plan.for_worker(point.alpha), self.schedule, point.steps)
        turns = self.workers.map(task, point.members)
        moved = [
            member._replace(
                parameters=turn.parameters, seed=turn.seed, memory=turn.memory, error=turn.error
            )
            for member, turn in zip(point.members, turns, strict=True)
        ]
        point = point._replace(members=moved)
        if weight := sum(turn.held_out_weight for turn in turns):
            point = point._replace(loss=np.sum([turn.losses for turn in turns], 0).min() / weight)
        self._record(point, average_histories([turn.history for turn in turns]))
        if self.n_iter == 0 and turns[0].stop_reason == "gradient":
            self.stop_reason = "gradient"
        return point

    def _record(self, point: PathPoint, history: History) -> None:
        count = len(history["error"])
        history["alpha"] = np.full(count, point.alpha)
        history["validation_loss"] = np.full(count, point.loss)
        self.histories.append(history)
        self.n_iter += count
        if count and self.reporter.attentive:
            record = {name: float(values[-1]) for name, values in history.items()}
            merge = partial(self.plan.problem.network_of, [m.parameters for m in point.members])
            if self.reporter.wants_stop(Progress(self.n_iter, record, merge)):
                self.stop_reason = "callback"

    def descend(self, before: "Walk | None" = None) -> Self:
        """Sets `best`, the point to keep. It may go on from that of an earlier walk."""
        plan, entries, losses = self.plan, self.schedule.entries, self.losses
        members = [
            Walker(
                training,
                held_out,
                plan.first_parameters(self.rng),
                int(self.rng.integers(2**63)),
                fold,
            )
            for fold, (training, held_out) in enumerate(self._split_rows())
        ]
        if before is not None:
            members = [
                last._replace(
                    training=members[last.number].training, held_out=members[last.number].held_out
                )
                for last in before.best.members
            ]
            self.best, self.histories, self.n_iter = (
                before.best._replace(members=members),
                before.histories,
                before.n_iter,
            )
            losses += before.losses
        self.reporter.begin(self.n_iter + sum(entry.steps for entry in entries) + entries[-1].steps)
        for alpha, steps, is_probe in entries:
            point = self._advance(PathPoint(alpha, steps, members))
            members = members if is_probe else point.members
            losses.append(point.loss)
            if not point.loss > tolerated(losses):
                self.best = point
            if (
                self.stop_reason == "path_end"
                and not is_probe
                and self.schedule.has_turned(losses, self.folds.n_observations)
            ):
                self.stop_reason = "validation"
            if self.stop_reason != "path_end":
                break
        # A member that never left its flat start would only dilute those that did.
        errors, flat = np.array([member.error for member in self.best.members]), max(losses)
        if (entries[0].is_probe or before) and errors.min() < 0.3 * flat:
            learned = [member for member in self.best.members if member.error < 0.6 * flat]
            self.best = self.best._replace(members=learned)
        return self

    def held_out_outputs(self, scored: list[NDArray]) -> list[NDArray]:
        """For some rows of each fold, the linear outputs of the members that left it out."""
        found = []
        for fold, rows in enumerate(scored):
            own = [
                m.parameters for m in self.best.members if m.number % len(self.folds.rows) == fold
            ]
            # The others stand in for a member that was dropped, as they will in the network.
            own = own or [member.parameters for member in self.best.members]
            found.append(self.plan.problem.linear_outputs(own, self.plan.samples.X[rows]))
        return found

    def members(self, may_train: bool) -> list[Member]:
        """The members, after their turn on all the rows."""
        plan, best = self.plan, self.best
        steps = self.schedule.last_steps(best.steps, self.n_iter)
        if may_train and self.stop_reason != "gradient" and not self.folds.is_given and steps > 0:
            everything = self.everything or plan.problem.pack(plan.samples)[0]
            members = [m._replace(training=everything, held_out=None) for m in best.members]
            best = self._advance(best._replace(members=members, steps=steps))
        trained = [member.parameters for member in best.members]
        is_linear = not plan.problem.architecture.widths
        return [*map(plan.problem.member, [np.mean(trained, axis=0)] if is_linear else trained)]

    @property
    def _fits_values_exactly(self) -> bool:
        problem = self.plan.problem
        is_exact = bool(problem.architecture.widths) and not self.schedule.batch_size
        return is_exact and not problem.has_classes and problem.loss.output_activation == "identity"

    @property
    def is_unsteady(self) -> bool:
        """Whether the members' held-out error is mostly their own, and not noise."""
        loss, n_rows = self.best.loss, self.best.members[0].training.n_samples
        size = np.mean([member.parameters @ member.parameters for member in self.best.members])
        fitted = (
            np.mean([member.error for member in self.best.members]) - self.alpha * size / n_rows
        )
        return (
            self._fits_values_exactly
            and not self.folds.is_given
            and 2 * fitted < loss < 0.05 * self.losses[0]
            and self.folds.n_observations >= n_rows
        )

    @property
    def is_unfinished(self) -> bool:
        """Whether exact steps still gained at the weakest penalty, with hardly any noise left."""
        return (
            self._fits_values_exactly
            and self.stop_reason == "path_end"
            and self.alpha == self.schedule.entries[-1].alpha
            and self.best.loss < 1e-3 * self.losses[0]
        )

    @property
    def dtype(self) -> np.dtype:
        return self.plan.problem.dtype

    @property
    def alpha(self) -> float:
        return self.best.alpha

    @property
    def history(self) -> History:
        return chain_histories(self.histories)
