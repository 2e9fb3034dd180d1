"""What the sub-commands share: option checks, tables and their targets."""

import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._io.atomic import check_destination
from .._io.tables.layout import ReadOptions
from .._io.tables.parquet import Parquet, is_parquet
from .._io.tables.reading import Expected, read_table
from .._io.tables.table import Notify, Table, arrow
from .._model.file import load_model
from .._model.model import Model
from .._support.threads import count_threads
from . import say

TABLE_OPTIONS = (
    "sep",
    "decimal",
    "skip_rows",
    "header",
    "target",
    "drop",
    "keep",
    "text",
    "groups",
)


def refuse_options(options: Namespace, names: tuple[str, ...], subject: str) -> None:
    for name in names:
        if getattr(options, name, None) not in (None, []):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to {subject}.")


def check_output(output: str, *inputs: str) -> None:
    """Fail before the work, not after it, and never write over an input."""
    target = check_destination(output)
    if target.exists() and any(os.path.exists(path) and target.samefile(path) for path in inputs):
        raise ValueError(f"{output} is an input of this command. Choose another output.")


def open_parquet(options: Namespace) -> Parquet | None:
    arrow().set_cpu_count(count_threads(options.jobs))
    if not is_parquet(options.data):
        return None
    refuse_options(options, ReadOptions._fields, "Parquet")
    return Parquet(options.data)


def open_tables(options: Namespace, expected: Expected | None = None) -> Iterator[Table]:
    """The whole table or, from large Parquet, one row group after another."""
    if parquet := open_parquet(options):
        yield from (read() for read in parquet.parts())
    elif os.path.isdir(options.data):
        raise ValueError(
            f"{options.data} is a folder without Parquet files, but a table is needed."
        )
    else:
        reading = ReadOptions(*(getattr(options, name) for name in ReadOptions._fields))
        yield read_table(options.data, reading, say, expected)


def expected_by(model: Model) -> Expected:
    labels = () if model.link.classes is None else map(str, model.link.classes)
    return Expected(model.front_end.numeric_names, {*model.front_end.known_texts, *labels})


def _class_labels(table: Table, name: str, literal: bool) -> tuple[NDArray, NDArray]:
    """Whole numbers however they are written, unless a leading zero marks them as codes."""
    (values, strays, unit), (distinct, places) = table.try_numbers(name), table.texts(name, literal)
    texts = np.array(distinct)
    if literal or unit or strays.any() or table.holds_codes(name):
        known = (texts != "")[places]
        return known, texts[places[known]]
    # Among classes, "none" is one more.
    is_none = (np.strings.lower(texts) == "none")[places]
    known = np.isfinite(values) | is_none
    is_whole = (values[known] % 1 == 0).all() and (np.abs(values[known]) < 2**53).all()
    return known, values[known].astype(np.int64) if is_whole else texts[places[known]]


def read_targets(
    table: Table, names: list[str], has_classes: bool, literal: bool, notify: Notify = say
) -> tuple[NDArray, NDArray]:
    """The rows that have a target, and their targets. `literal` takes labels as they are spelt."""
    if has_classes:
        known, targets = _class_labels(table, names[0], literal)
    else:
        values = np.column_stack([table.numbers(name) for name in names])
        known = np.isfinite(values).sum(axis=1) == len(names)
        targets = values[known] if len(names) > 1 else values[known, 0]
    if not known.any():
        raise ValueError(f"No row of {table.source} has a value for {', '.join(map(repr, names))}.")
    if not known.all():
        first = table.place_of(int(known.argmin()))
        notify(
            f"Left out {np.count_nonzero(~known):,} row(s) whose target is empty or NA; the first "
            f"is on {first}."
        )
    return np.flatnonzero(known), targets


def open_model(options: Namespace) -> Model:
    model = load_model(options.model)
    kind, voices = model.front_end.takes, model.link.voices
    if kind != "table":
        refuse_options(options, TABLE_OPTIONS + ("encoding",) * (kind == "speakers"), kind)
    if kind != "speakers":
        refuse_options(options, ("unknown_below",), f"a model of {kind}")
    elif options.unknown_below is not None:
        if not 0 <= options.unknown_below <= 1:
            raise ValueError(f"--unknown-below must be from 0 to 1, got {options.unknown_below}.")
        voices = replace(voices, unknown_below=options.unknown_below)
    return replace(model, link=replace(model.link, voices=voices))


def read_curves_for(model: Model, options: Namespace) -> tuple[NDArray, NDArray | None]:
    """The network's inputs, and the file's targets."""
    from .._io.curves import read_curves

    curves = read_curves(options.data, options.encoding)
    lengths = {case.shape[1] + 1 for case in curves.cases}
    if curves.has_classes is None and lengths == {model.front_end.length}:
        raise ValueError(
            f"The curves in {options.data} are one sample short. Each line must start with a "
            "label, even a made-up one."
        )
    threads = partial(count_threads, options.jobs)
    return model.front_end.encode(curves.cases, curves.times, threads), curves.targets
