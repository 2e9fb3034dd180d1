"""From a table's columns to the features that its members train on."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.features import Survey
from fastqnn_kernels.data.samples import Samples, Scaling
from fastqnn_kernels.model.encoder import Encoder, Feature, as_encoder

from .problem import Problem

_FEW_COLUMNS = 24
# In a wider table no threshold stands out from luck, and the search would dwarf the data.
_MOST_COLUMNS_PER_ROW = 250


class Features(NamedTuple):
    """In order: the plain features of idle columns, those of the others, and staircases."""

    #: For predictions, on the table's columns.
    encoder: Encoder
    #: The same features for training. Means of categories come from further columns of `samples`.
    trained_on: Encoder
    samples: Samples
    scaling: Scaling
    n_idle: int
    n_plain: int

    def extended(self, samples: Samples) -> Samples:
        """Other rows, with the further columns that `trained_on` reads."""
        means, n_columns = (
            np.flatnonzero(self.trained_on.columns != self.encoder.columns),
            samples.X.shape[1],
        )
        columns = np.zeros((len(samples.X), len(self.scaling.scale) - n_columns))
        for feature in means:
            one = self.encoder.take(np.array([feature]))
            codes = np.nan_to_num(samples.X[:, one.columns[0]], nan=-1).astype(np.intp)
            columns[:, self.trained_on.columns[feature] - n_columns] = np.r_[one.entries, 0][codes]
        return samples._replace(X=np.column_stack([samples.X, columns]))

    def applied(self, problem: Problem, widths: tuple[int, ...], span: slice) -> Problem:
        """The problem of members with these hidden layers, on this span of the features."""
        chosen = np.arange(len(self.encoder))[span]
        encoders = self.trained_on.take(chosen), self.encoder.take(chosen)
        groups = 2 * encoders[1].columns + (chosen >= self.n_plain)
        return problem.with_shape(widths, encoders)._replace(
            inputs=self.scaling, input_groups=groups
        )


def name_wild_inputs(survey: Survey, names: list[str]) -> None:
    """The features clip them."""
    if wild := [f"{names[a]!r} (such as {value:g})" for a, value in survey.wild.items()]:
        warnings.warn(
            f"Values far apart from all the others are taken as the nearest ordinary one in "
            f"{', '.join(wild[:5])}{', ...' * (len(wild) > 5)}. If they stand for missing values, "
            "make them NaN.",
            stacklevel=5,
        )


def without_wild_targets(samples: Samples, survey: Survey) -> Samples:
    if not (is_wild := survey.wild_targets(samples)).any():
        return samples
    row, output = np.argwhere(is_wild)[0]
    warnings.warn(
        f"Left out {is_wild.sum():,} target(s) far apart from all the others, which the inputs do "
        f"not explain; the first is {samples.targets[row, output]:g}, in row {row}.",
        stacklevel=5,
    )
    return samples.without(is_wild, np.median(samples.targets, axis=0))


def _signals(samples: Samples, scaled: NDArray | None) -> NDArray:
    """Standardised columns that stand for the targets: those of the commonest classes."""
    if scaled is None:
        common = np.argsort(-np.bincount(samples.targets), kind="stable")
        scaled = samples.targets[:, None] == common[: 1 if len(common) == 2 else 16]
    values = np.asarray(scaled, np.float64)
    offset, scale, _ = Scaling.measure(values, samples.weights, "standard")
    return np.clip((values - offset) / scale, -30, 30)


def choose_features(
    survey: Survey, samples: Samples, parts: NDArray, n_observations: float
) -> Features:
    """`parts` numbers each row's fold. Without `n_observations` there are no staircases.

    `samples` may have more rows than were surveyed, after those; their targets are not used.
    """
    (offset, scale, _), n_columns, plain = (
        survey.scaling,
        samples.X.shape[1],
        survey.plain_features(),
    )
    known = samples._replace(weights=samples.weights * (np.arange(len(parts)) < survey.n_rows))
    signals = _signals(known, None if samples.has_classes else samples.targets)
    means, values = survey.category_means(known, signals, parts)
    steps, is_idle = [], np.zeros(n_columns, bool)
    if n_observations and n_columns <= _MOST_COLUMNS_PER_ROW * len(parts):
        inflation = np.count_nonzero(known.weights) / n_observations
        found = survey.thresholds(signals, known.weights, max(inflation, 1))
        is_used, numbers = (
            found.gains.any(axis=1) | found.is_uneven,
            np.flatnonzero(survey.is_number),
        )
        few = min(_FEW_COLUMNS, n_observations / 10)
        if n_columns > few and 0 < np.count_nonzero(is_used) < n_columns / 3:
            is_idle = ~is_used
        if len(numbers) > few:
            ranked = np.argsort(-found.gains.sum(axis=1) - found.is_uneven, kind="stable")
            numbers = ranked[: min(_FEW_COLUMNS, np.count_nonzero(is_used))]
        steps = survey.staircases(found, numbers)
    own = [Feature(n_columns + n, 0, np.array([[-100, 100, 1.0]])) for n in range(len(means))]
    encoder, trained_on = (
        Encoder.join(
            [as_encoder([Feature(0), *rest], np.r_[survey.has_gaps, [False] * extra]), plain]
        )
        for rest, extra in ((means + steps, 0), (own + steps, len(own)))
    )
    n_added = len(means) + len(steps)
    of_plain = np.r_[1 + n_added + np.arange(len(plain)), 1 + np.arange(len(means))]
    idle = is_idle[encoder.columns[of_plain]]
    order = np.r_[of_plain[idle], of_plain[~idle], 1 + len(means) + np.arange(len(steps))]
    if means:
        samples = samples._replace(X=np.column_stack([samples.X, *values]))
    scaling = Scaling.given(np.r_[offset, np.zeros(len(own))], np.r_[scale, np.ones(len(own))])
    return Features(
        encoder.take(order),
        trained_on.take(order),
        samples,
        scaling,
        int(idle.sum()),
        len(of_plain),
    )
