"""Pictures of a trained model. Each returns a Matplotlib figure; they need the `plot` extra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from ._estimators.rejection import RejectionCurve
from ._model.network import Network
from ._support.extras import require

__all__ = [
    "bars",
    "confusion",
    "evidence",
    "history",
    "predictions",
    "rejection",
    "response",
    "staircases",
    "weight_functions",
]

_HISTORY_LABELS = {
    "error": "objective E",
    "variance": "within-class variance G",
    "max_error": "largest error",
    "validation_loss": "held-out loss",
    "alpha": "penalty",
}


def _panels(count: int) -> tuple[Any, list[Any]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure, axes = require("matplotlib.pyplot", "plot").subplots(
        rows,
        columns,
        figsize=(4.2 * columns + 0.8, 3.2 * rows),
        squeeze=False,
        layout="constrained",
    )
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def _literal(text: object) -> str:
    """Matplotlib reads text between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def _strongest_units(
    network: Network, layer: int, units: Sequence[int] | None, count: int
) -> list[int]:
    if units is not None:
        return list(units)
    return np.argsort(-np.linalg.norm(network.layers[layer + 1].weights, axis=0))[:count].tolist()


def history(model: Any) -> Any:
    """The error by iteration and, where there are any, G, the held-out loss and the penalty."""
    check_is_fitted(model)
    names = [name for name in _HISTORY_LABELS if name in model.history_]
    figure, axes = _panels(len(names))
    for name, panel in zip(names, axes, strict=True):
        values = model.history_[name]
        panel.plot(np.arange(1, len(values) + 1), values)
        scale = "log" if len(values) and values.min() > 0 else "linear"
        panel.set(xlabel="iteration", ylabel=_HISTORY_LABELS[name], yscale=scale)
    return figure


def _staircase(network: Network, jumps: NDArray, sums: NDArray) -> NDArray:
    alone = Network([[1.0]], [0], [jumps], [[1]], [0], network.slope, network.activation)
    return alone(sums[:, None])[:, 0]


def _sums(network: Network, layer: int, units: list[int], inputs: NDArray) -> NDArray:
    """The weighted inputs of some units of one layer, (K, units)."""
    weights, bias = (values[units] for values in network.layers[layer][:2])
    scaled = network.features(inputs)
    if layer == 0:
        return scaled @ weights.T + bias
    below = [*network.layers[:layer], (weights, bias)]
    return Network.from_layers(below, slope=network.slope, activation=network.activation)(scaled)


def staircases(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    units: Sequence[int] | None = None,
    layer: int = 0,
) -> Any:
    """Each unit's staircase and jumps, over a histogram of its input for each class in `y`.

    `units` are places in the hidden layer `layer`: by default, the six that weigh most in the next.
    """
    network, inputs = model.network_, model.network_inputs(X)
    if layer not in range(depth := len(network.layers) - 1):
        raise ValueError(f"layer must be from 0 to {depth - 1}, got {layer!r}.")
    labels = np.zeros(len(inputs)) if y is None else column_or_1d(y)
    check_consistent_length(inputs, labels)
    chosen, classes = _strongest_units(network, layer, units, 6), np.unique(labels)
    figure, axes = _panels(len(chosen))
    for unit, sums, panel in zip(
        chosen, _sums(network, layer, chosen, inputs).T, axes, strict=True
    ):
        jumps, reach = network.layers[layer].jumps[unit], 1.5 / network.slope
        grid = np.linspace(
            min(sums.min(), jumps.min() - reach), max(sums.max(), jumps.max() + reach), 400
        )
        counts = panel.twinx()
        bars = [
            counts.hist(sums[labels == label], grid[::10], histtype="stepfilled", alpha=0.35)[2][0]
            for label in classes
        ]
        counts.set_yticks([])
        panel.plot(grid, _staircase(network, jumps, grid), color="black")
        for jump in jumps:
            panel.axvline(jump, color="black", linestyle=":", linewidth=0.8)
        panel.set(
            title=f"layer {layer}, " * (depth > 1) + f"unit {unit}",
            xlabel="weighted input z",
            ylabel="output h",
            zorder=2,
            facecolor="none",
        )
    if y is not None:
        figure.legend(bars, map(_literal, classes), loc="outside right upper", title="class")
    return figure


