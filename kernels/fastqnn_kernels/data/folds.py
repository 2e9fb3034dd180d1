"""Stratified folds that keep each group, and each set of identical rows, on one side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dispatch import kernels_for
from .samples import Samples, Scaling


def _fingerprints(X: NDArray, inputs: Scaling) -> NDArray:
    """A number for each row that, but for rare accidents, only its exact copies share."""
    direction = np.sin(np.arange(1.0, X.shape[1] + 1) ** 2) / inputs.scale
    return kernels_for(np.float64).fingerprints(X, inputs.offset, direction)


def group_copies(X: NDArray, inputs: Scaling, rows: NDArray) -> NDArray[np.intp]:
    """A group number for each of `rows`, shared by exact copies."""
    distinct, group_of = np.unique(_fingerprints(X, inputs)[rows], return_inverse=True)
    # With few distinct rows, new data will repeat them too: copies are then no leak.
    return group_of if 10 * len(distinct) >= len(rows) else np.arange(len(rows))


def _strata(samples: Samples, rows: NDArray, group_of: NDArray) -> tuple[NDArray, NDArray]:
    """For each group: what to balance the folds on, and whether it may be held out."""
    n_groups = group_of.max() + 1
    targets = samples.targets[rows]
    if not samples.has_classes:
        means = np.bincount(group_of, targets[:, 0]) / np.bincount(group_of)
        return means, np.ones(n_groups, bool)
    n_classes = targets.max() + 1
    groups, classes = np.divmod(np.unique(group_of * n_classes + targets), n_classes)
    groups_with_class = np.bincount(classes)
    rarest = np.full(n_groups, np.iinfo(np.intp).max)
    np.minimum.at(rarest, groups, groups_with_class[classes] * n_classes + classes)
    # A member that never saw a class would vote against it everywhere.
    return rarest, rarest // n_classes > 1


class Folds(NamedTuple):
    rows: list[NDArray]
    never_held_out: NDArray
    #: How many independent observations the rows amount to.
    n_groups: int


def assign_folds(
    samples: Samples,
    inputs: Scaling,
    groups: NDArray | None,
    n_folds: int,
    rng: np.random.Generator,
) -> Folds:
    """Up to `n_folds` folds."""
    rows = samples.counted_rows()
    if groups is None:
        group_of = group_copies(samples.X, inputs, rows)
    else:
        group_of = np.unique(groups[rows], return_inverse=True)[1]
    strata, may_hold_out = _strata(samples, rows, group_of)
    shuffled = rng.permutation(np.flatnonzero(may_hold_out))
    fold_of_group = np.full(len(strata), -1)
    n_folds = min(n_folds, len(shuffled)) if len(shuffled) > 1 else 0
    if n_folds:
        dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
        fold_of_group[dealt] = np.arange(len(dealt)) % n_folds
    fold_of = fold_of_group[group_of]
    return Folds([rows[fold_of == fold] for fold in range(n_folds)], rows[fold_of < 0], len(strata))


def thin(samples: Samples, rows: NDArray, share: float, rng: np.random.Generator) -> NDArray:
    """About `share` of the rows, at random, with at least one of each class."""
    chosen = rng.random(len(rows)) < share
    if samples.has_classes:
        chosen[np.unique(samples.targets[rows], return_index=True)[1]] = True
    return rows[chosen] if chosen.any() else rows
