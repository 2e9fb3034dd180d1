"""Walks of several kinds of member on the same folds, and the blend that does best there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.blend import blend_outputs
from fastqnn_kernels.data.folds import Folds
from fastqnn_kernels.model.architecture import Member

from .._support.workers import Workers
from .error_bars import leave_one_out
from .path import MOST_HELD_OUT, Walk
from .plan import Plan
from .precise import Precise
from .problem import Problem
from .reporting import Reporter
from .schedule import Schedule, fine_schedule

# A smaller share of the blend is not worth its time at prediction.
LEAST_WEIGHT = 0.03


class Candidate(NamedTuple):
    walk: Walk | Precise
    #: Where its inputs start among the features.
    first_input: int
    #: Between equals, the lower rank wins.
    rank: int
    #: Linear outputs on the scored rows.
    outputs: NDArray


def scaled_targets(
    problem: Problem, targets: NDArray, weights: NDArray, rows: NDArray | slice = slice(None)
) -> tuple[NDArray, NDArray]:
    """Those of some rows, (K, M); and the best constant for all of them, as linear outputs."""
    n_outputs, (offset, scale, _) = problem.architecture.n_outputs, problem.outputs
    if problem.has_classes:
        scaled = (targets[rows, None] == np.arange(n_outputs)).astype(float)
        shares = np.maximum(np.bincount(targets, weights, n_outputs) / weights.sum(), 1e-12)
        constant = np.log(shares) if problem.loss.link == "softmax" else shares
    else:
        scaled = (problem.loss.stored(targets[rows]) - offset) / scale
        constant = (problem.loss.natural.offset - offset) / scale
    return scaled, constant * problem.architecture.output_bias


class Contest:
    def __init__(
        self,
        plan: Plan,
        folds: Folds,
        rng: np.random.Generator,
        workers: Workers,
        reporter: Reporter,
    ) -> None:
        self.plan, self.folds, self.rng = plan, folds, rng
        self.workers, self.reporter = workers, reporter
        self.candidates: list[Candidate] = []
        problem, (_, targets, weights) = plan.problem, plan.samples
        self.scored = [
            rows[:: 1 + len(rows) // MOST_HELD_OUT] for rows in folds.rows[: plan.n_members]
        ]
        self.rows = np.concatenate(self.scored)
        self.weights = weights[self.rows]
        self.targets, self.constant = scaled_targets(problem, targets, weights, self.rows)

    @property
    def is_ended(self) -> bool:
        return any(entered.walk.stop_reason == "callback" for entered in self.candidates)

    def walk(self, plan: Plan, schedule: Schedule, before: Walk | None = None) -> Walk:
        return Walk(plan, schedule, self.folds, self.rng, self.workers, self.reporter).descend(
            before
        )

    def enter(self, plan: Plan, schedule: Schedule, first_input: int = 0, rank: int = 0) -> None:
        if self.is_ended:
            return
        walk = self.walk(plan, schedule)
        may_win = walk.best.loss < 3 * min([np.inf, *(min(c.walk.losses) for c in self.candidates)])
        if plan.is_open and plan.problem.may_widen and may_win and walk.is_unfinished:
            problem = plan.problem._replace(dtype=np.dtype(np.float64))
            plan = plan._replace(problem=problem, stopping=plan.stopping._replace(tol=0))
            walk = self.walk(plan, fine_schedule(plan, walk.alpha), walk)
        outputs = walk.held_out_outputs(self.scored)
        self.add(Candidate(walk, first_input, rank, np.concatenate(outputs)))

    def add(self, candidate: Candidate) -> None:
        self.candidates = sorted([*self.candidates, candidate], key=lambda entered: entered.rank)

    def blend(self) -> NDArray:
        """(candidates, M)."""
        loss, outputs = self.plan.problem.goal.loss, np.array([c.outputs for c in self.candidates])
        n_rows = np.count_nonzero(self.plan.samples.weights)
        dependence = 1 if self.folds.is_given else max(n_rows / self.folds.n_observations, 1)
        doubt = np.sqrt(dependence) * np.isfinite(self.folds.evidence)
        evidence = self.folds.evidence * (1 if self.folds.is_given else len(self.rows) / n_rows)
        return blend_outputs(
            loss, self.constant, outputs, self.targets, self.weights, doubt, min(evidence, 1e9)
        )

    def blended_outputs(self) -> NDArray:
        changes = np.array([c.outputs for c in self.candidates]) - self.constant
        return self.constant + np.einsum("cm,ckm->km", self.blend(), changes)

    @property
    def dtype(self) -> np.dtype:
        """The finest that a candidate was trained in."""
        return np.result_type(*(candidate.walk.dtype for candidate in self.candidates))

    def least_losses(self) -> NDArray:
        """For each output, the best candidate's mean squared error in scaled units."""
        squares = [(c.outputs - self.targets) ** 2 for c in self.candidates]
        return np.average(squares, axis=1, weights=self.weights).min(axis=0)

    def _steadied(self, walk: Walk, trained: list[Member], outputs: NDArray) -> NDArray:
        """A lone member on part of the rows errs more than their mean on all of them will."""
        problem, misses = walk.plan.problem, outputs - self.targets
        network = problem.network_with(trained, problem.encoders and problem.encoders[0])
        errors = (
            leave_one_out(network, walk.plan.samples, walk.alpha).errors / problem.outputs.scale
        )
        shares = np.abs(errors).mean(axis=0) / (np.abs(misses).mean(axis=0) + 1e-300)
        return self.targets + np.clip(shares, 0.3, 1) * misses

    def finish(self) -> tuple[list[Member], Walk | Precise]:
        """Members of one depth whose mean is the blend, and the walk that counts most in it."""
        weights = self.blend()
        if not (is_kept := weights.max(axis=1) >= LEAST_WEIGHT).all():
            self.candidates = [
                self.candidates[n] for n in np.flatnonzero(is_kept)
            ] or self.candidates[:1]
            weights = self.blend()
        shares = []
        self.expected = np.tile(self.constant, (len(self.rows), 1))
        for (walk, first_input, _, outputs), weight in zip(self.candidates, weights, strict=True):
            trained = walk.members(not self.is_ended)
            if isinstance(walk, Walk) and walk.is_unsteady:
                outputs = self._steadied(walk, trained, outputs)
            self.expected += weight * (outputs - self.constant)
            for member in trained:
                shares.append((member._replace(first_input=first_input), weight / len(trained)))
        shift = (1 - weights.sum(axis=0)) * self.constant
        depth = max(len(member.architecture.widths) for member, _ in shares)
        members = [m.deepened(depth).times(share * len(shares), shift) for m, share in shares]
        return members, self.candidates[weights.mean(axis=1).argmax()].walk