def rejection(curve: RejectionCurve) -> Any:
    """Accuracy against the share of samples kept, and both against the threshold."""
    figure, (by_share, by_threshold) = _panels(2)
    by_share.plot(curve.kept, curve.accuracy)
    by_share.set(xlabel="share kept", ylabel="accuracy on those kept")
    by_threshold.plot(curve.thresholds, curve.accuracy, label="accuracy")
    by_threshold.plot(curve.thresholds, curve.kept, label="share kept")
    by_threshold.set(xlabel="threshold on the margin")
    by_threshold.legend()
    return figure


def confusion(model: Any, X: Any, y: ArrayLike) -> Any:
    """How often a classifier takes each class for each other."""
    figure, (panel,) = _panels(1)
    labels = model.classes_
    figure.set_size_inches(np.full(2, np.clip(0.4 * len(labels), 4.5, 14)))
    ConfusionMatrixDisplay.from_predictions(
        y, model.predict(X), labels=labels, display_labels=[*map(_literal, labels)], ax=panel,
        include_values=len(labels) <= 30, xticks_rotation="vertical", colorbar=False, cmap="Blues",
    )  # fmt: skip
    return figure


def bars(values: Mapping[str, float], label: str = "") -> Any:
    """A bar for each name, such as the columns' importances."""
    figure, (panel,) = _panels(1)
    figure.set_figheight(1.5 + 0.22 * len(values))
    panel.barh([*map(_literal, values)], [*values.values()])
    panel.set(xlabel=label, ylim=(len(values) - 0.5, -0.5))
    return figure


def weight_functions(
    model: Any, units: Sequence[int] | None = None, channels: Sequence[int] | None = None
) -> Any:
    """A process network's w_ij(t): by default, five strongest units on the first nine channels."""
    functions, times = model.weight_functions(), model.expansion_.times_
    if times is None:
        times = (np.arange(functions.shape[2]) + 0.5) / functions.shape[2]
    shown = range(min(functions.shape[1], 9)) if channels is None else channels
    figure, axes = _panels(len(shown))
    for channel, panel in zip(shown, axes, strict=True):
        for unit in _strongest_units(model.network_, 0, units, 5):
            panel.plot(times, functions[unit, channel], label=f"unit {unit}")
        panel.set(title=f"channel {channel}", xlabel="time", ylabel="weight")
    axes[0].legend()
    return figure


def _of_output(values: ArrayLike, output: int) -> NDArray:
    return np.asarray(values, np.float64).reshape(len(values), -1)[:, output]  # type: ignore[arg-type]


def predictions(model: Any, X: Any, y: ArrayLike, level: float = 0.9, output: int = 0) -> Any:
    """A regressor's predictions and intervals against the observed values, and the errors."""
    check_consistent_length(X, y)
    found = y, model.predict(X), *model.predict_interval(X, level)
    observed, predicted, low, high = (_of_output(values, output) for values in found)
    figure, (against, errors) = _panels(2)
    against.axline((observed[0], observed[0]), slope=1, color="black", linewidth=0.8)
    errors.axhline(0, color="black", linewidth=0.8)
    for panel, base, name in (
        (against, 0, "predicted"),
        (errors, observed, "predicted - observed"),
    ):
        panel.vlines(observed, low - base, high - base, alpha=0.25)
        panel.plot(observed, predicted - base, ".", markersize=3)
        panel.set(xlabel="observed", ylabel=name)
    share = np.mean((low <= observed) & (observed <= high))
    errors.set_title(f"{share:.0%} lie within their {100 * level:g}% intervals")
    return figure


