"""The front ends for tables. They give a row of numbers, in which NaN is a gap."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io.tables.table import Notify, Table
from .model import FrontEnd, are_texts, check_parts

MAX_INPUT_VALUES = 1_000_000_000
#: In seconds. A date gives its time since 1970, and its place within some of these.
PERIODS = {"": 0.0, "year": 365.2425 * 86400, "week": 7 * 86400.0, "day": 86400.0}

#: Plain JSON: a "name", and "categories" for text or "periods" for dates. With no periods, unused.
#: Numbers may have the "unit" that they were written with, or None if that is not known.
Column = dict[str, Any]


def _folded(text: str) -> str:
    """Without its case, and without the zeros that typing a code as a number adds or drops."""
    return re.sub(r"^(-?)0*(\d+)(\.0*)?$", r"\1\2", text.casefold())


def match_texts(texts: list[str], known: dict[str, int]) -> NDArray[np.intp]:
    """Each text's number in `known`, exactly or else but for its spelling; -1 if it has none."""
    folded: dict[str, int] = {}
    for text, place in () if known.keys() >= set(texts) else known.items():
        folded[_folded(text)] = -1 if _folded(text) in folded else place
    return np.array(
        [known[text] if text in known else folded.get(_folded(text), -1) for text in texts], np.intp
    )


def _codes(table: Table, name: str, known: dict[str, int], notify: Notify) -> NDArray:
    distinct, places = table.texts(name)
    codes = match_texts(distinct, known)
    is_foreign = np.array([table.has_assumed_encoding and not t.isascii() for t in distinct])
    if is_foreign.any() and (codes[is_foreign] < 0).all() and not "".join(known).isascii():
        cell = table.describe(name, int(is_foreign[places].argmax()))
        raise ValueError(
            f"{cell} and its like are unknown to the model. Give the file's --encoding."
        )
    if unseen := [distinct[place] or "(empty)" for place in np.flatnonzero(codes < 0)[:6]]:
        shown = ", ".join(repr(text[:40]) for text in unseen[:5]) + ", ..." * (len(unseen) > 5)
        notify(
            f"Column {name!r} has categories that the model does not know, taken as unknown: "
            f"{shown}."
        )
    return np.where(codes < 0, np.nan, codes)[places]


def _numbers(table: Table, name: str, unit: str | None) -> NDArray:
    """Bare numbers are taken to be in the model's unit, except that 0.6 may or may not be 60%."""
    values, given = table.numbers(name), table.try_numbers(name).unit
    is_clash = unit is not None and given != unit and ("%" in (given, unit) or (given and unit))
    if is_clash and np.nan_to_num(values).any():
        found, wanted = (f"in {one}" if one else "without a unit" for one in (given, unit))
        raise ValueError(f"Column {name!r} of {table.source} is {found}, but was trained {wanted}.")
    return values


def _is_sound(column: Column) -> bool:
    categories = column.get("categories", [""])
    return (
        column.keys() - {"name"} in (set(), {"unit"}, {"categories"}, {"periods"})
        and isinstance(column.get("unit"), str | None)
        and are_texts(categories, len({*categories}) or 1)
        and all(period in PERIODS for period in column.get("periods", ()))
    )


@dataclass(frozen=True, eq=False)
class Numbers(FrontEnd):
    """Columns of numbers, which are the inputs as they stand."""

    takes = "table"
    n_columns: int
    names: list[str] | None = None

    def __post_init__(self) -> None:
        check_parts(names=type(self.n_columns) is int and are_texts(self.names, self.n_columns))

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def input_names(self) -> list[str]:
        return self.names or [f"x{number}" for number in range(self.width)]

    @property
    def numeric_names(self) -> list[str]:
        return self.names or []

    source_names, known_texts = input_names, ()

    def encode(self, table: Table, notify: Notify, n_targets: int = 0) -> NDArray[np.float64]:
        names = table.match(self.names, self.n_columns, n_targets)
        return np.column_stack([*map(table.numbers, names)])

    def exported(self) -> dict[str, Any]:
        return {"input_names": self.names}


