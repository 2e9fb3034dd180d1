"""Folds the features of an input, and the first layers' weights on them, into one table.

An input's share of every first sum is a broken line in that input, or a value for each category.
Reading it from two rows of a table is far less work than a product with dozens of features.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .architecture import Member
from .encoder import Encoder

_FEWEST_FEATURES, _MOST_POINTS, _MOST_VALUES = 4, 2048, 2_000_000


class Lookup(NamedTuple):
    #: For each tabled input: its number, its rows in the table, and whether it holds categories.
    inputs: NDArray[np.intp]
    #: The value that each row stands for. An input's last row is for a gap.
    points: NDArray[np.float64]
    #: (rows, the first units of every member).
    table: NDArray[np.float64]


def _points(encoder: Encoder, column: int, owners: NDArray) -> NDArray | None:
    """None if the input's features mix ramps with entries."""
    n_entries = encoder.n_entries[encoder.columns == column].max()
    knots = np.unique(encoder.ramps[owners == column, :2])
    if n_entries and not len(knots):
        return np.r_[: n_entries + 1, np.nan]
    return np.r_[knots, np.nan] if len(knots) > 1 and not n_entries else None


def tabulate(
    encoder: Encoder, members: list[Member]
) -> tuple[list[Member], Encoder, Lookup | None]:
    """The members and the encoder without the tabled features, and the table."""
    owners, counts = encoder.columns.repeat(encoder.n_ramps), np.bincount(encoder.columns)
    firsts = [member.architecture.weights(member.parameters)[0] for member in members]
    room, chosen = _MOST_VALUES // max(sum(map(len, firsts)), len(encoder)), {}
    for column in np.flatnonzero(counts >= _FEWEST_FEATURES).tolist():
        points = _points(encoder, column, owners)
        if points is not None and len(points) <= min(room, _MOST_POINTS):
            chosen[column], room = points, room - len(points)
    if not chosen:
        return members, encoder, None
    is_tabled = np.isin(encoder.columns, [*chosen])
    # A member must keep an input.
    is_tabled[[member.first_input for member in members]] = False
    places, rest, weights = np.r_[0, np.cumsum(~is_tabled)], [], []
    for (shape, parameters, first), own in zip(members, firsts, strict=True):
        end, start = first + shape.n_inputs, shape.places[0].start
        weights.append(np.pad(own[:, :-1], [(0, 0), (first, len(encoder) - end)]))
        kept = own[:, np.r_[~is_tabled[first:end], True]]
        values = np.concatenate([parameters[:start], kept, shape.jumps(parameters)], axis=None)
        rest.append(Member(shape._replace(n_inputs=kept.shape[1] - 1), values, int(places[first])))
    grid = np.zeros((max(map(len, chosen.values())), len(encoder.has_gaps)))
    for column, points in chosen.items():
        grid[: len(points), column] = points
    features, joined, blocks = encoder.features(grid), np.concatenate(weights), []
    for column, points in chosen.items():
        own = is_tabled & (encoder.columns == column)
        blocks.append(np.einsum("kf,jf->kj", features[: len(points), own], joined[:, own]))
    inputs = [(a, len(chosen[a]), a not in owners) for a in chosen]
    lookup = Lookup(
        np.array(inputs, np.intp), np.concatenate([*chosen.values()]), np.vstack(blocks)
    )
    return rest, encoder.take(np.flatnonzero(~is_tabled)), lookup
