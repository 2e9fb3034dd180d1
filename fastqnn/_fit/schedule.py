"""The penalties of the automatic path, the steps at each, and where it ends."""

from typing import NamedTuple

import numpy as np

from .plan import Plan

#: The walk uses about this many rows at most; only the last turn needs them all.
WALKED_ROWS = 25_000
_PROBE_STEPS = 3
_LUCKY_GAIN = 10.0


class Entry(NamedTuple):
    alpha: float
    steps: int
    #: The walk does not go on from this stage: so strong a penalty switches most units off.
    is_probe: bool


def _share_walked(plan: Plan) -> float:
    if plan.validation is not None:
        return 1.0
    return min(1.0, WALKED_ROWS / int(np.count_nonzero(plan.samples.weights)))


def make_schedule(plan: Plan) -> list[Entry]:
    """Weak penalties get more steps, because their minima lie further apart."""
    weight = plan.samples.weights.sum() * _share_walked(plan)
    probes = [Entry(share * weight, _PROBE_STEPS, True) for share in (1.5, 0.25)]
    n_stages, first_steps = (10, 3.5) if plan.samples.has_classes else (12, 7)
    penalties = 0.05 * weight / 4.0 ** np.arange(n_stages)
    steps = np.round(first_steps * 1.1 ** np.arange(n_stages))
    if plan.max_iter is not None:
        # With few iterations the path takes longer strides. Room is left for the last turn.
        probes = probes if plan.max_iter >= 30 else []
        budget = plan.max_iter - len(probes) * _PROBE_STEPS
        n_stages = min(max(1, budget // 3), n_stages)
        penalties = np.geomspace(penalties[0], penalties[-1], n_stages + 1)[:-1] / 4
        steps = np.full(n_stages, max(1, budget // (n_stages + 1)))
    return probes + [Entry(alpha, int(n), False) for alpha, n in zip(penalties, steps, strict=True)]


def last_steps(plan: Plan, at_best: int, n_done: int) -> int:
    if plan.max_iter is not None:
        return min(at_best, plan.max_iter - n_done)
    # Rows that the walk never saw are worth more steps, until the steps themselves grow dear.
    share = _share_walked(plan)
    return at_best if share > 0.8 else max(4, round(at_best * min(2, 6 * share)))


def tolerated(losses: list[float]) -> float:
    """The highest loss that counts as no worse than the best.

    The folds score single members, whose own variance averaging removes. So where the data are
    clean, the average goes on improving a little past the members' best penalty.
    """
    explained = 1 - min(losses) / losses[0] if losses[0] > 0 else 0.0
    return min(losses) * (1 + 0.15 * explained**4)


def has_turned(losses: list[float]) -> bool:
    # A flat stretch is no turn: interactions appear only once the penalty is weak enough.
    limit = tolerated(losses)
    return losses[-1] > 1.25 * limit or min(losses[-2:]) > 1.01 * limit


def trust(losses: list[float], n_scored: int) -> float:
    """How much of a regressor's departure from the mean to keep.

    The best of many stages beats the mean a little by luck alone. As in James and Stein's
    estimator, the factor is near 1 only where the gain is far beyond such luck.
    """
    gain = n_scored * (losses[0] / min(losses) - 1) if min(losses) > 0 else np.inf
    return float(max(0.3, 1 - (_LUCKY_GAIN / max(gain, _LUCKY_GAIN)) ** 2))
