"""`fastqnn fit`: score a model on held-out data, then train the one to keep on all of it."""

import os
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.data.folds import group_copies
from fastqnn_kernels.data.samples import Samples, Scaling

from .._estimators.classifier import QNNClassifier
from .._estimators.regressor import QNNRegressor
from .._estimators.tables import fit_columns
from .._fit.chunks import Chunk
from .._fit.columns import choose_inputs, holds_numbers, learn_columns
from .._io.tables.parquet import Parquet, is_parquet
from .._io.tables.table import Notify, Table
from .._io.text import is_number, read_text
from .._model.columns import Columns
from . import common, say

_MOST_NUMBERED_CLASSES = 30
_MOST_CLASSES = 1000
_MOST_SCORED = 100_000
_TASK_OF_LOSS = {"huber": "regression", "poisson": "regression", "log": "classification"}
_SETTINGS = {
    "hidden": "n_hidden",
    "loss": "loss",
    "levels": "n_levels",
    "members": "n_members",
    "alpha": "alpha",
    "max_iter": "max_iter",
    "solver": "solver",
    "dtype": "dtype",
    "seed": "random_state",
    "jobs": "n_jobs",
}


class Job(NamedTuple):
    targets: NDArray
    has_classes: bool
    #: Both take places in `targets`.
    train: Callable[[NDArray], Any]
    predict: Callable[[Any, NDArray], NDArray]
    noun: str
    #: Group numbers that keep copies of a row on one side of the split.
    copies: NDArray | None = None


def _settings(options: Namespace) -> dict[str, Any]:
    given = {name: getattr(options, option) for option, name in _SETTINGS.items()}
    return {"verbose": int(not options.quiet)} | {k: v for k, v in given.items() if v is not None}


def _look_like_classes(values: NDArray) -> bool:
    """Few whole numbers, each repeated, and closely spaced as codes are."""
    known = values[np.isfinite(values)]
    distinct = np.unique(known)
    if not 0 < len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(known) / 2) or (known % 1).any():
        return False
    return len(distinct) <= 3 or (
        len(distinct) <= len(known) / 4 and np.ptp(distinct) < 2 * len(distinct)
    )


def _settle_task(options: Namespace, inferred: bool, subject: str) -> bool:
    has_classes = inferred if options.task is None else options.task == "classification"
    how = "as asked" if options.task else "inferred; --task overrides this"
    say(f"Task: {'classification' if has_classes else 'regression'} of {subject} ({how}).")
    return has_classes


def _check_classes(targets: NDArray) -> None:
    labels = np.unique(targets).astype(str).tolist()
    count, spellings = len(labels), Counter(label.casefold() for label in labels)
    if alike := [label for label in labels if spellings[label.casefold()] > 1]:
        say(f"These are taken as different classes, though only their case differs: {alike[:10]}.")
    if count > _MOST_CLASSES or (count > 20 and count > 0.8 * len(targets)):
        raise ValueError(
            f"The target has {count:,} different values in {len(targets):,} rows, which is too "
            "many "
            "for classes. Choose another --target, or --task regression."
        )


def _target_names(table: Table, options: Namespace) -> list[str]:
    if options.target:
        return list(dict.fromkeys(map(table.require, options.target)))
    dropped = set(map(table.require, options.drop))
    names = [name for name in table.columns if name not in dropped][-1:] or list(table.columns)[-1:]
    say(f"Target: {names[0]!r}, the last column; --target chooses another.")
    return names


class Choices(NamedTuple):
    """What a table's columns are for."""

    columns: Columns
    targets: list[str]
    has_classes: bool
    is_literal: bool

    def read(self, table: Table, notify: Notify = say) -> tuple[NDArray, NDArray]:
        rows, y = common.read_targets(
            table, self.targets, self.has_classes, self.is_literal, notify
        )
        return self.columns.encode(table, notify)[rows], y

    def estimator(self, options: Namespace) -> Any:
        return (QNNClassifier if self.has_classes else QNNRegressor)(**_settings(options))


