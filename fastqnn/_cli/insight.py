"""`evaluate --importance` and `--plots`. The goals are the targets, or the classes' numbers."""

from argparse import Namespace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io.atomic import replacing
from .._model.model import Model
from . import say, scores

_MOST_SHUFFLED = 10_000
_MOST_SHOWN = 30


def importances(
    model: Model, inputs: NDArray, goals: NDArray, n_jobs: int | None
) -> dict[str, float]:
    """For each column, how much the loss rises when its values are shuffled; largest first."""
    rng = np.random.default_rng(0)
    # Few rows are taken several times over, which averages several shuffles.
    rows = np.resize(rng.permutation(len(goals)), min(_MOST_SHUFFLED, 10 * len(goals)))
    inputs, goals, order = inputs[rows], goals[rows], rng.permutation(len(rows))

    def loss() -> float:
        if model.link.classes is None:
            return scores.errors(goals, model.predict(inputs, n_jobs))["RMSE"]
        return scores.log_loss(goals, model.probabilities(inputs, n_jobs))

    usual, rises, sources = loss(), {}, np.array(model.front_end.source_names)
    for name in dict.fromkeys(sources.tolist()):
        own = inputs[:, sources == name]
        inputs[:, sources == name] = own[order]
        rises[name] = loss() - usual
        inputs[:, sources == name] = own
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _figures(model: Model, inputs: NDArray, goals: NDArray, n_jobs: int | None) -> dict[str, Any]:
    from .. import plots
    from .._estimators.rejection import rejection_curve

    # The plots want an estimator, and the inputs are already encoded.
    estimator = SimpleNamespace(
        predict=lambda X: model.predict(X, n_jobs),
        predict_interval=lambda X, level: model.interval(*model.with_std(X, n_jobs), level),
        margin=lambda X: model.margins(X, n_jobs),
        classes_=model.link.classes,
    )
    if model.link.classes is not None:
        labels = model.link.classes[goals]
        return {
            "confusion": plots.confusion(estimator, inputs, labels),
            "rejection": plots.rejection(rejection_curve(estimator, inputs, labels)),
        }
    step, count = 1 + len(goals) // 3000, model.network.n_outputs
    return {
        "predictions" + f"-{m + 1}" * (count > 1): plots.predictions(
            estimator, inputs[::step], goals[::step], output=m
        )
        for m in range(min(count, 10))
    }


def show(model: Model, inputs: NDArray, goals: NDArray, options: Namespace) -> None:
    if options.importance:
        rises = importances(model, inputs, goals, options.jobs)
        loss = "RMSE" if model.link.classes is None else "log loss"
        print(f"rise in {loss} when a column is shuffled:")
        print(*(f"{rise:10.4g}  {name}" for name, rise in rises.items()), sep="\n")
    if not options.plots:
        return
    from .. import plots

    figures, folder = _figures(model, inputs, goals, options.jobs), Path(options.plots)
    if options.importance:
        figures["importance"] = plots.bars(dict([*rises.items()][:_MOST_SHOWN]), f"rise in {loss}")
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        with replacing(folder / f"{name}.png") as file:
            figure.savefig(file, format="png")
    say(f"Wrote {', '.join(f'{name}.png' for name in figures)} to {folder}.")
