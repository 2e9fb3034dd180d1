"""Decides which columns are inputs, and learns their fill values and categories."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import OneHotEncoder

from .._io.tables.table import Notify, Table, loosely
from .._model.columns import Column

MAX_CATEGORIES = 100
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|key))$|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(
    r"\b(row|index|idx|number|no|nr|num|sample|case|record|unnamed\d*)\b|^#$"
)
_DATE = re.compile(
    r"(\d{1,4}[-/. ](\d{1,2}|[^\W\d]{3,9})[-/. ]+\d{1,4}|[^\W\d]{3,9}\.? \d{1,2},? \d{4})([ T,].*)?"
)


def holds_numbers(table: Table, name: str) -> bool:
    """Whether most of the cells that are not missing are numbers."""
    values, strays = table.try_numbers(name)
    return bool(np.isfinite(values).sum() >= strays.sum())


def _counts_rows(name: str, values: NDArray, is_first_of_many: bool) -> bool:
    known = values[np.isfinite(values)]
    if len(known) < 3 or (known != np.round(known)).any():
        return False
    steps_of_one, distinct = np.mean(np.diff(known) == 1), np.unique(known)
    is_permutation = len(distinct) == len(known) == np.ptp(known) + 1 and distinct[0] in (0, 1)
    if _ID_NAME.search(name):
        return 2 * len(distinct) > len(known)
    if _COUNTER_NAME.search(loosely(name)):
        return (
            steps_of_one >= 0.8
            or is_permutation
            or (name.startswith("unnamed") and len(distinct) == len(known))
        )
    return is_first_of_many and is_permutation


def _why_useless(table: Table, name: str, as_text: bool, is_first_of_many: bool) -> str | None:
    if not as_text:
        values = table.try_numbers(name).values
        if np.isnan(values).all():
            return "empty"
        return "an identifier" if _counts_rows(name, values, is_first_of_many) else None
    distinct, places = table.texts(name)
    words = [text for text in distinct if text]
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in words[:1000]) > len(words[:1000]):
        return "dates"
    n_filled = np.count_nonzero(places) if "" in distinct else len(places)
    return "an identifier or free text" if len(words) > 8 and 2 * len(words) > n_filled else None


def choose_inputs(
    table: Table, names: list[str], text: Collection[str], keep: Collection[str], notify: Notify
) -> dict[str, bool]:
    """The columns to use, each with whether it is text."""
    chosen, left_out = {}, []
    for name in names:
        as_text = name in text or not holds_numbers(table, name)
        is_first_of_many = len(names) > 2 and name == next(iter(table.columns))
        if name not in keep and (reason := _why_useless(table, name, as_text, is_first_of_many)):
            left_out.append(f"{name!r} ({reason})")
            continue
        if not as_text:
            table.numbers(name, " Correct it, or name the column in --text or --drop.")
        chosen[name] = as_text
    if left_out:
        notify(f"Left out {', '.join(left_out)}; --keep overrides this.")
    if not chosen:
        raise ValueError(
            f"{table.source} has no input columns. If that is wrong, check --sep or use --keep."
        )
    if categorical := [repr(name) for name, as_text in chosen.items() if as_text]:
        notify(f"Treating {', '.join(categorical)} as categories.")
    return chosen


def learn_columns(table: Table, inputs: dict[str, bool], rows: NDArray) -> list[Column]:
    """Fill values and categories, from `rows` alone."""
    columns: list[Column] = []
    for name, as_text in inputs.items():
        if as_text:
            distinct, places = table.texts(name)
            encoder = OneHotEncoder(max_categories=MAX_CATEGORIES + 1).fit(places[rows, None])
            rare = encoder.infrequent_categories_[0]
            common = np.setdiff1d(encoder.categories_[0], [] if rare is None else rare)
            columns.append({"name": name, "categories": [distinct[place] for place in common]})
        else:
            values = table.numbers(name)[rows]
            fill = 0.0 if np.isnan(values).all() else float(np.nanmedian(values))
            columns.append({"name": name, "fill": fill})
    return columns
