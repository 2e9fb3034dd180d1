"""The automatic fit: which rows to hold out, and which kinds of member to try on them."""

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.folds import Folds, assign_folds, is_truth_table
from fastqnn_kernels.data.losses import Huber, Squared
from fastqnn_kernels.data.samples import Samples

from .._model.network import Network
from .._support.workers import Workers
from .contest import Candidate, Contest
from .encoding import Features, choose_features
from .plan import Plan, Trained
from .precise import MOST_FEATURES, MOST_OUTPUTS, fit_precisely
from .reporting import Reporter
from .schedule import batch_schedule, exact_schedule, linear_schedule
from .solvers.levenberg_marquardt import LevenbergMarquardt

_FEWEST_ROWS, _FEWEST_FOR_BATCHES, _FEW_ROWS = 9, 40, 1500
# Steps on all the rows are cheap up to this many, for each output beyond a classifier's first.
_EXACT_ROWS = 3000
# The share of the targets' variance left, below which data may be free of noise.
_CLEAN, _FAIRLY_CLEAN = 0.02, 0.25
_MOST_FIRST_WEIGHTS = 100_000
# Ranks. A linear model's trends go on beyond the data. Thresholds were chosen on all the rows,
# which flatters the members that have them.
_LINEAR, _SMOOTH, _STEPPED = range(3)


