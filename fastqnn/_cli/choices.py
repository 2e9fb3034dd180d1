"""For `fastqnn fit`: the estimator's settings, the task, and what a table's columns are for."""

import re
import zlib
from argparse import Namespace
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._fit.chunks import Chunk
from .._fit.columns import choose_inputs, holds_numbers, learn_columns, repeated_identifier
from .._io.tables.table import Notify, Table, loosely
from .._model.columns import Columns, match_texts
from . import common, say

_MOST_NUMBERED_CLASSES = 30
_MOST_CLASSES = 1000
_CLASS_NAME = re.compile(r"\b(class|label|type|kind|code|category|group|digit)\b")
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


def settings(options: Namespace) -> dict[str, Any]:
    given = {name: getattr(options, option) for option, name in _SETTINGS.items()}
    return {"verbose": int(not options.quiet)} | {k: v for k, v in given.items() if v is not None}


def class_weights(options: Namespace, targets: NDArray, has_classes: bool) -> dict[str, Any]:
    """As a setting, with the labels as the targets have them."""
    if not has_classes:
        common.refuse_options(options, ("class_weight",), "regression")
    if not isinstance(given := options.class_weight, dict):
        return {"class_weight": given} if given else {}
    labels = np.unique(targets).tolist()
    places = match_texts([*given], {str(label): n for n, label in enumerate(labels)})
    if (places < 0).any():
        raise ValueError(
            f"--class-weight names {[*given][places.argmin()]!r}, but the classes are {labels}."
        )
    weights = dict(zip((labels[n] for n in places), given.values(), strict=True))
    return {"class_weight": dict.fromkeys(labels, 1.0) | weights}


def _look_like_counts(frequencies: NDArray) -> bool:
    """They rise to one peak, but for chance, and then thin out."""
    peak, noise = frequencies.argmax(), 2 * np.sqrt(frequencies[1:] + frequencies[:-1])
    away = np.diff(frequencies) * np.where(np.arange(len(noise)) < peak, -1, 1)
    return (
        len(frequencies) > 3 and (away <= noise).all() and 8 * frequencies[-1] < frequencies[peak]
    )


def _look_like_classes(name: str, values: NDArray) -> bool:
    """Few whole numbers, each repeated, and closely spaced as codes are; not years or counts."""
    known = values[np.isfinite(values)]
    distinct, frequencies = np.unique(known, return_counts=True)
    if not 0 < len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(known) / 2) or (known % 1).any():
        return False
    are_years = len(distinct) > 2 and 1800 <= distinct[0] < distinct[-1] <= 2100
    if (are_years or _look_like_counts(frequencies)) and not _CLASS_NAME.search(loosely(name)):
        return False
    return len(distinct) <= 3 or (
        len(distinct) <= len(known) / 4 and np.ptp(distinct) < 2 * len(distinct)
    )


def settle_task(options: Namespace, inferred: bool, subject: str) -> bool:
    has_classes = inferred if options.task is None else options.task == "classification"
    how = "as asked" if options.task else "inferred; --task overrides this"
    say(f"Task: {'classification' if has_classes else 'regression'} of {subject} ({how}).")
    return has_classes


def check_classes(targets: NDArray) -> None:
    labels = np.unique(targets).astype(str).tolist()
    count, spellings = len(labels), Counter(label.casefold() for label in labels)
    if alike := [label for label in labels if spellings[label.casefold()] > 1]:
        say(f"These are taken as different classes, though only their case differs: {alike[:10]}.")
    if count > _MOST_CLASSES or (count > 20 and count > 0.8 * len(targets)):
        raise ValueError(
            f"The target has {count:,} different values in {len(targets):,} rows, which is too "
            "many for classes. Choose another --target, or --task regression."
        )


def _splitting_columns(options: Namespace) -> list[str]:
    return [name for name in (options.groups, options.time_order) if isinstance(name, str)]


def _target_names(table: Table, options: Namespace) -> list[str]:
    if options.target:
        return list(dict.fromkeys(map(table.require, options.target)))
    dropped = set(map(table.require, [*options.drop, *_splitting_columns(options)]))
    dropped |= table.unreadable.keys()
    names = [name for name in table.columns if name not in dropped][-1:] or list(table.columns)[-1:]
    say(f"Target: {names[0]!r}, the last column; --target chooses another.")
    return names


def _times(table: Table, name: str) -> NDArray:
    times = table.numbers(name) if holds_numbers(table, name) else table.seconds(name)
    if np.isnan(times).any():
        raise ValueError(f"{table.describe(name, int(np.isnan(times).argmax()))} gives no time.")
    return times


def _groups(table: Table, name: str) -> NDArray:
    """A number for each value, the same in any part of a file."""
    distinct, places = table.texts(name)
    if not distinct[0]:
        raise ValueError(f"{table.describe(name, int(places.argmin()))} names no group.")
    return np.array([zlib.crc32(text.encode("utf-8", "replace")) for text in distinct])[places]


class Choices(NamedTuple):
    columns: Columns
    targets: list[str]
    has_classes: bool
    is_literal: bool
    #: The columns that decide which rows are held out.
    groups: str | None
    times: str | None

    def read(self, table: Table, notify: Notify = say) -> tuple[Chunk, NDArray | None]:
        """The rows that have a target, and their times."""
        rows, y = common.read_targets(
            table, self.targets, self.has_classes, self.is_literal, notify
        )
        groups = _groups(table, self.groups)[rows] if self.groups else None
        times = _times(table, self.times)[rows] if self.times else None
        return Chunk(self.columns.encode(table, notify)[rows], y, None, groups), times


def choose(table: Table, options: Namespace) -> Choices:
    names = _target_names(table, options)
    drop, keep, text = (
        set(map(table.require, given)) for given in (options.drop, options.keep, options.text)
    )
    is_text = names[0] in text or table.holds_codes(names[0]) or not holds_numbers(table, names[0])
    if not is_text and options.task != "classification":
        table.numbers(names[0], " Correct it, or give --task classification.")
    inferred = len(names) == 1 and (
        is_text or _look_like_classes(names[0], table.try_numbers(names[0]).values)
    )
    has_classes = settle_task(options, inferred, ", ".join(map(repr, names)))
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
    groups, times = (
        table.require(n) if isinstance(n, str) else None
        for n in (options.groups, options.time_order)
    )
    # A group's name is no input: new rows will come from other groups.
    unused = {*names, *drop, *({groups} - keep - text)}
    others = [name for name in table.columns if name not in unused]
    columns = Columns(
        learn_columns(table, choose_inputs(table, others, text, keep | text, say)), by_name=True
    )
    others = [name for name in table.columns if name not in names]
    if not groups and (subject := repeated_identifier(table, others, table.texts(names[0])[1])):
        say(
            f"Several rows share each {subject!r}. If new rows will have other ones, give --groups "
            f"{subject!r}, or the held-out score will flatter the model."
        )
    return Choices(columns, names, has_classes, names[0] in text, groups, times)
