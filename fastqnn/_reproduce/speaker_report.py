"""The speaker experiment's results, as the paper's Figures 3 to 5 and Table 2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .report import Report
from .speakers import CONTROLS, HIDDEN_SIZES, RIVALS, SEGMENTS, SHARES, THRESHOLDS, Result

_TRAINERS = (*RIVALS, "LM")
_EVERYONE = (*_TRAINERS, *CONTROLS)
# Segment accuracy on TIMIT: least, most and mean.
_PAPER = {
    "gradient descent": (0.875, 0.975, 0.9125),
    "penalty": (0.8875, 0.975, 0.925),
    "LM": (0.9375, 1.0, 0.975),
}


def _over_runs(
    results: list[Result], field: str, trainer: str, n_hidden: int = HIDDEN_SIZES[-1]
) -> NDArray:
    return np.array(
        [getattr(r, field) for r in results if (r.trainer, r.n_hidden) == (trainer, n_hidden)]
    )


def _means(results: list[Result], field: str) -> dict[str, NDArray]:
    return {name: np.nanmean(_over_runs(results, field, name), axis=0) for name in _EVERYONE}


def _rows(label: str, xs: Any, lines: dict[str, NDArray]) -> list[dict[str, Any]]:
    return [
        {label: x, **{name: float(ys[n]) for name, ys in lines.items()}} for n, x in enumerate(xs)
    ]


def _draw(panel: Any, xs: Any, lines: dict[str, NDArray], marker: str = "o", **labels: Any) -> None:
    for name, ys in lines.items():
        panel.plot(xs, ys, linestyle="--" if name in CONTROLS else "-", marker=marker, label=name)
    panel.set(**labels)
    panel.legend()


def _figure_3(report: Report, results: list[Result]) -> None:
    finals = {
        name: np.array(
            [_over_runs(results, "errors", name, size)[:, -1].mean() for size in HIDDEN_SIZES]
        )
        for name in _TRAINERS
    }
    rows = _rows("hidden units", HIDDEN_SIZES, finals)
    for row in rows:
        size = row["hidden units"]
        passed = _over_runs(results, "errors", "LM", size).mean(axis=0) < min(
            row[name] for name in RIVALS
        )
        row["LM passes both at iteration"] = int(passed.argmax()) + 1 if passed.any() else None
        for name in RIVALS:
            tuned = _over_runs(results, "settings", name, size)
            row[f"{name}: median rate"] = np.median([rates["solver__rate"] for rates in tuned])
    report.table("figure3", rows, "Figure 3: final training error E")
    with report.picture("figure3") as panel:
        _draw(
            panel,
            HIDDEN_SIZES,
            finals,
            xlabel="hidden units",
            ylabel="final E",
            xticks=HIDDEN_SIZES,
        )


def _figure_4(report: Report, results: list[Result]) -> None:
    errors = _means(results, "errors")
    iterations = range(1, len(errors["LM"]) + 1)
    report.table("figure4", _rows("iteration", iterations, errors))
    with report.picture("figure4") as panel:
        _draw(
            panel,
            iterations,
            errors,
            "",
            xlabel="iteration",
            ylabel="E, with 40 hidden units",
            xscale="log",
        )
        panel.set_ylim(0, 1.3 * errors["LM"][0])


def _figure_5(report: Report, results: list[Result]) -> None:
    accuracy, at_shares = (
        _means(results, "accuracy_by_threshold"),
        _means(results, "accuracy_by_share"),
    )
    kept = {
        f"kept: {name}": values for name, values in _means(results, "kept_by_threshold").items()
    }
    report.table("figure5", _rows("threshold", THRESHOLDS.round(2).tolist(), accuracy | kept), None)
    report.table(
        "equal_shares",
        _rows("share kept", SHARES, at_shares),
        "Frame accuracy at equal shares kept",
    )
    with report.picture("figure5", 2) as (by_threshold, by_share):
        _draw(by_threshold, THRESHOLDS, accuracy, xlabel="threshold", ylabel="frame accuracy")
        _draw(by_share, SHARES, at_shares, xlabel="share of frames kept", ylabel="frame accuracy")


def _table_2(report: Report, results: list[Result]) -> None:
    rows = []
    for name in _EVERYONE:
        of_runs = _over_runs(results, "accuracy_by_segment", name)
        row = {
            "trainer": name,
            "min": of_runs[:, 0].min(),
            "max": of_runs[:, 0].max(),
            "mean": of_runs[:, 0].mean(),
        }
        row |= dict(
            zip(("paper min", "paper max", "paper mean"), _PAPER.get(name, ()), strict=False)
        )
        row |= {
            f"mean at {seconds:g} s": of_runs[:, n].mean()
            for n, seconds in enumerate(SEGMENTS)
            if n
        }
        row["final E"] = _over_runs(results, "errors", name)[:, -1].mean()
        row["final G"] = _over_runs(results, "variance", name).mean()
        rows.append(row)
    report.table("table2", rows, "Table 2: accuracy on 2 s segments, with 40 hidden units")
    with report.picture("table2") as panel:
        _draw(
            panel,
            list(SEGMENTS),
            _means(results, "accuracy_by_segment"),
            xlabel="seconds of voiced speech",
            ylabel="segment accuracy",
        )
        for colour, (name, (_, _, mean)) in enumerate(_PAPER.items()):
            panel.plot(2.0, mean, "*", color=f"C{colour}", markersize=12, label=f"paper: {name}")
        panel.legend()


def write(report: Report, results: list[Result]) -> None:
    for part in (_figure_3, _figure_4, _figure_5, _table_2):
        part(report, results)
