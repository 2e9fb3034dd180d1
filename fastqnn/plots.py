"""Pictures of a trained model. Each returns a Matplotlib figure; they need the `plot` extra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from ._estimators.rejection import RejectionCurve
from ._model.network import Network
from ._support.extras import require

__all__ = ["history", "rejection", "staircases", "weight_functions"]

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


def _strongest_units(network: Network, units: Sequence[int] | None, count: int) -> list[int]:
    if units is not None:
        return list(units)
    return np.argsort(-np.linalg.norm(network.output_weights, axis=0))[:count].tolist()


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


def _staircase(network: Network, unit: int, sums: NDArray) -> NDArray:
    one = np.ones((1, 1))
    alone = Network(
        one, np.zeros(1), network.jumps[[unit]], one, np.zeros(1), network.slope, network.activation
    )
    return alone(sums[:, None])[:, 0]


def staircases(
    model: Any, X: ArrayLike, y: ArrayLike | None = None, units: Sequence[int] | None = None
) -> Any:
    """Each unit's staircase and jumps, over a histogram of its input for each class in `y`.

    `units` defaults to the six with the largest output weights.
    """
    check_is_fitted(model)
    network, inputs = model.network_, model._inputs(X)
    labels = np.zeros(len(inputs)) if y is None else column_or_1d(y)
    check_consistent_length(inputs, labels)
    chosen, classes = _strongest_units(network, units, 6), np.unique(labels)
    scaled = (inputs - network.input_offset) / network.input_scale
    figure, axes = _panels(len(chosen))
    for unit, panel in zip(chosen, axes, strict=True):
        sums = scaled @ network.hidden_weights[unit] + network.hidden_bias[unit]
        jumps, reach = network.jumps[unit], 1.5 / network.slope
        grid = np.linspace(
            min(sums.min(), jumps.min() - reach), max(sums.max(), jumps.max() + reach), 400
        )
        counts = panel.twinx()
        bars = [
            counts.hist(sums[labels == label], grid[::10], histtype="stepfilled", alpha=0.35)[2][0]
            for label in classes
        ]
        counts.set_yticks([])
        panel.plot(grid, _staircase(network, unit, grid), color="black")
        for jump in jumps:
            panel.axvline(jump, color="black", linestyle=":", linewidth=0.8)
        panel.set(
            title=f"unit {unit}",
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
        for unit in _strongest_units(model.network_, units, 5):
            panel.plot(times, functions[unit, channel], label=f"unit {unit}")
        panel.set(title=f"channel {channel}", xlabel="time", ylabel="weight")
    axes[0].legend()
    return figure
