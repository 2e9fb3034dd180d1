"""Decides which columns are inputs, and of what kind."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from .._io.tables.table import Notify, Table, is_text, loosely
from .._model.columns import PERIODS, Column

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|key))$|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(
    r"\b(row|index|idx|number|no|nr|num|sample|case|record|unnamed\d*)\b|^#$"
)
_SUBJECT_NAME = re.compile(r"^(patient|subject|participant|person|customer|user|speaker|animal)$")
_TIME_NAME = re.compile(
    r"\b(t|time|second|minute|hour|day|week|month|quarter|year|age|step|period|cycle|epoch)s?\b"
)
_DATE = re.compile(
    r"(\d{1,4}[-/. ](\d{1,2}|[^\W\d]{3,9})[-/. ]+\d{1,4}|[^\W\d]{3,9}\.? \d{1,2},? \d{4})([ T,].*)?"
)


def holds_numbers(table: Table, name: str) -> bool:
    """Whether most of the cells that are not missing are numbers."""
    values, strays, _ = table.try_numbers(name)
    return bool(np.isfinite(values).sum() >= strays.sum())


def _counts_rows(name: str, values: NDArray, is_first_of_many: bool) -> bool:
    known = values[np.isfinite(values)]
    if len(known) < 3 or (known != np.round(known)).any():
        return False
    steps_of_one, distinct = np.mean(np.diff(known) == 1), np.unique(known)
    is_permutation = len(distinct) == len(known) == np.ptp(known) + 1 and distinct[0] in (0, 1)
    if _ID_NAME.search(name):
        return 2 * len(distinct) > len(known)
    if _TIME_NAME.search(loosely(name)):
        return False
    if _COUNTER_NAME.search(loosely(name)):
        return (
            steps_of_one >= 0.8
            or is_permutation
            or (name.startswith("unnamed") and len(distinct) == len(known))
        )
    return is_first_of_many and is_permutation


def _hardly_repeats(table: Table, name: str) -> bool:
    distinct, places = table.texts(name)
    counts = np.bincount(places)["" in distinct :]
    return len(counts) > 8 and 2 * np.count_nonzero(counts == 1) > counts.sum()


def _why_useless(table: Table, name: str, as_text: bool, is_first_of_many: bool) -> str | None:
    if name in table.unreadable:
        return "neither numbers nor text"
    if not as_text:
        values = table.try_numbers(name).values
        if np.isnan(values).all():
            return "empty"
        return "an identifier" if _counts_rows(name, values, is_first_of_many) else None
    if table.holds_dates(name):
        return None
    words = [text for text in table.texts(name)[0] if text]
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in words[:1000]) > len(words[:1000]):
        return "dates that are not written as 2024-12-31"
    return "an identifier or free text" if _hardly_repeats(table, name) else None


def choose_inputs(
    table: Table, names: list[str], text: Collection[str], keep: Collection[str], notify: Notify
) -> dict[str, str]:
    """For a file: the columns to use, each with its kind."""
    chosen, left_out = {}, []
    for name in names:
        as_text = name in text or name in table.categorical or table.holds_codes(name)
        as_text = as_text or not holds_numbers(table, name)
        is_first_of_many = len(names) > 2 and name == next(iter(table.columns))
        if name not in keep and (reason := _why_useless(table, name, as_text, is_first_of_many)):
            left_out.append(f"{name!r} ({reason})")
            continue
        if not as_text:
            table.numbers(name, " Correct it, or name the column in --text or --drop.")
        is_date = as_text and name not in text and table.holds_dates(name)
        chosen[name] = "dates" if is_date else "categories" if as_text else "numbers"
    if left_out:
        notify(f"Left out {', '.join(left_out)}; --keep overrides this.")
    if not chosen:
        raise ValueError(
            f"{table.source} has no input columns. If that is wrong, check --sep or use --keep."
        )
    if categorical := [repr(name) for name, kind in chosen.items() if kind == "categories"]:
        notify(f"Treating {', '.join(categorical)} as categories.")
    return chosen


def _kind(table: Table, name: str) -> str:
    if table.holds_dates(name):
        return "dates"
    if not is_text(table.columns[name]):
        return "numbers"
    if name in table.unreadable:
        return "unused"
    if not (table.holds_codes(name) or name in table.categorical):
        with suppress(ValueError):
            if not table.try_numbers(name).strays.any():
                return "numbers"
    return "unused" if _hardly_repeats(table, name) else "categories"


def choose_kinds(table: Table, names: list[str], notify: Notify) -> dict[str, str]:
    """For a frame, whose columns are all meant as inputs."""
    kinds = {name: _kind(table, name) for name in names}
    if unused := [name for name, kind in kinds.items() if kind == "unused"]:
        if len(unused) == len(names):
            return dict.fromkeys(names, "categories")
        notify(f"Left out {unused}: they hold neither numbers nor text that repeats.")
    return kinds


def _periods(seconds: NDArray) -> list[str]:
    """Those that the dates go through at least twice, and vary within."""
    known = seconds[np.isfinite(seconds)]
    return [""] + [
        name
        for name, length in PERIODS.items()
        if length and len(known) and np.ptp(known) >= 2 * length and np.ptp(known % length) > 0
    ]


def learn_columns(table: Table, kinds: dict[str, str]) -> list[Column]:
    columns: list[Column] = []
    for name, kind in kinds.items():
        columns.append({"name": name})
        if kind == "categories":
            distinct, places = table.texts(name)
            commonest = np.argsort(-np.bincount(places), kind="stable")
            columns[-1]["categories"] = [distinct[place] for place in commonest]
        elif kind != "numbers":
            columns[-1]["periods"] = _periods(table.seconds(name)) if kind == "dates" else []
        elif unit := table.try_numbers(name).unit:
            columns[-1]["unit"] = unit
    return columns


def repeated_identifier(table: Table, names: list[str], targets: NDArray) -> str | None:
    """A column that seems to name the subjects of several rows each. `targets` has one a row."""
    for name in names:
        if not (is_text(table.columns[name]) or _ID_NAME.search(name)):
            continue
        if name not in table.categorical and holds_numbers(table, name):
            values = table.try_numbers(name).values[:1000]
            if (values[np.isfinite(values)] % 1).any():
                continue
        _, firsts, places = np.unique(table.texts(name)[1], True, True)
        if max(20, table.n_rows / 200) <= len(firsts) <= 0.7 * table.n_rows:
            is_alike = (targets == targets[firsts[places]]).all() and len(set(targets)) < len(
                firsts
            )
            if is_alike or _ID_NAME.search(name) or _SUBJECT_NAME.search(loosely(name)):
                return name
    return None