def response(
    model: Any, X: Any, column: int | str, at: Any = None, level: float = 0.9, output: int = 0
) -> Any:
    """A regressor's prediction and interval along one column of numbers, a little past its range.

    The other columns stay at the one-row table `at`; by default, each at a typical value in `X`.
    """
    own, inputs = model._model, model.network_inputs(X)
    names, n_categories = getattr(own.front_end, "input_names", []), own.front_end.n_categories
    column = names[column] if isinstance(column, int) and column < len(names) else column
    if column not in names or n_categories[a := names.index(column)]:
        raise ValueError(f"{column!r} is not one of the model's columns of numbers.")
    # Categories are numbered from the commonest.
    typical = np.where(n_categories, 0, np.nanmedian(inputs, axis=0))
    rows = np.tile(typical if at is None else model.network_inputs(at)[0], (300, 1))
    first, last = np.nanmin(inputs[:, a]), np.nanmax(inputs[:, a])
    rows[:, a] = grid = first + (last - first) * np.linspace(-0.3, 1.3, len(rows))
    means, stds = own.with_std(rows, model.n_jobs)
    figure, (panel,) = _panels(1)
    band = (_of_output(end, output) for end in own.interval(means, stds, level))
    panel.fill_between(grid, *band, alpha=0.25, label=f"{100 * level:g}% interval")
    panel.plot(grid, _of_output(means, output), label="prediction")
    marks = inputs[:: 1 + len(inputs) // 500, a]
    panel.plot(marks, 0 * marks, "k|", alpha=0.3, transform=panel.get_xaxis_transform())
    panel.set(xlabel=_literal(column))
    panel.legend()
    return figure


def evidence(
    model: Any,
    curve: ArrayLike,
    times: Any = None,
    covariates: Any = None,
    output: int | None = None,
) -> Any:
    """Where in one curve, (channels, time) or (time,), a process network's answer came from.

    Each stretch is shaded by how far the answer falls when a straight line takes its place. The
    answer is a regressor's `output`, or the log-odds of that class: by default, the one predicted.
    """
    case = np.atleast_2d(np.asarray(curve, np.float64))
    n_channels, length = case.shape
    widths = {max(1, min(length // parts, length - 2)) for parts in (5, 10, 20)}
    spans = [
        (a, a + w)
        for w in sorted(widths)
        for a in np.unique(np.linspace(0, length - w, 50).astype(int))
    ]
    covers = np.array([(a <= np.arange(length)) & (np.arange(length) < b) for a, b in spans])
    covers = covers[~(covers | np.isnan(case)[:, None]).all(axis=2).any(axis=0)]
    is_hidden = (np.eye(n_channels, dtype=bool)[:, None, :, None] & covers[:, None]).reshape(
        -1, *case.shape
    )
    curves = np.concatenate([case[None], np.where(is_hidden, np.nan, case)])
    if covariates is not None:
        covariates = getattr(covariates, "iloc", np.asarray(covariates, object))[[0] * len(curves)]
    answers = model._model.outputs(model.network_inputs(curves, times, covariates), model.n_jobs)
    has_classes = hasattr(model, "classes_")
    output = int(answers[0].argmax() * has_classes) if output is None else output
    answer = answers[:, output] - (np.delete(answers, output, 1).max(axis=1) if has_classes else 0)
    falls = (
        (answer[0] - answer[1:]).reshape(n_channels, -1)
        @ covers
        / np.maximum(covers.sum(axis=0), 1)
    )
    grid, limit = (
        np.arange(length) if times is None else np.asarray(times),
        np.abs(falls).max() or 1,
    )
    figure, axes = _panels(min(n_channels, 9))
    for channel, panel in zip(
        np.sort(np.argsort(-np.abs(falls).sum(axis=1))[:9]), axes, strict=True
    ):
        panel.plot(grid, case[channel], color="black")
        shades = panel.pcolormesh(
            grid,
            panel.get_ylim(),
            [falls[channel]] * 2,
            shading="gouraud",
            cmap="RdBu_r",
            vmin=-limit,
            vmax=limit,
        )
        panel.set(title=f"channel {channel}", xlabel="time")
    name = _literal(model.classes_[output]) if has_classes else "a higher value"
    figure.colorbar(
        shades,
        ax=axes,
        label=f"support for {name}",
    )
    return figure
