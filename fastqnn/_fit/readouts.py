"""Linear readouts of curves' cells and sliding features, blended with a network of their terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.blend import blend_outputs, sharpness
from fastqnn_kernels.data.folds import Folds
from fastqnn_kernels.data.losses import Huber
from fastqnn_kernels.data.ridge import Ridge, fit_ridge
from fastqnn_kernels.data.samples import Scaling
from fastqnn_kernels.model.architecture import Member
from fastqnn_kernels.model.encoder import Encoder
from fastqnn_kernels.signals.sliding import FILTERS, N_POOLS

from .._model.curves import Basis
from .automatic import fit_automatically, hold_out
from .contest import LEAST_WEIGHT, scaled_targets
from .plan import Plan, Trained
from .reporting import Reporter
from .train import train

# Of a sliding filter's share of time, its excess and its place; and of all the cells beside them.
_POOL_WEIGHTS, _CELL_WEIGHT = np.array([1, 0.5, 0.3]), 0.25
# Filters have little to slide along in shorter curves.
_SHORT = 24


class Readout(NamedTuple):
    #: Over the cells, and then any sliding features.
    ridge: Ridge
    #: Linear outputs, in scaled units, on rows that it has not learned from; NaN elsewhere.
    outputs: NDArray


def _factors(front_end: Basis, inputs: Scaling) -> list[NDArray]:
    """What each readout multiplies its inputs by. The first is the likeliest to suit."""
    variances = (inputs.scale * inputs.varies) ** 2
    of_cells = variances[: front_end.n_cells].reshape(front_end.n_channels, -1)
    totals = of_cells.sum(axis=1) * len(of_cells)
    cells = np.divide(1, np.sqrt(totals), out=0 * totals, where=totals > 0).repeat(
        of_cells.shape[1]
    )
    own = variances[front_end.n_cells :].reshape(-1, N_POOLS, FILTERS)
    sliding = (_POOL_WEIGHTS[:, None] / (np.sqrt(own) + 1e-4)).ravel() * (own.ravel() > 0)
    sliding /= np.sqrt(sliding**2 @ own.ravel()) + 1e-300
    return [np.r_[_CELL_WEIGHT * cells, sliding], cells]


def _readouts(
    plan: Plan, folds: Folds, front_end: Basis, X: NDArray, inputs: Scaling
) -> list[Readout]:
    problem, weights = plan.problem, plan.samples.weights
    rows = folds.never_held_out if folds.is_given else plan.samples.counted_rows()
    targets = scaled_targets(problem, plan.samples.targets, weights)[0]
    if isinstance(problem.loss, Huber) or problem.loss.output_activation == "exp":
        # Least squares would follow gross errors, and the logarithms of zeros.
        targets = np.clip(targets, -3, 3)
    own_folds = (
        [np.arange(len(rows))[::5]]
        if folds.is_given
        else [np.flatnonzero(np.isin(rows, fold)) for fold in folds.rows]
    )
    is_independent, found = folds.is_given or folds.n_observations >= len(rows), []
    for factors in _factors(front_end, inputs):
        own = X[:, : len(factors)]
        # Cells alone may be nearly free of noise, which takes float64 to see.
        own = (
            own.astype(np.float64) if len(factors) == front_end.n_cells and own.size < 4e6 else own
        )
        ridge = fit_ridge(
            own if len(rows) == len(X) else own[rows],
            factors,
            targets[rows],
            weights[rows],
            own_folds,
            is_independent,
            problem.has_classes,
        )
        outputs = np.full(targets.shape, np.nan)
        outputs[rows] = ridge.held_out
        if folds.is_given:
            outputs[folds.rows[0]] = own[folds.rows[0]] @ ridge.weights.T + ridge.bias
        if problem.loss.link == "softmax":
            known = np.flatnonzero(~np.isnan(outputs[:, 0]))
            factor = sharpness(outputs[known], targets[known], weights[known])
            ridge, outputs = (
                ridge._replace(weights=factor * ridge.weights, bias=factor * ridge.bias),
                factor * outputs,
            )
        found.append(Readout(ridge, outputs))
    return found


def _passing(first: int, count: int, has_gaps: NDArray) -> Encoder:
    """These inputs as they stand."""
    zeros, none = np.zeros(count), np.zeros(count, np.intp)
    ramps = np.tile([-1e15, 1e15, 1], (count, 1))
    return Encoder(
        first + np.arange(count), zeros, zeros, none + 1, ramps, none, zeros[:0], has_gaps
    )


def _add_readouts(
    plan: Plan, folds: Folds, front_end: Basis, X: NDArray, trained: Trained | None
) -> tuple[Basis, Trained]:
    """`plan` and `trained` are for the narrow inputs, and `X` has the others for `plan`'s rows.

    Returns the front end without the parts that proved of no use.
    """
    problem, weights = plan.problem, plan.samples.weights
    # Their spread is all that is wanted, and some rows show that.
    some = plan.samples.counted_rows()[:: 1 + len(X) // 1000]
    spreads = X[some].std(axis=0).astype(np.float64)
    means = X[some].mean(axis=0).astype(np.float64)
    varies = spreads > 1e-6 * np.abs(means)
    inputs = Scaling(means, np.where(varies, spreads, np.maximum(np.abs(means), 1)), varies)
    readouts = _readouts(plan, folds, front_end, X, inputs)
    outputs = [readout.outputs for readout in readouts]
    if trained is not None:
        outputs.insert(0, np.full(outputs[0].shape, np.nan))
        outputs[0][trained.scored[0]] = trained.scored[1]
    rows = np.flatnonzero(~np.isnan(np.sum(outputs, axis=(0, 2))))
    targets, constant = scaled_targets(problem, plan.samples.targets, weights)
    evidence = min(folds.evidence, 1e9, len(rows))

    scored = np.array(outputs)[:, rows]

    def blend(kept: NDArray) -> NDArray:
        shares = np.zeros((len(scored), len(constant)))
        shares[kept] = blend_outputs(
            problem.goal.loss, constant, scored[kept], targets[rows], weights[rows], 1, evidence
        )
        return shares

    shares = blend(np.ones(len(scored), bool))
    if (
        0
        < np.count_nonzero(is_kept := shares.max(axis=1) > LEAST_WEIGHT)
        < np.count_nonzero(shares.any(axis=1))
    ):
        shares = blend(is_kept)
    expected = constant + np.einsum("cm,ckm->km", shares, scored - constant)
    own_share, shares = (shares[0], shares[1:]) if trained else (0 * constant, shares)
    front_end = front_end.pruned(
        has_cells=bool(shares.any()) or not trained, has_sliding=bool(shares[0].any())
    )
    n_narrow, n_wide = front_end.n_narrow, front_end.width - front_end.n_narrow
    matrix, bias = (
        np.zeros((len(constant), n_wide)),
        (1 - own_share - shares.sum(axis=0)) * constant,
    )
    for share, (ridge, _) in zip(shares, readouts, strict=True):
        if share.any():
            matrix[:, : ridge.weights.shape[1]] += share[:, None] * ridge.weights
            bias = bias + share * ridge.bias
    offset, scale = inputs.offset[:n_wide], inputs.scale[:n_wide]
    narrow = trained and trained.network
    members = (
        [m.times(own_share / len(narrow.widths)) for m in narrow._members()]
        if narrow and (own_share.any() or not n_wide)
        else []
    )
    encoder = narrow.encoder if narrow and members else None
    if n_wide:
        shape = problem.architecture._replace(n_inputs=n_wide, widths=())
        parameters = np.column_stack([matrix * scale, bias + matrix @ offset]).ravel()
        members.append(Member(shape, parameters, len(encoder) if encoder else n_narrow))
    else:
        members[0] = members[0].times(1, bias)
    if plan.survey or (n_wide and members[1:]):
        # Only with an encoder can each member take just its own inputs.
        has_gaps = np.r_[
            plan.survey.has_gaps if plan.survey else np.zeros(n_narrow, bool),
            np.zeros(n_wide, bool),
        ]
        first = (
            _passing(0, n_narrow, has_gaps)
            if encoder is None
            else replace(encoder, has_gaps=has_gaps)
        )
        encoder = Encoder.join([first, _passing(n_narrow, n_wide, has_gaps)]) if n_wide else first
    depth = max(1, *(len(member.architecture.widths) for member in members))
    members = [member.deepened(depth).times(len(members)) for member in members]
    if encoder is None:
        members = [member.on_all(n_narrow + n_wide) for member in members]
    scaling = Scaling.given(
        np.r_[problem.inputs.offset, offset], np.r_[problem.inputs.scale, scale]
    )
    network = problem._replace(
        inputs=scaling, dtype=narrow.dtype if narrow else problem.dtype
    ).network_with(members, encoder)
    if trained is None:
        ridge, loss = (
            readouts[shares.sum(axis=1).argmax()].ridge,
            np.mean((expected - targets[rows]) ** 2),
        )
        alpha = ridge.penalty * weights.sum()
        history = {"error": np.array([loss]), "alpha": np.array([alpha])}
        trained = Trained(network, history, "path_end", alpha)
    return front_end, trained._replace(
        network=network, scored=(rows, expected), samples=plan.samples
    )


def train_on_curves(
    plan: Plan, front_end: Basis, wide: list[NDArray], rng: np.random.Generator, reporter: Reporter
) -> tuple[Basis, Trained]:
    """`wide` has the wide inputs of the plan's rows, and of its validation rows if it has any."""
    if (split := hold_out(plan, rng)) is None:
        return front_end.pruned(False, False), train(plan, None, rng, reporter)
    (plan, folds), trained = split, None
    if (
        plan.is_open
        or not plan.samples.has_classes
        or front_end.typical_length < _SHORT
        or reporter.callback
    ):
        trained = fit_automatically(plan, folds, rng, reporter)
        if trained.stop_reason == "callback":
            return front_end.pruned(False, False), trained
        plan = plan._replace(samples=plan.samples._replace(weights=trained.samples.weights))
    return _add_readouts(
        plan, folds, front_end, np.concatenate(wide) if wide[1:] else wide[0], trained
    )