def deep_widths(n_outputs: int) -> tuple[int, int]:
    width = min(128, 40 + 4 * (n_outputs // 3))
    return width, width // 2


def hold_out(plan: Plan, rng: np.random.Generator) -> tuple[Plan, Folds] | None:
    """None if the rows are too few for held-out ones to say anything."""
    samples, counted = plan.samples, plan.samples.counted_rows()
    # Every future row of a truth table is one of its own, so they are their own test.
    given = plan.validation or (plan.groups is None and is_truth_table(samples) and samples)
    if given:
        evidence = np.inf if given is samples else len(counted)
        folds = Folds(
            [len(samples.X) + given.counted_rows()], counted, len(counted), evidence, True
        )
        joined = Samples(*map(np.concatenate, zip(samples, given, strict=True)))
        return plan._replace(samples=joined), folds
    n_folds = max(plan.n_members, 8 if plan.is_open and plan.n_members > 3 else 5)
    folds = assign_folds(samples, plan.problem.inputs, plan.groups, n_folds, rng)
    return (plan, folds) if folds.rows and len(counted) >= _FEWEST_ROWS else None


def _enter_precise(contest: Contest, features: Features, plan: Plan) -> bool:
    """Returns whether it leaves little for members with exact steps to gain."""
    folds, problem, best = contest.folds, plan.problem, contest.least_losses()
    span = slice(features.n_idle * (features.n_plain > MOST_FEATURES), features.n_plain)
    is_tried = (best > 1e-11) & (best < _FAIRLY_CLEAN)
    if (
        type(problem.loss) is not Squared
        or not problem.may_widen
        or plan is not contest.plan
        or contest.is_ended
        # Leaving out one row says nothing where rows are related.
        or not (folds.is_given or (plan.groups is None and folds.evidence == folds.n_observations))
        or span.stop - span.start > MOST_FEATURES
        or not 0 < np.count_nonzero(is_tried) <= MOST_OUTPUTS
    ):
        return False
    plan = plan._replace(problem=features.applied(problem, (), span))
    training = folds.never_held_out if folds.is_given else plan.samples.counted_rows()
    found = fit_precisely(
        plan, training, contest.rows, np.where(is_tried, best, np.nan), contest.rng
    )
    if found is not None:
        contest.add(Candidate(found, span.start, _SMOOTH, found.outputs))
    return bool((contest.least_losses() < np.minimum(best / 30, 1e-5)).all())


def _enter_networks(contest: Contest, features: Features, plan: Plan) -> None:
    """Deep members on the staircases, and members of one layer where exact steps may win."""
    shape, n_rows = plan.problem.architecture, len(plan.samples.counted_rows())

    def kind(widths: tuple[int, ...], first: int, end: int) -> Plan:
        # Beyond a few inputs for each row, the data cannot tell a wide layer from a narrow one.
        narrowed = (max(2, min(widths[0], _MOST_FIRST_WEIGHTS // (end - first))), *widths[1:])
        return plan._replace(problem=features.applied(plan.problem, narrowed, slice(first, end)))

    first, end = (
        features.n_idle * (30 * features.n_plain > contest.folds.n_observations),
        len(features.encoder),
    )
    if n_rows >= _FEWEST_FOR_BATCHES and end - first <= 3 * n_rows:
        deep = kind(deep_widths(shape.n_outputs), first, end)
        contest.enter(deep, batch_schedule(deep), first, _STEPPED)
    if _enter_precise(contest, features, plan):
        return
    smooth = kind(shape.widths, features.n_idle, features.n_plain)
    is_worthwhile = n_rows <= _EXACT_ROWS * max(1, (shape.n_outputs - 1) * plan.samples.has_classes)
    best = min(min(candidate.walk.losses) for candidate in contest.candidates)
    if not (is_worthwhile or plan.samples.has_classes or contest.is_ended) and best < _CLEAN:
        # One member on a few rows shows whether the function is smooth as well as clean.
        probe = contest.walk(smooth._replace(n_members=1), exact_schedule(smooth, 1000))
        is_worthwhile = min(probe.losses) < 2 * best
    if is_worthwhile:
        contest.enter(smooth, exact_schedule(smooth), features.n_idle, _SMOOTH)


def _enter_all_kinds(contest: Contest, features: Features) -> None:
    plan = contest.plan
    problem = features.applied(plan.problem, (), slice(features.n_plain))
    linear = plan._replace(problem=problem, solver=LevenbergMarquardt("cg"))
    contest.enter(linear, linear_schedule(linear), 0, _LINEAR)
    if len(plan.samples.X) <= _FEW_ROWS and len(features.encoder) > features.n_plain:
        # Few rows can show the shape of each column's effect, but hardly their interplay.
        problem = features.applied(plan.problem, (), slice(features.n_idle, None))
        additive = linear._replace(problem=problem)
        contest.enter(additive, linear_schedule(additive), features.n_idle, _STEPPED)
    _enter_networks(contest, features, plan)
    # A member has one penalty, which suits its noisiest output. Far cleaner ones get their own.
    is_cleaner = np.ones(len(contest.constant), bool)
    while not plan.samples.has_classes and np.count_nonzero(is_cleaner) > 1:
        noise = np.median((contest.blended_outputs() - contest.targets) ** 2, axis=0)
        is_cleaner &= (noise < noise[is_cleaner].max() / 16) & plan.problem.outputs.varies
        if is_cleaner.any():
            constant = plan.problem.loss.constant()
            targets = np.where(is_cleaner, plan.samples.targets, constant)
            _enter_networks(
                contest, features, plan._replace(samples=plan.samples._replace(targets=targets))
            )


def _without_gross_errors(plan: Plan, contest: Contest, network: Network) -> Plan | None:
    """Under Huber's loss. A flexible network bends to a lone error, however little it pulls."""
    loss, (X, targets, weights) = plan.problem.loss, plan.samples
    if not isinstance(loss, Huber) or contest.is_ended:
        return None
    predicted = network(X, n_jobs=plan.n_jobs)
    offset, scale, _ = plan.problem.outputs
    predicted[contest.rows] = contest.blended_outputs() * scale + offset
    is_gross = loss.gross_errors(predicted - targets, weights) & (weights > 0)[:, None]
    if contest.folds.is_given:
        is_gross[contest.folds.rows[0]] = False
    return (
        plan._replace(samples=plan.samples.without(is_gross, predicted)) if is_gross.any() else None
    )


def _parts(folds: Folds, n_rows: int, rng: np.random.Generator) -> NDArray:
    """For each row, a number that no row shares with those that it must not see."""
    parts = len(folds.rows) + rng.integers(8 if folds.is_given else 1, size=n_rows)
    for fold, rows in enumerate(folds.rows):
        parts[rows] = fold
    return parts


def fit_automatically(
    plan: Plan,
    folds: Folds,
    rng: np.random.Generator,
    reporter: Reporter,
    is_screened: bool = False,
) -> Trained:
    features, encoder, encoded = None, plan.problem.encoders and plan.problem.encoders[1], plan
    if plan.survey is not None:
        parts = _parts(folds, len(plan.samples.X), rng)
        features = choose_features(
            plan.survey, plan.samples, parts, plan.is_open and folds.n_observations
        )
        problem = features.applied(
            plan.problem, plan.problem.architecture.widths, slice(features.n_plain)
        )
        encoded, encoder = (
            plan._replace(samples=features.samples, problem=problem),
            features.encoder,
        )
    with Workers(plan.n_members, plan.n_threads, plan.n_jobs) as workers:
        contest = Contest(encoded, folds, rng, workers, reporter)
        if plan.is_open and features:
            _enter_all_kinds(contest, features)
        else:
            contest.enter(encoded, exact_schedule(encoded))
        members, leader = contest.finish()
    network = encoded.problem._replace(dtype=contest.dtype).network_with(members, encoder)
    if not is_screened and (screened := _without_gross_errors(plan, contest, network)):
        kept = screened.samples.weights > 0
        left = [rows[kept[rows]] for rows in folds.rows if kept[rows].any()]
        folds = folds._replace(
            rows=left, never_held_out=folds.never_held_out[kept[folds.never_held_out]]
        )
        return fit_automatically(screened, folds, rng, reporter, is_screened=True)
    scored = contest.rows, contest.expected
    return Trained(network, leader.history, leader.stop_reason, leader.alpha, scored, plan.samples)
