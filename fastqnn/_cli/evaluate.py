"""`fastqnn evaluate`."""

from argparse import Namespace

import numpy as np
from numpy.typing import NDArray

from .._io.tables.numbers import is_missing
from .._io.tables.table import Table
from .._io.text import is_number
from .._model.columns import match_texts
from .._model.model import Model
from . import common, say


def _on_tables(model: Model, options: Namespace) -> tuple[NDArray, NDArray]:
    tables = common.open_tables(options, model.front_end.numeric_names)
    truth, predicted = zip(*(_on_table(model, options, table) for table in tables), strict=True)
    return np.concatenate(truth), np.concatenate(predicted)


def _on_table(model: Model, options: Namespace, table: Table) -> tuple[NDArray, NDArray]:
    front_end, classes = model.front_end, model.link.classes
    n_targets = model.network.n_outputs if classes is None else 1
    inputs = set(map(table.find, front_end.names or []))
    others = [name for name in table.columns if name not in inputs]
    if model.link.targets:
        names = [table.require(name) for name in model.link.targets]
    elif inputs and len(others) != n_targets:
        raise ValueError(
            f"The model has no name for its target, so the table must have just {n_targets} "
            f"column(s) besides the inputs; it has {others}."
        )
    else:
        names = others[-n_targets:]
    X = front_end.encode(table, say, n_targets)
    # Labels that would be read as numbers or as missing were learned as they were spelt.
    spelt = [label for label in ([] if classes is None else classes) if isinstance(label, str)]
    literal = any(map(is_missing, spelt)) or (bool(spelt) and all(map(is_number, spelt)))
    rows, truth = common.read_targets(table, names, classes is not None, literal)
    return truth, model.predict(X, options.jobs)[rows]


def _spelling(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _accuracy(truth: NDArray, predicted: NDArray, answers: NDArray) -> float:
    """Labels are matched as text, since a file does not say whether 3 is a number."""
    distinct, places = np.unique(truth, return_inverse=True)
    labels, known = (list(map(_spelling, values.tolist())) for values in (distinct, answers))
    matches = match_texts(labels, {text: place for place, text in enumerate(known)})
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


def _on_recordings(model: Model, options: Namespace) -> tuple[NDArray, NDArray]:
    from .._model.voices import identify
    from ..audio import find_recordings

    paths, names = find_recordings(options.data)
    truth = np.array(names)
    if model.link.voices.unknown_below > 0:
        truth = np.where(np.isin(truth, model.link.classes.astype(str)), truth, "unknown")
    return truth, np.array([str(found.speaker) for found in identify(model, paths, options.jobs)])


def _on_curves(model: Model, options: Namespace) -> tuple[NDArray, NDArray]:
    inputs, targets = common.read_curves_for(model, options)
    if targets is None:
        raise ValueError(f"{options.data} has no targets to score against.")
    return targets, model.predict(inputs, options.jobs)


def run(options: Namespace) -> None:
    model = common.open_model(options)
    kind, answers = model.front_end.takes, model.link.classes
    compare = {"table": _on_tables, "curves": _on_curves, "speakers": _on_recordings}[kind]
    truth, predicted = compare(model, options)
    if kind == "speakers":
        answers = np.append(answers.astype(str), "unknown")
    if answers is None:
        found = common.scores(truth, predicted, has_classes=False)
    else:
        found = {"accuracy": _accuracy(truth, predicted, answers)}
    noun = {"table": "rows", "curves": "curves", "speakers": "recordings"}[kind]
    print(f"{common.format_scores(found)} on {len(truth):,} {noun}")
