"""Held-out rows that are to the training rows as future rows will be."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dispatch import kernels_for
from .samples import Samples, Scaling

_MOST_SETTINGS = 12


def _fingerprints(X: NDArray, inputs: Scaling) -> NDArray:
    """A number for each row that, but for rare accidents, only its exact copies share."""
    direction = np.sin(np.arange(1.0, X.shape[1] + 1) ** 2) / inputs.scale
    return kernels_for(np.float64).fingerprints(X, inputs.offset, direction)


def _count_settings(X: NDArray, rows: NDArray) -> NDArray:
    """Each column's distinct values, among up to 2000 of the rows."""
    ordered = np.sort(X[rows[:: 1 + len(rows) // 2000]], axis=0)
    return 1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0)


def group_copies(samples: Samples, inputs: Scaling, rows: NDArray) -> NDArray[np.intp]:
    """A group number for each of `rows`, shared by those that only repeat one observation.

    Equal inputs with unlike targets are replicates, which measure the noise. And where the inputs
    cover a grid of settings, future rows will repeat them too.
    """
    _, firsts, group_of = np.unique(_fingerprints(samples.X, inputs)[rows], True, True)
    apart = np.arange(len(rows))
    if len(firsts) == len(rows):
        return apart
    settings = _count_settings(samples.X, rows[firsts])
    if settings.max() <= _MOST_SETTINGS and np.log(settings).sum() <= np.log(2 * len(firsts)):
        return apart
    targets = samples.targets[rows].reshape(len(rows), -1)
    is_replicated = np.bincount(group_of, (targets != targets[firsts[group_of]]).any(axis=1)) > 0
    if is_replicated.any():
        # Rows that are equal in their targets too are still copies, unless the targets are classes.
        kinds = apart if samples.has_classes else np.unique(targets[:, 0], return_inverse=True)[1]
        keys = group_of * len(rows) + kinds * is_replicated[group_of]
        group_of = np.unique(keys, return_inverse=True)[1]
    return group_of


def is_truth_table(samples: Samples) -> bool:
    """Classes for every combination of two-valued inputs, each given once."""
    (n_rows, n_columns), rows = samples.X.shape, np.arange(len(samples.X))
    return (
        samples.has_classes
        and n_rows == 2**n_columns <= 1024
        and (_count_settings(samples.X, rows) == 2).all()
        and len(np.unique(samples.X, axis=0)) == n_rows
    )


def _stretch_length(samples: Samples, inputs: Scaling, rows: NDArray) -> float:
    """The rows that it takes the inputs to forget their values, where rows come in order of time.

    Neighbours are then near copies. A sorted column, or one of few settings, shows no such drift.
    """
    some = rows[: max(100, 200_000 // samples.X.shape[1])]
    with np.errstate(all="ignore"):
        values = np.clip((samples.X[some] - inputs.offset) / inputs.scale, -1e6, 1e6)
        steps = np.diff(values, axis=0)
        forgetting = np.nanmean(np.r_[steps**2, np.zeros((1, steps.shape[1]))], axis=0) / 2
        forgetting /= np.var(np.nan_to_num(values), axis=0)
    turns = np.minimum(np.count_nonzero(steps > 0, axis=0), np.count_nonzero(steps < 0, axis=0))
    wandering = forgetting[turns > 0.1 * len(some)]
    if len(some) < 50 or np.count_nonzero(wandering < 0.2) < max(1, len(wandering) / 2):
        return 1
    return 1 / max(float(np.sort(wandering)[(len(wandering) - 1) // 2]), 1e-9)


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
    n_observations: float
    #: What they are worth as evidence for a fit. Related rows that are no copies count for more.
    evidence: float
    #: The held-out rows are the user's, so no fit may train on them.
    is_given: bool = False

    def without(self, fold: int) -> NDArray:
        return np.concatenate([*self.rows[:fold], *self.rows[fold + 1 :], self.never_held_out])


def _stretches(samples: Samples, rows: NDArray, length: float) -> NDArray[np.intp]:
    """Runs of neighbouring rows. With classes, a run ends where a class that fills it does."""
    stretches = (np.arange(len(rows)) / length).astype(np.intp)
    if samples.has_classes:
        targets = samples.targets[rows]
        if np.count_nonzero(np.diff(targets)) < 2 * (targets.max() + 1):
            order = np.argsort(targets, kind="stable")
            counts = np.bincount(targets)
            places = np.arange(len(rows)) - (counts.cumsum() - counts)[targets[order]]
            stretches[order] = places * 8 // counts[targets[order]] + 8 * targets[order]
    return np.unique(stretches, return_inverse=True)[1]


def assign_folds(
    samples: Samples,
    inputs: Scaling,
    groups: NDArray | None,
    n_folds: int,
    rng: np.random.Generator,
) -> Folds:
    """Up to `n_folds` stratified folds, which keep each group on one side."""
    rows, memory = samples.counted_rows(), 1.0
    if groups is not None:
        group_of = np.unique(groups[rows], return_inverse=True)[1]
    else:
        group_of = group_copies(samples, inputs, rows)
        if (
            2 * group_of.max() > len(rows)
            and (memory := _stretch_length(samples, inputs, rows)) > 1
        ):
            group_of = _stretches(samples, rows, min(10 * memory, len(rows) / n_folds))
    strata, may_hold_out = _strata(samples, rows, group_of)
    shuffled = rng.permutation(np.flatnonzero(may_hold_out))
    fold_of_group = np.full(len(strata), -1)
    n_folds = min(n_folds, len(shuffled)) if len(shuffled) > 1 else 0
    if n_folds:
        dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
        fold_of_group[dealt] = np.arange(len(dealt)) % n_folds
    fold_of = fold_of_group[group_of]
    n_observations = max(len(strata), len(rows) / memory if memory > 1 else 0)
    folds = [rows[fold_of == fold] for fold in range(n_folds)]
    are_copies = groups is None and memory == 1
    evidence = n_observations if are_copies else np.sqrt(n_observations * len(rows))
    return Folds(folds, rows[fold_of < 0], n_observations, evidence)


def thin(samples: Samples, rows: NDArray, share: float, rng: np.random.Generator) -> NDArray:
    """About `share` of the rows, at random, with at least one of each class."""
    chosen = rng.random(len(rows)) < share
    if samples.has_classes:
        chosen[np.unique(samples.targets[rows], return_index=True)[1]] = True
    return rows[chosen] if chosen.any() else rows
