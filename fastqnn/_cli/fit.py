"""`fastqnn fit`: score a model on held-out data, then train the one to keep on all of it."""

import os
import warnings
from argparse import Namespace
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
from .._io.archive import is_model_file
from .._io.tables.parquet import Parquet, is_parquet
from .._io.tables.sheets import is_spreadsheet
from .._io.text import is_number, read_text
from . import common, say
from .choices import Choices, check_classes, choose, class_weights, settings, settle_task
from .scores import headline

_MOST_SCORED = 100_000
_TASK_OF_LOSS = {"huber": "regression", "poisson": "regression", "log": "classification"}


class Job(NamedTuple):
    targets: NDArray
    has_classes: bool
    #: Both take places in `targets`.
    train: Callable[[NDArray], Any]
    predict: Callable[[Any, NDArray], NDArray]
    noun: str
    #: Rows that share a number stay on one side of the split.
    groups: NDArray | None = None
    times: NDArray | None = None


def _estimator_for(choices: Choices, targets: NDArray, options: Namespace) -> Callable[[], Any]:
    given = settings(options) | class_weights(options, targets, choices.has_classes)
    return partial(QNNClassifier if choices.has_classes else QNNRegressor, **given)


def _copies(X: NDArray, targets: NDArray, has_classes: bool) -> NDArray:
    numbered = (
        np.unique(targets, return_inverse=True)[1] if has_classes else targets.reshape(len(X), -1)
    )
    samples = Samples(X, numbered, np.ones(len(X)))
    scaling = Scaling.measure(np.nan_to_num(X), samples.weights, "standard")
    return group_copies(samples, scaling, np.arange(len(X)))


def _table_job(options: Namespace) -> Job:
    choices = choose(table := next(common.open_tables(options)), options)
    (rows, times), has_classes = choices.read(table), choices.has_classes
    estimator = _estimator_for(choices, rows.y, options)

    def train(chosen: NDArray) -> Any:
        return fit_columns(
            estimator(), choices.columns, [lambda: rows.take(chosen)], choices.targets
        )

    def predict(fitted: Any, chosen: NDArray) -> NDArray:
        with warnings.catch_warnings():
            # The model that is kept will have seen these rows' gaps.
            warnings.simplefilter("ignore")
            return fitted._model.predict(rows.X[chosen], options.jobs)

    groups = _copies(rows.X, rows.y, has_classes) if rows.groups is None else rows.groups
    return Job(rows.y, has_classes, train, predict, "rows", groups, times)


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
    has_classes = settle_task(options, inferred, "the curves")
    if not (has_classes or are_numbers):
        raise ValueError(
            f"Regression needs numbers, but {options.data} has labels such as {str(targets[0])!r}."
        )
    if not has_classes:
        targets = targets.astype(np.float64)
    elif targets.dtype.kind == "f":
        targets = targets.astype(str)
    y, given = targets, settings(options) | class_weights(options, targets, has_classes)

    def some(chosen: NDArray) -> dict[str, Any]:
        return {"X": [cases[n] for n in chosen], "times": times and [times[n] for n in chosen]}

    def train(chosen: NDArray) -> Any:
        estimator = (ProcessClassifier if has_classes else ProcessRegressor)(**given)
        return estimator.fit(y=y[chosen], **some(chosen))

    return Job(y, has_classes, train, lambda model, chosen: model.predict(**some(chosen)), "curves")


def _speakers_job(options: Namespace) -> Job:
    from .. import audio
    from .._estimators.speakers import SpeakerIdentifier

    common.refuse_options(
        options, (*common.TABLE_OPTIONS, "encoding", "task", "class_weight"), "speakers"
    )
    paths, speakers = audio.find_recordings(options.data)
    names = np.array(speakers)
    say(f"Task: identifying {len(set(speakers))} speakers from {len(paths)} recordings.")
    given = settings(options)
    running = {
        name: given.pop(name) for name in ("verbose", "random_state", "n_jobs") if name in given
    }
    usual: dict[str, Any] = {"n_hidden": 128, "n_members": 2, "class_weight": "balanced"}
    classifier = QNNClassifier(**usual | given) if given else None

    def train(chosen: NDArray) -> Any:
        model = SpeakerIdentifier(classifier=classifier, **running)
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
    if (
        suffix in (".ts", ".arff")
        or as_table
        or is_spreadsheet(options.data)
        or suffix not in (".txt", ".tsv", "")
    ):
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


