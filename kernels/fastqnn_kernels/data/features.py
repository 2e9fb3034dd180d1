"""Chooses the features that stand in for a table's columns. docs/method.md has the rules."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, ndtr, ndtri

from ..dispatch import kernels_for
from ..model.encoder import Encoder, Feature, as_encoder
from .samples import Samples, Scaling

_SAMPLED_ROWS = 10_000
_WILD_GAP = 10.0
_MOST_ONE_HOT, _MOST_WITHOUT_MEANS, _MOST_MEANS = 32, 12, 8
_CURVE_LEVELS = ndtr(np.linspace(-3, 3, 19))
_TREES, _TREE_DEPTH, _TREE_RATE = 40, 4, 0.6
# The most thresholds that become knots, and the most that also get a step of one bin's width.
_MOST_THRESHOLDS, _MOST_STEPS = 110, 8
_QUANTILE_RAMPS = 6


def _at(ordered: NDArray, shares: float | NDArray, n_known: NDArray) -> NDArray:
    return np.take_along_axis(ordered, (shares * (n_known[:, None] - 1)).round().astype(int), 1)


def ordinary_range(ordered: NDArray) -> tuple[NDArray, NDArray]:
    """For sorted (columns, rows), with NaN last: the range left once wild values are set apart.

    Values are wild beyond a gap ten times as wide as all before it, from the far quartile. A long
    tail has no such gap, and a column that is mostly one value has no scale to judge by.
    """
    n_known = np.maximum(1, np.count_nonzero(ordered == ordered, axis=1))
    first, lower, upper, last = (_at(ordered, share, n_known) for share in (0, 0.25, 0.75, 1))
    before, after = ordered[:, :-1] / 64, ordered[:, 1:] / 64
    gaps = (after - before) * (lower < upper) / _WILD_GAP
    above = (ordered[:, :-1] >= upper) & (gaps > before - lower / 64)
    below = (ordered[:, 1:] <= lower) & (gaps > upper / 64 - after)
    low = np.max(ordered[:, 1:], axis=1, where=below, initial=-np.inf)
    high = np.min(ordered[:, :-1], axis=1, where=above, initial=np.inf)
    return np.maximum(low, first[:, 0]), np.minimum(high, last[:, 0])


def _through(column: int, knots: NDArray, heights: NDArray, values: NDArray) -> Feature:
    """The broken line through these points, centred on `values`."""
    ramps = np.column_stack([knots[:-1], knots[1:], np.diff(heights) / np.diff(knots)])
    return Feature(
        column, np.interp(0, knots, heights) - np.interp(values, knots, heights).mean(), ramps
    )


def _distinct(knots: NDArray) -> NDArray:
    """As float32 tells them apart, with room for a finite slope."""
    knots = np.unique(np.clip(knots, -1e15, 1e15).astype(np.float32)).astype(np.float64)
    return knots[np.r_[True, np.diff(knots) > 1e-20]]


class Thresholds(NamedTuple):
    #: (columns, bins): the bins' edges, and the gain of a step at each.
    edges: NDArray
    gains: NDArray
    #: For each column, whether the targets still vary along it after those steps.
    is_uneven: NDArray


class Survey:
    """What a sample of the rows shows about each column."""

    def __init__(self, samples: Samples, n_categories: NDArray, rng: np.random.Generator) -> None:
        X, counted = samples.X, samples.counted_rows()
        self.n_rows, self.n_categories, self.has_gaps = len(X), n_categories, np.isnan(X.min(0))
        self.has_gaps |= n_categories > 0
        self.rows = np.sort(rng.choice(counted, min(len(counted), _SAMPLED_ROWS), replace=False))
        values = np.array(X[self.rows].T, np.float64, order="C")
        ordered = np.sort(values, axis=1)
        self.n_known = np.count_nonzero(ordered == ordered, axis=1)
        if len(self.rows) < len(counted):
            # A lone wild value may have escaped the sample.
            counts = samples.weights[:, None] > 0
            lasts = np.arange(len(ordered)), np.maximum(self.n_known, 1) - 1
            ordered[:, 0] = np.fmin.reduce(X, where=counts, initial=np.nan)
            ordered[lasts] = np.fmax.reduce(X, where=counts, initial=np.nan)
            self.n_known = np.count_nonzero(ordered == ordered, axis=1)
        low, high = (np.nan_to_num(end) for end in ordinary_range(ordered))
        is_number = n_categories == 0
        self.n_wild = (
            np.count_nonzero((ordered < low[:, None]) | (ordered > high[:, None]), axis=1)
            * is_number
        )
        #: For each column with wild values, one of them.
        self.wild = {
            int(a): ordered[a, 0 if ordered[a, 0] < low[a] else self.n_known[a] - 1]
            for a in np.flatnonzero(self.n_wild)
        }
        median = np.nan_to_num(_at(ordered, 0.5, np.maximum(self.n_known, 1)))
        tamed = np.clip(np.where(ordered == ordered, ordered, median), low[:, None], high[:, None])
        mean, scale, varies = Scaling.measure(tamed.T, np.ones(len(self.rows)), "standard")
        n_distinct = 1 + np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1)
        # Standardising a rare flag would magnify it.
        scale = np.where(varies & (n_distinct == 2), high / 2 - low / 2, scale)
        standard = (tamed - mean[:, None]) / scale[:, None]
        cubes = (standard**2 * standard).mean(axis=1)
        self.is_skewed = is_number & (n_distinct > 8) & ((np.abs(cubes) > 2) | (self.n_wild > 4))
        offset = np.where(is_number, np.where(self.is_skewed, median[:, 0], mean), 0)
        self.scaling = Scaling(offset, np.where(is_number, scale, 1), varies)
        self.n_distinct, self.is_number = n_distinct, is_number & varies

        def scaled(raw: NDArray) -> NDArray:
            with np.errstate(over="ignore"):
                return np.clip((raw - offset[:, None]) / self.scaling.scale[:, None], -1e15, 1e15)

        self.values, self.ordered = scaled(values), scaled(ordered)
        # Trends go on for ten ranges. They stop at once on the side of a wild value, and in a
        # column whose spread is no more than rounding.
        ends = scaled(np.c_[low, high])
        is_spread = high / 2 - low / 2 > 1e-6 * np.abs(mean) * (n_distinct < 10)
        # Few rows cannot vouch for the certainty that a long trend of log-odds would claim.
        n_ranges = min(10, len(counted) / 100) if samples.has_classes else 10
        reach = n_ranges * np.ptp(ends, axis=1) * is_spread
        last = _at(ordered, 1, np.maximum(self.n_known, 1))[:, 0]
        self.limits = ends + reach[:, None] * np.c_[-1.0 * (ordered[:, 0] >= low), last <= high]
        self.centres = scaled(mean[:, None])[:, 0]

    def known(self, column: int) -> NDArray:
        return self.ordered[column, : self.n_known[column]]

    def _curve(self, column: int) -> Feature:
        """To about a normal distribution, whatever the column's own."""
        values = self.known(column)
        knots = _distinct(values[(_CURVE_LEVELS * (len(values) - 1)).round().astype(int)])
        rounded = values.astype(np.float32)
        ranks = (rounded.searchsorted(knots) + rounded.searchsorted(knots, "right")) / 2
        heights = ndtri((ranks + 0.5) / (len(values) + 1))
        return _through(
            column, knots, heights / max(np.interp(values, knots, heights).std(), 0.5), values
        )

    def _one_hot(self, column: int) -> list[Feature]:
        codes, count = self.known(column).astype(np.intp), self.n_categories[column]
        shares = np.bincount(codes, minlength=count) / max(len(codes), 1)
        shown = np.flatnonzero(
            (shares * len(codes) > 2.5 * (count > _MOST_WITHOUT_MEANS)) & (shares < 1)
        )[: 1 if count == 2 else _MOST_ONE_HOT]
        size = 2.0 if count == 2 else 1.0
        return [
            Feature(column, -size * shares[c], entries=size * np.eye(1, c + 1, c)[0]) for c in shown
        ]

    def plain_features(self) -> Encoder:
        """Scaled numbers, curves for the skewed ones, flags for gaps, and one-hot categories."""
        numbers = np.flatnonzero(self.is_number)
        # The one feature of a table without any information is a constant.
        features = [] if len(numbers) else [Feature(0)]
        features += map(self._curve, np.flatnonzero(self.is_skewed & self.is_number).tolist())
        for a in np.flatnonzero(self.n_categories).tolist():
            features += self._one_hot(a)
        is_patchy = (self.n_categories == 0) & (self.n_known > 0) & (self.n_known < len(self.rows))
        for a in np.flatnonzero(is_patchy).tolist():
            share = 1 - self.n_known[a] / len(self.rows)
            features.append(Feature(a, -2 * share, fill=2 - 2 * share))
        parts = [as_encoder(features, self.has_gaps)] if features else []
        if len(numbers):
            limits, none = self.limits[numbers], np.zeros(len(numbers), np.intp)
            bases, ramps = np.clip(0, *limits.T) - self.centres[numbers], np.c_[limits, none + 1]
            parts.insert(
                0,
                Encoder(
                    numbers,
                    np.zeros(len(numbers)),
                    bases,
                    none + 1,
                    ramps,
                    none,
                    np.empty(0),
                    self.has_gaps,
                ),
            )
        return Encoder.join(parts)

    def category_means(
        self, samples: Samples, signals: NDArray, parts: NDArray
    ) -> tuple[list[Feature], list[NDArray]]:
        """For columns of many categories: each one's mean signal, shrunk as far as noise explains.

        A row must not be shown its own target, so each feature comes with values for the training
        rows, which are worked out from the other `parts`.
        """
        features, trained_on, (X, _, weights) = [], [], samples
        for a in np.flatnonzero(self.n_categories > _MOST_WITHOUT_MEANS).tolist():
            count, n_parts = self.n_categories[a] + 1, parts.max() + 1
            codes = np.nan_to_num(X[:, a], nan=count - 1).astype(np.intp)
            cells = parts * count + codes
            sizes = np.bincount(cells, weights, n_parts * count).reshape(n_parts, count)
            size = sizes.sum(axis=0)
            for signal in signals.T[:_MOST_MEANS]:
                sums = np.bincount(cells, weights * signal, sizes.size).reshape(sizes.shape)
                between = (
                    sums.sum(axis=0) ** 2 / np.maximum(size, 1e-300)
                ).sum() - np.count_nonzero(size)
                prior = np.clip(size.sum() / max(between, 1e-9) - 1, 1, 100)
                table = sums.sum(axis=0) / (size + prior)
                others = (sums.sum(axis=0) - sums) / (size - sizes + prior)
                features.append(Feature(a, entries=2 * table[:-1]))
                trained_on.append(2 * others.ravel()[cells])
        return features, trained_on

    def thresholds(self, signals: NDArray, weights: NDArray, inflation: float) -> Thresholds:
        """Categories go by their means. `inflation` is the rows for each observation."""
        values, ordered = self.values.copy(), self.ordered.copy()
        signals, weights = signals[self.rows], weights[self.rows]
        is_ranked = (self.n_categories > 2) & (self.n_categories <= len(weights) / 30)
        for a in np.flatnonzero(is_ranked).tolist():
            codes = np.nan_to_num(values[a]).astype(np.intp)
            values[a] = (np.bincount(codes, signals[:, 0]) / (np.bincount(codes) + 5))[codes]
            ordered[a] = np.sort(values[a])
        n_known = np.maximum(np.count_nonzero(ordered == ordered, axis=1), 1)
        edges = np.nan_to_num(_at(ordered, np.arange(1, 255) / 255, n_known))
        has_ties = self.is_number & (self.n_distinct > 8) & (self.n_distinct < n_known / 2)
        for a in np.flatnonzero(has_ties).tolist():
            # Quantiles alone would spend most of the bins on a few common values.
            distinct = np.unique(self.known(a))
            spread = distinct[np.linspace(0, len(distinct) - 1, 254).round().astype(int)]
            both = np.union1d(edges[a], spread)
            edges[a] = both[np.linspace(0, len(both) - 1, 254).round().astype(int)]
        kernels, n_tried = kernels_for(np.float64), np.minimum(self.n_distinct, 30).sum()
        evidence = inflation * (1.5 * np.log(n_tried) + 4)
        search = kernels.ThresholdSearch(
            kernels.bin_rows(values, edges), weights, evidence, _TREE_RATE
        )
        residuals = np.array(signals.T[:_TREES], np.float64, order="C")
        waiting = list(residuals)
        for _ in range(_TREES):
            if waiting and search.add_tree(signal := waiting.pop(0), _TREE_DEPTH):
                waiting.append(signal)
        # No single split shows a quick wave, but the means of many bins do.
        n_bins = int(np.clip(len(weights) // 12, 2, 64))
        squares, freedom = np.max([search.unevenness(r, n_bins) for r in residuals[:4]], axis=0)
        is_uneven = squares > inflation * chdtri(freedom, 1e-6 / len(freedom))
        return Thresholds(edges, np.asarray(search.gains)[:, : edges.shape[1]], is_uneven)

    def staircases(self, found: Thresholds, columns: NDArray) -> list[Feature]:
        """Ramps that rise between a column's quantiles and thresholds, and steps at the best."""
        edges, gains = found.edges, found.gains * (self.is_number & (self.n_distinct > 2))[:, None]
        ranked = np.argsort(-gains, axis=None)[: min(np.count_nonzero(gains), _MOST_THRESHOLDS)]
        best, places = np.unravel_index(ranked, gains.shape)
        columns = np.union1d(
            best, columns[self.is_number[columns] & (self.n_distinct[columns] > 2)]
        )
        features = []
        for a in columns:
            values = self.known(a)
            own = edges[a, places[best == a]]
            # Many thresholds on one column are the outline of a finer shape.
            n_quantiles = 2 * len(own) if len(own) > 24 else _QUANTILE_RAMPS
            if a in np.flatnonzero(found.is_uneven)[:3]:
                n_quantiles = max(n_quantiles, min(len(values) // 5, 2 * _MOST_THRESHOLDS))
            quantiles = values[np.linspace(0, len(values) - 1, n_quantiles + 1).round().astype(int)]
            sharp = edges[a, places[:_MOST_STEPS][best[:_MOST_STEPS] == a]]
            beyond = values[np.minimum(values.searchsorted(sharp, "right"), len(values) - 1)]
            knots = _distinct(np.r_[quantiles, own, beyond])
            for n in range(len(knots) - 1):
                features.append(_through(a, knots[n : n + 2], np.arange(2.0), values[::8]))
        return features

    def wild_targets(self, samples: Samples) -> NDArray[np.bool_]:
        """(K, M): a few targets far apart from all others, for no reason in the inputs."""
        _, targets, weights = samples
        low, high = ordinary_range(np.sort(targets[weights > 0].T.astype(np.float64), axis=1))
        is_wild = ((targets < low) | (targets > high)) & (weights > 0)[:, None]
        for flags in is_wild.T:
            sampled = np.average(flags[self.rows], weights=weights[self.rows])
            whole = weights[self.rows].sum() * sampled * (1 - sampled)
            if flags.sum() > max(1, 0.1 * np.count_nonzero(weights)) or (
                whole and self.thresholds(flags[:, None], weights, 1).gains.sum() > whole / 2
            ):
                flags[:] = False
        return is_wild