def _choose(table: Table, options: Namespace) -> Choices:
    names = _target_names(table, options)
    drop, keep, text = (
        set(map(table.require, given)) for given in (options.drop, options.keep, options.text)
    )
    is_text = names[0] in text or not holds_numbers(table, names[0])
    if not is_text and options.task != "classification":
        table.numbers(names[0], " Correct it, or give --task classification.")
    inferred = len(names) == 1 and (
        is_text or _look_like_classes(table.try_numbers(names[0]).values)
    )
    has_classes = _settle_task(options, inferred, ", ".join(map(repr, names)))
    if has_classes and len(names) > 1:
        raise ValueError("Classification takes one --target.")
    if not has_classes and (clash := text & set(names)):
        raise ValueError(
            f"--text names {clash.pop()!r}, but the targets of regression are numbers."
        )
    for name in names if options.loss == "poisson" else ():
        if (negative := table.numbers(name) < 0).any():
            cell = table.describe(name, int(negative.argmax()))
            raise ValueError(f"{cell} is negative, which --loss poisson cannot take.")
    others = [name for name in table.columns if name not in names and name not in drop]
    inputs = choose_inputs(table, others, text, keep | text, say)
    return Choices(
        Columns(learn_columns(table, inputs), by_name=True), names, has_classes, names[0] in text
    )


def _table_job(options: Namespace) -> Job:
    choices = _choose(table := next(common.open_tables(options)), options)
    (X, targets), has_classes = choices.read(table), choices.has_classes

    def train(chosen: NDArray) -> Any:
        return fit_columns(
            choices.estimator(options),
            choices.columns,
            [lambda: Chunk(X[chosen], targets[chosen])],
            choices.targets,
        )

    def predict(estimator: Any, chosen: NDArray) -> NDArray:
        with warnings.catch_warnings():
            # The model that is kept will have seen these rows' gaps.
            warnings.simplefilter("ignore")
            return estimator._model.predict(X[chosen], options.jobs)

    numbered = (
        np.unique(targets, return_inverse=True)[1] if has_classes else targets.reshape(len(X), -1)
    )
    samples = Samples(X, numbered, np.ones(len(X)))
    scaling = Scaling.measure(np.nan_to_num(X), samples.weights, "standard")
    return Job(
        targets,
        has_classes,
        train,
        predict,
        "rows",
        group_copies(samples, scaling, np.arange(len(X))),
    )


def _curves_job(options: Namespace) -> Job:
    from .._estimators.process import ProcessClassifier, ProcessRegressor
    from .._io.curves import read_curves

    common.refuse_options(options, common.TABLE_OPTIONS, "curves")
    cases, targets, times, declared = read_curves(options.data, options.encoding)
    if targets is None:
        raise ValueError(
            f"{options.data} has no targets: neither @classLabel nor @targetLabel is true."
        )
    are_numbers = all(map(is_number, set(map(str, targets))))
    inferred = declared if declared is not None else targets.dtype.kind == "i" or not are_numbers
    has_classes = _settle_task(options, inferred, "the curves")
    if not (has_classes or are_numbers):
        raise ValueError(
            f"Regression needs numbers, but {options.data} has labels such as {str(targets[0])!r}."
        )
    if not has_classes:
        targets = targets.astype(np.float64)
    elif targets.dtype.kind == "f":
        targets = targets.astype(str)
    y = targets

    def some(chosen: NDArray) -> dict[str, Any]:
        return {"X": [cases[n] for n in chosen], "times": times and [times[n] for n in chosen]}

    def train(chosen: NDArray) -> Any:
        estimator = (ProcessClassifier if has_classes else ProcessRegressor)(**_settings(options))
        return estimator.fit(y=y[chosen], **some(chosen))

    return Job(y, has_classes, train, lambda model, chosen: model.predict(**some(chosen)), "curves")


def _speakers_job(options: Namespace) -> Job:
    from .. import audio
    from .._estimators.speakers import SpeakerIdentifier

    common.refuse_options(options, (*common.TABLE_OPTIONS, "encoding", "task"), "speakers")
    paths, speakers = audio.find_recordings(options.data)
    names = np.array(speakers)
    say(f"Task: identifying {len(set(speakers))} speakers from {len(paths)} recordings.")
    classifier = SpeakerIdentifier()._new_classifier().set_params(**_settings(options))

    def train(chosen: NDArray) -> Any:
        model = SpeakerIdentifier(classifier=classifier, n_jobs=options.jobs)
        return model.fit([paths[n] for n in chosen], names[chosen])

    return Job(
        names,
        True,
        train,
        lambda model, chosen: model.predict([paths[n] for n in chosen]),
        "recordings",
    )


