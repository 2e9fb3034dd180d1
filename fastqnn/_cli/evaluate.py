"""`fastqnn evaluate`."""

from argparse import Namespace
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._io.tables.numbers import is_missing
from .._io.tables.table import Notify, Table
from .._io.text import is_number
from .._model.columns import match_texts
from .._model.model import Model
from . import common, say, scores

#: Probabilities, importances and pictures come from at most this many rows.
_MOST_SAMPLED = 100_000


class Results(NamedTuple):
    truth: NDArray
    predicted: NDArray
    #: Some of the rows, and their inputs. None for recordings.
    sampled: NDArray | None = None
    inputs: NDArray | None = None


def _from_table(model: Model, table: Table, notify: Notify) -> tuple[NDArray, NDArray]:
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
    X = front_end.encode(table, notify, n_targets)
    # Labels that would be read as numbers or as missing were learned as they were spelt.
    spelt = [label for label in ([] if classes is None else classes) if isinstance(label, str)]
    literal = any(map(is_missing, spelt)) or (bool(spelt) and all(map(is_number, spelt)))
    rows, truth = common.read_targets(table, names, classes is not None, literal, notify)
    return X if len(rows) == len(X) else X[rows], truth


def _parts(model: Model, options: Namespace) -> Iterator[tuple[NDArray, NDArray]]:
    """Inputs and their targets."""
    if model.front_end.takes == "table":
        say_once = cache(say)
        for table in common.open_tables(options, common.expected_by(model)):
            yield _from_table(model, table, say_once)
        return
    inputs, targets = common.read_curves_for(model, options)
    if targets is None:
        raise ValueError(f"{options.data} has no targets to score against.")
    yield inputs, targets


def _on_rows(model: Model, options: Namespace) -> Results:
    truths, answers, n_seen, step = [], [], 0, 1
    sampled, kept = np.empty(0, np.intp), np.empty((0, model.network.n_inputs))
    for inputs, truth in _parts(model, options):
        truths.append(truth)
        answers.append(model.predict(inputs, options.jobs))
        rows, n_seen = np.arange(n_seen, n_seen + len(truth)), n_seen + len(truth)
        while n_seen > step * _MOST_SAMPLED:
            step *= 2
        # A scrambled count, since every second row might be of one class.
        old, new = ((some * 0.6180339887498949 % 1) * step < 1 for some in (sampled, rows))
        sampled, kept = np.r_[sampled[old], rows[new]], np.concatenate([kept[old], inputs[new]])
    return Results(np.concatenate(truths), np.concatenate(answers), sampled, kept)


def _on_recordings(model: Model, options: Namespace) -> Results:
    from .._model.voices import identify
    from ..audio import find_recordings

    paths, names = find_recordings(options.data)
    truth = np.array(names)
    if model.link.voices.unknown_below > 0:
        truth = np.where(np.isin(truth, model.link.classes.astype(str)), truth, "unknown")
    return Results(
        truth, np.array([str(one.speaker) for one in identify(model, paths, options.jobs)])
    )


def _spelling(label: object) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _matched(truth: NDArray, answers: NDArray) -> tuple[NDArray, NDArray]:
    """Each label's place among `answers` or -1, and the labels as the model would spell them.

    They are matched as text, since a file does not say whether 3 is a number.
    """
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
        return matches[places], np.where(matches < 0, labels, answers.astype(str)[matches])[places]
    return matches[places], answers[matches][places]


def run(options: Namespace) -> None:
    model = common.open_model(options)
    kind, answers = model.front_end.takes, model.link.classes
    noun = {"table": "rows", "curves": "curves", "speakers": "recordings"}[kind]
    if options.importance and kind != "table":
        raise ValueError("--importance needs a model of a table.")
    if kind == "speakers":
        common.refuse_options(options, ("plots",), kind)
        answers = np.append(answers.astype(str), "unknown")
    truth, predicted, sampled, inputs = (_on_recordings if kind == "speakers" else _on_rows)(
        model, options
    )
    goals = truth
    if answers is not None:
        goals, truth = _matched(truth, answers)
        predicted = predicted.astype(str) if (goals < 0).any() else predicted
    print(scores.headline(truth, predicted, truth, answers is not None, noun))
    if inputs is not None:
        is_known = np.ones(len(inputs), bool) if answers is None else goals[sampled] >= 0
        inputs, goals = inputs[is_known], goals[sampled][is_known]
        if answers is not None and len(goals):
            some = f" on {len(goals):,} of them" * (len(goals) < len(truth))
            for line in scores.probability_lines(goals, model.probabilities(inputs, options.jobs)):
                print(line + some)
    if answers is not None:
        print(*scores.recall_lines(truth, predicted, noun), sep="\n")
    if inputs is not None and (options.importance or options.plots):
        from .insight import show

        show(model, inputs, goals, options)
