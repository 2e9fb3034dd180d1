"""The penalties of a walk, the steps at each, and where it ends."""

from typing import NamedTuple

import numpy as np

from .plan import Plan

_PROBE_STEPS = 3


class Entry(NamedTuple):
    alpha: float
    steps: int
    #: The walk does not go on from this point: so strong a penalty switches most units off.
    is_probe: bool = False


def tolerated(losses: list[float]) -> float:
    """The highest loss that counts as no worse than the best.

    The folds score single members, whose own variance averaging removes. So where the data are
    clean, the average goes on improving a little past the members' best penalty.
    """
    explained = 1 - min(losses) / losses[0] if losses[0] > 0 else 0.0
    return min(losses) * (1 + 0.15 * explained**4)


class Schedule(NamedTuple):
    entries: list[Entry]
    #: Of the rows that the walk uses. Only the last turn needs them all.
    share: float = 1.0
    max_iter: int | None = None
    #: None for steps on all the rows.
    batch_size: int | None = None
    #: The walk ends once two penalties together gain less than this share of the loss.
    least_gain: float = -0.01

    def has_turned(self, losses: list[float], n_observations: float) -> bool:
        limit = tolerated(losses)
        if losses[-1] > 1.25 * limit:
            return True
        # Until something has been learned, a rise is noise and a flat stretch means nothing:
        # interactions appear only once the penalty is weak enough.
        if self.entries[0].is_probe and n_observations * (losses[0] - min(losses)) < 10 * losses[0]:
            return False
        if self.least_gain < 0:
            return min(losses[-2:]) > (1 - self.least_gain) * limit
        return len(losses) > 2 and min(losses[-2:]) > (1 - self.least_gain) * min(losses[:-2])

    def last_steps(self, at_best: int, n_done: int) -> int:
        if self.max_iter is not None:
            return min(at_best, self.max_iter - n_done)
        if self.batch_size:
            return round(1.5 * at_best)
        # Rows that the walk never saw are worth more steps, until the steps themselves grow dear.
        return at_best if self.share > 0.8 else max(4, round(at_best * min(2, 6 * self.share)))


def _walked(plan: Plan, most_rows: int) -> tuple[float, float]:
    """The share of the rows, and their weight."""
    share = min(1.0, most_rows / int(np.count_nonzero(plan.samples.weights)))
    return share, share * plan.samples.weights.sum()


def exact_schedule(plan: Plan, most_rows: int = 25_000) -> Schedule:
    """Weak penalties get more steps, because their minima lie further apart."""
    share, weight = _walked(plan, most_rows)
    probes = [Entry(factor * weight, _PROBE_STEPS, True) for factor in (1.5, 0.25)]
    n_points, first_steps = (10, 3.5) if plan.samples.has_classes else (12, 7)
    penalties = 0.05 * weight / 4.0 ** np.arange(n_points)
    steps = np.round(first_steps * 1.1 ** np.arange(n_points))
    if plan.max_iter is not None:
        # With few iterations the path takes longer strides. Room is left for the last turn.
        probes = probes if plan.max_iter >= 30 else []
        budget = plan.max_iter - len(probes) * _PROBE_STEPS
        n_points = min(max(1, budget // 3), n_points)
        penalties = np.geomspace(penalties[0], penalties[-1], n_points + 1)[:-1] / 4
        steps = np.full(n_points, max(1, budget // (n_points + 1)))
    entries = [Entry(alpha, int(n)) for alpha, n in zip(penalties, steps, strict=True)]
    return Schedule(probes + entries, share, plan.max_iter)


def fine_schedule(plan: Plan, last_alpha: float) -> Schedule:
    """For data so clean that the held-out loss was still falling at the end of the path."""
    entries = [Entry(last_alpha / 6.0**n, 40) for n in range(1, 6)]
    return Schedule(entries, _walked(plan, 4000)[0], least_gain=0.1)


def linear_schedule(plan: Plan) -> Schedule:
    share, weight = _walked(plan, max(6000, 20 * plan.problem.architecture.n_inputs))
    # Many inputs can need a strong penalty, and a linear model recovers from any.
    first = weight * max(0.3, plan.problem.architecture.n_inputs / (share * len(plan.samples.X)))
    return Schedule([Entry(first / 8.0**n, 3) for n in range(9)], share, least_gain=0.002)


def batch_schedule(plan: Plan) -> Schedule:
    """Four passes at each penalty; more on few rows, and fewer on many."""
    weight, n_rows = plan.samples.weights.sum(), np.count_nonzero(plan.samples.weights)
    size = int(np.clip(n_rows // 256 * 16, 32, 256))
    n_batches = n_rows / size
    steps = round(max(60, 4 * min(n_batches, np.sqrt(60 * n_batches))))
    first = 0.3 * weight / np.sqrt(n_rows)
    return Schedule([Entry(first / 3**n, steps) for n in range(6)], 1, None, size, least_gain=0.03)