def _latest(times: NDArray, groups: NDArray | None, share: float) -> NDArray[np.bool_]:
    """A group goes by the time of its first row. Rows of one time stay together."""
    if groups is not None:
        group_of = np.unique(groups, return_inverse=True)[1]
        np.minimum.at(firsts := np.full(len(times), np.inf), group_of, times)
        times = firsts[group_of]
    return times > np.quantile(times, 1 - share, method="lower")


def _held_out(job: Job, options: Namespace) -> NDArray[np.bool_]:
    """The latest rows; or a share of each class, which always keeps one member to train on."""
    share, numbers = options.holdout, np.arange(len(job.targets))
    if options.time_order:
        groups = job.groups if options.groups else None
        return _latest(numbers if job.times is None else job.times, groups, share)
    _, firsts, group_of = np.unique(numbers if job.groups is None else job.groups, True, True)
    rng, held = np.random.default_rng(options.seed), np.zeros(len(firsts), bool)
    strata = (
        np.unique(job.targets[firsts], return_inverse=True)[1] if job.has_classes else held.copy()
    )
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        held[members[: min(len(members) - 1, max(share > 0, round(share * len(members))))]] = True
    return held[group_of]


def _run_in_parts(parquet: Parquet, options: Namespace) -> None:
    choices, say_once = choose(sample := parquet.sample(), options), cache(say)
    rows, times = choices.read(sample, lambda _: None)
    if choices.has_classes:
        check_classes(rows.y)
    if options.groups and options.time_order:
        raise ValueError("Parquet that is read in parts takes --groups or --time-order, not both.")
    estimator, seen = _estimator_for(choices, rows.y, options), rows.y
    del sample, rows
    parts, share = parquet.parts(), min(options.holdout, _MOST_SCORED / parquet.n_rows)
    starts = np.cumsum([0, *(count for _, count in parquet.groups)])
    last_seen = (1 - share) * parquet.n_rows if times is None else np.quantile(times, 1 - share)

    def load(is_held: bool | None, number: int) -> Chunk:
        chunk, when = choices.read(parts[number](), say_once)
        if options.time_order:
            held = (starts[number] + np.arange(len(chunk.X)) if when is None else when) > last_seen
        elif chunk.groups is not None:
            held = (chunk.groups + options.seed) * 0.6180339887498949 % 1 < share
        else:
            held = np.random.default_rng([options.seed, number]).random(len(chunk.X)) < share
        return chunk if is_held is None else chunk.take(held == is_held)

    def train(is_held: bool | None) -> Any:
        loaders = [partial(load, is_held, number) for number in range(len(parts))]
        return fit_columns(estimator(), choices.columns, loaders, choices.targets, True)

    result = "No held-out score: " + ("no row could be held out." if share else "--holdout is 0.")
    if share and len((held := Chunk.join([load(True, n) for n in range(len(parts))])).y):
        say(f"Training on all but {len(held.y):,} of {parquet.n_rows:,} rows, to score on those.")
        predicted = train(False)._model.predict(held.X, options.jobs)
        result = f"Held-out {headline(held.y, predicted, seen, choices.has_classes, 'rows')}"
    say(f"Training on all {parquet.n_rows:,} rows.")
    train(None).save(options.output)
    say(f"Saved {options.output}.")
    print(result)


def run(options: Namespace) -> None:
    if not 0 <= options.holdout < 1:
        raise ValueError(f"--holdout must be at least 0 and below 1, got {options.holdout}.")
    common.check_output(options.output, options.data)
    if (
        os.path.isfile(options.output)
        and os.path.getsize(options.output)
        and not is_model_file(options.output)
    ):
        raise ValueError(f"{options.output} is not a fastqnn model, so it is not replaced.")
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
        check_classes(job.targets)
    held = _held_out(job, options)
    result = "No held-out score: " + (
        f"there are too few {job.noun}." if options.holdout else "--holdout is 0."
    )
    if held.any():
        say(
            f"Training on {np.count_nonzero(~held):,} {job.noun}, to score on the other "
            f"{held.sum():,}."
        )
        predicted = job.predict(job.train(np.flatnonzero(~held)), np.flatnonzero(held))
        truth, seen = job.targets[held], job.targets[~held]
        result = f"Held-out {headline(truth, predicted, seen, job.has_classes, job.noun)}"
    say(f"Training on all {len(held):,} {job.noun}.")
    job.train(np.arange(len(held))).save(options.output)
    say(f"Saved {options.output}.")
    print(result)
