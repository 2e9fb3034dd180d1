"""`fastqnn evaluate`."""

from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._files.text import is_number
from .._tables.columns import match_texts
from .._tables.numbers import is_missing
from . import common, say


def _on_table(model: Any, options: Namespace) -> tuple[NDArray, NDArray]:
    table = common.open_table(options, model)
    n_targets = getattr(model, "n_outputs_", 1)
    inputs = {table.find(name) for name in getattr(model, "feature_names_in_", [])}
    others = [name for name in table.columns if name not in inputs]
    if hasattr(model, "targets_"):
        names = [table.require(name) for name in model.targets_]
    elif inputs and len(others) != n_targets:
        raise ValueError(
            f"The model has no name for its target, so the table must have just {n_targets} "
            f"column(s) besides the inputs; it has {others}."
        )
    else:
        names = others[-n_targets:]
    estimator, X = common.table_inputs(model, table, spare=n_targets)
    # Labels that would be read as numbers or as missing were learned as they were spelt.
    spelt = [label for label in getattr(model, "classes_", []) if isinstance(label, str)]
    literal = any(map(is_missing, spelt)) or (bool(spelt) and all(map(is_number, spelt)))
    rows, truth = common.read_targets(table, names, hasattr(model, "classes_"), literal)
    return truth, estimator.predict(X)[rows]


def _spelling(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _accuracy(truth: NDArray, predicted: NDArray, answers: NDArray) -> float:
    """Labels are matched as text, since a file does not say whether 3 is a number."""
    distinct, places = np.unique(truth, return_inverse=True)
    labels, known = (list(map(_spelling, values.tolist())) for values in (distinct, answers))
    matches = match_texts(labels, known)
    if (matches < 0).all():
        raise ValueError(
            f"None of the labels, such as {labels[0]!r}, is one of the model's classes."
        )
    if (matches < 0).any():
        say(
            f"The model does not know the labels {distinct[matches < 0][:10].tolist()}; they count "
            "as errors."
        )
    return float(np.mean((matches >= 0)[places] & (answers[matches][places] == predicted)))


def run(options: Namespace) -> None:
    model, kind = common.open_model(options)
    if kind == "speakers":
        from ..audio import find_recordings

        paths, names = find_recordings(options.data)
        truth, predicted = np.array(names), model.predict(paths)
        if model.unknown_below > 0:
            truth = np.where(np.isin(truth, model.classes_.astype(str)), truth, "unknown")
    elif kind == "curves":
        curves = common.open_curves(model, options)
        if curves.targets is None:
            raise ValueError(f"{options.data} has no targets to score against.")
        truth, predicted = curves.targets, model.predict(curves.cases, curves.times)
    else:
        truth, predicted = _on_table(model, options)
    if kind == "speakers":
        answers = np.append(model.classes_.astype(str), "unknown")
        found = {"accuracy": _accuracy(truth, predicted.astype(str), answers)}
    elif hasattr(model, "classes_"):
        found = {"accuracy": _accuracy(truth, predicted, model.classes_)}
    else:
        found = common.scores(truth, predicted, has_classes=False)
    noun = {"table": "rows", "curves": "curves", "speakers": "recordings"}[kind]
    print(f"{common.format_scores(found)} on {len(truth):,} {noun}")