def _holds_curves(options: Namespace) -> bool:
    """The .ts format, or many numbers a line with a repeating whole-number label first."""
    suffix = os.path.splitext(options.data)[1].lower()
    as_table = any(getattr(options, name) not in (None, []) for name in common.TABLE_OPTIONS)
    if suffix in (".ts", ".arff") or as_table or suffix not in (".txt", ".tsv", ""):
        return suffix in (".ts", ".arff")
    lines = read_text(options.data, options.encoding)[0].split("\n", 200)[:200]
    rows = [cells for line in lines if (cells := line.replace(",", " ").split())]
    try:
        first = np.array(rows[0], np.float64)
        labels = np.array([cells[0] for cells in rows], np.float64)
    except (ValueError, IndexError):
        return False
    is_numbered_header = (np.diff(first) == 1).all()
    return (
        len(first) > 8
        and not is_numbered_header
        and not (labels % 1).any()
        and len(set(labels)) <= 0.8 * len(rows)
    )


def _held_out(job: Job, share: float, seed: int) -> NDArray[np.bool_]:
    """A share of each class, which always keeps one member to train on."""
    group_of = np.arange(len(job.targets)) if job.copies is None else job.copies
    firsts = np.unique(group_of, return_index=True)[1]
    rng, held = np.random.default_rng(seed), np.zeros(len(firsts), bool)
    strata = (
        np.unique(job.targets[firsts], return_inverse=True)[1] if job.has_classes else held.copy()
    )
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(len(members) - 1, max(share > 0, round(share * len(members))))]] = True
    return held[group_of]


def _run_in_parts(parquet: Parquet, options: Namespace) -> None:
    choices, say_once = _choose(sample := parquet.sample(), options), cache(say)
    if choices.has_classes:
        _check_classes(choices.read(sample, lambda _: None)[1])
    del sample
    parts, share = parquet.parts(), min(options.holdout, _MOST_SCORED / parquet.n_rows)

    def load(is_held: bool | None, number: int) -> Chunk:
        chunk = Chunk(*choices.read(parts[number](), say_once))
        draws = np.random.default_rng([options.seed, number]).random(len(chunk.X))
        return chunk if is_held is None else chunk.take((draws < share) == is_held)

    def train(is_held: bool | None) -> Any:
        loaders = [partial(load, is_held, number) for number in range(len(parts))]
        return fit_columns(
            choices.estimator(options), choices.columns, loaders, choices.targets, True
        )

    result = "No held-out score: --holdout is 0."
    if share:
        say(f"Training on all but {share:.2%} of {parquet.n_rows:,} rows, to score on those.")
        model, held = train(False)._model, Chunk.join([load(True, n) for n in range(len(parts))])
        found = common.scores(held.y, model.predict(held.X, options.jobs), choices.has_classes)
        result = f"Held-out {common.format_scores(found)} on {len(held.y):,} rows"
    say(f"Training on all {parquet.n_rows:,} rows.")
    train(None).save(options.output)
    say(f"Saved {options.output}.")
    print(result)


def run(options: Namespace) -> None:
    if not 0 <= options.holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {options.holdout}.")
    common.check_output(options.output, options.data)
    has_speakers = os.path.isdir(options.data) and not is_parquet(options.data)
    if (task := _TASK_OF_LOSS.get(options.loss)) and not has_speakers:
        if options.task not in (None, task):
            raise ValueError(f"--loss {options.loss} is for {task}.")
        options.task = task
    kind = options.format or (
        "speakers"
        if has_speakers
        else "curves"
        if not is_parquet(options.data) and _holds_curves(options)
        else "table"
    )
    if kind == "curves" and not options.format:
        say(f"Reading {options.data} as curves; --format overrides this.")
    if kind == "table" and (parquet := common.open_parquet(options)) and parquet.is_large:
        return _run_in_parts(parquet, options)
    job = {"table": _table_job, "curves": _curves_job, "speakers": _speakers_job}[kind](options)
    if job.has_classes and kind != "speakers":
        _check_classes(job.targets)
    held = _held_out(job, options.holdout, options.seed)
    result = "No held-out score: " + (
        f"there are too few {job.noun}." if options.holdout else "--holdout is 0."
    )
    if held.any():
        say(
            f"Training on {np.count_nonzero(~held):,} {job.noun}, to score on the other "
            f"{held.sum():,}."
        )
        predicted = job.predict(job.train(np.flatnonzero(~held)), np.flatnonzero(held))
        found = common.scores(job.targets[held], predicted, job.has_classes)
        result = f"Held-out {common.format_scores(found)} on {held.sum():,} {job.noun}"
    say(f"Training on all {len(held):,} {job.noun}.")
    job.train(np.arange(len(held))).save(options.output)
    say(f"Saved {options.output}.")
    print(result)
