"""Walks of several kinds of member on the same folds, and the blend that does best there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.blend import blend_weights
from fastqnn_kernels.data.folds import Folds
from fastqnn_kernels.model.architecture import Member

from .._support.workers import Workers
from .path import MOST_HELD_OUT, Walk
from .plan import Plan
from .reporting import Reporter
from .schedule import Schedule

# A smaller share of the blend is not worth its time at prediction.
_LEAST_WEIGHT = 0.03


class Candidate(NamedTuple):
    walk: Walk
    #: Where its inputs start among the features.
    first_input: int
    #: Standard errors by which its gain is cut.
    doubt: float
    #: Linear outputs on the scored rows.
    outputs: NDArray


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
        self.rows, n_outputs = np.concatenate(self.scored), problem.architecture.n_outputs
        self.weights = weights[self.rows]
        if problem.has_classes:
            self.targets = (targets[self.rows, None] == np.arange(n_outputs)).astype(float)
            shares = np.maximum(np.bincount(targets, weights, n_outputs) / weights.sum(), 1e-12)
            self.constant = np.log(shares) if problem.loss.link == "softmax" else shares
        else:
            offset, scale, _ = problem.outputs
            self.targets = (problem.loss.stored(targets[self.rows]) - offset) / scale
            self.constant = (problem.loss.natural.offset - offset) / scale
        self.constant *= problem.architecture.output_bias

    @property
    def is_ended(self) -> bool:
        return any(entered.walk.stop_reason == "callback" for entered in self.candidates)

    def walk(self, plan: Plan, schedule: Schedule) -> Walk:
        return Walk(plan, schedule, self.folds, self.rng, self.workers, self.reporter).descend()

    def enter(self, plan: Plan, schedule: Schedule, first_input: int = 0, doubt: float = 1) -> None:
        if self.is_ended:
            return
        walk = self.walk(plan, schedule)
        outputs = [
            np.tile(self.constant, (len(rows), 1)) if found is None else found
            for rows, found in zip(self.scored, walk.held_out_outputs(self.scored), strict=True)
        ]
        self.candidates.append(Candidate(walk, first_input, doubt, np.concatenate(outputs)))

    def blend(self) -> NDArray:
        """(candidates, M). Classes share their weights, and values each have their own."""
        loss, outputs = self.plan.problem.goal.loss, np.array([c.outputs for c in self.candidates])
        n_rows = np.count_nonzero(self.plan.samples.weights)
        dependence = 1 if self.folds.is_given else max(n_rows / self.folds.n_observations, 1)
        doubts = np.array([c.doubt for c in self.candidates]) * np.sqrt(dependence)
        doubts *= np.isfinite(self.folds.evidence)
        evidence = self.folds.evidence * (1 if self.folds.is_given else len(self.rows) / n_rows)
        found = np.empty((len(outputs), len(self.constant)))
        for own in [slice(None)] if loss.has_classes else np.arange(found.shape[1])[:, None]:
            found[:, own] = blend_weights(
                loss._replace(scales=None if loss.scales is None else loss.scales[own]),
                self.constant[own], outputs[:, :, own], self.targets[:, own], self.weights, doubts,
                min(evidence, 1e9),
            )[:, None]  # fmt: skip
        return found

    def blended_outputs(self) -> NDArray:
        changes = np.array([c.outputs for c in self.candidates]) - self.constant
        return self.constant + np.einsum("cm,ckm->km", self.blend(), changes)

    def finish(self) -> tuple[list[Member], Walk]:
        """Members of one depth whose mean is the blend, and the walk that counts most in it."""
        weights = self.blend()
        if not (is_kept := weights.max(axis=1) >= _LEAST_WEIGHT).all():
            self.candidates = [
                self.candidates[n] for n in np.flatnonzero(is_kept)
            ] or self.candidates[:1]
            weights = self.blend()
        shares = []
        for (walk, first_input, *_), weight in zip(self.candidates, weights, strict=True):
            problem, trained = walk.plan.problem, walk.finish(not self.is_ended)
            if not problem.architecture.widths:
                trained = [np.mean(trained, axis=0)]
            for member in map(problem.member, trained):
                shares.append((member._replace(first_input=first_input), weight / len(trained)))
        shift = (1 - weights.sum(axis=0)) * self.constant
        depth = max(len(member.architecture.widths) for member, _ in shares)
        members = [m.deepened(depth).times(share * len(shares), shift) for m, share in shares]
        return members, self.candidates[weights.mean(axis=1).argmax()].walk