@dataclass(frozen=True, eq=False)
class Columns(FrontEnd):
    """Numbers as they stand, each category as its place in a list, and dates in seconds."""

    takes = "table"
    columns: list[Column]
    #: False if the columns had no names of their own.
    has_names: bool = True
    #: A table may have these columns in any order, and others too.
    by_name: bool = False

    def __post_init__(self) -> None:
        check_parts(
            names=are_texts([column["name"] for column in self.columns], len(self.columns)),
            columns=all(map(_is_sound, self.columns)),
        )

    @cached_property
    def _inputs(self) -> list[tuple[int, str]]:
        """For each of the network's inputs, its column and its period."""
        numbered = enumerate(self.columns)
        return [(n, period) for n, column in numbered for period in column.get("periods", [""])]

    @cached_property
    def _known(self) -> list[dict[str, int] | None]:
        lists = (column.get("categories") for column in self.columns)
        return [texts and {text: code for code, text in enumerate(texts)} for texts in lists]

    @cached_property
    def _needs_table(self) -> bool:
        return any("periods" in column or column.get("unit") == "%" for column in self.columns)

    @property
    def width(self) -> int:
        return len(self._inputs)

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @cached_property
    def names(self) -> list[str] | None:
        return [column["name"] for column in self.columns] if self.has_names else None

    @property
    def input_names(self) -> list[str]:
        return [self.columns[n]["name"] + f" (within its {p})" * bool(p) for n, p in self._inputs]

    @property
    def numeric_names(self) -> list[str]:
        return [column["name"] for column in self.columns if column.keys() <= {"name", "unit"}]

    @property
    def source_names(self) -> list[str]:
        """For each input, the column that it comes from."""
        return [self.columns[n]["name"] for n, _ in self._inputs]

    @property
    def known_texts(self) -> set[str]:
        return {text for column in self.columns for text in column.get("categories", ())}

    @property
    def n_categories(self) -> NDArray[np.intp]:
        return np.array([len(self._known[n] or ()) for n, _ in self._inputs])

    def encode(self, table: Table, notify: Notify, n_targets: int = 0) -> NDArray[np.float64]:
        if table.n_rows * self.width > MAX_INPUT_VALUES:
            raise ValueError(
                f"{table.source} would give over the limit of {MAX_INPUT_VALUES:,} input values."
            )
        names = table.match(self.names, self.n_columns, n_targets)
        inputs = np.empty((self.width, table.n_rows))
        for row, (n, period) in zip(inputs, self._inputs, strict=True):
            table.check_readable(names[n])
            if known := self._known[n]:
                row[:] = _codes(table, names[n], known, notify)
            elif "periods" in self.columns[n]:
                row[:] = (
                    table.seconds(names[n]) % PERIODS[period] if period else table.seconds(names[n])
                )
            else:
                row[:] = _numbers(table, names[n], self.columns[n].get("unit", ""))
        return inputs.T

    def encode_plainly(self, rows: list[list]) -> NDArray[np.float64] | None:
        """A short cut for a few rows of cells. None if any needs more than a look-up."""
        if self._needs_table:
            return None
        try:
            cells = [
                [
                    known[cell if cell == cell else ""] if known else cell + 0.0
                    for cell, known in zip(row, self._known, strict=True)
                ]
                for row in rows
            ]
            return np.array(cells, np.float64)
        except (KeyError, TypeError, ValueError):
            return None

    def gradients_over_raw(self, gradients: NDArray) -> NDArray:
        """A date's parts all move with it, second for second."""
        if [n for n, _ in self._inputs] == [*range(self.n_columns)]:
            return gradients
        summed = np.zeros((*gradients.shape[:-1], self.n_columns))
        for number, (n, _) in enumerate(self._inputs):
            summed[..., n] += gradients[..., number]
        return summed

    def exported(self) -> dict[str, Any]:
        used = sorted({n for n, _ in self._inputs})
        sources = [(used.index(n), PERIODS[period]) for n, period in self._inputs]
        return {
            "input_names": [self.columns[n]["name"] for n in used],
            "categories": [self.columns[n].get("categories", []) for n in used],
            "sources": sources if len(sources) > len(used) else None,
            "takes_any_gap": True,
        }
