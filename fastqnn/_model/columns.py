"""The front ends for tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io.tables.table import Notify, Table, arrow
from .model import FrontEnd, are_texts, check_parts

MAX_INPUT_VALUES = 1_000_000_000

#: {"name", "fill"} for numbers, {"name", "categories"} for text: plain JSON.
Column = dict[str, Any]


def match_texts(texts: list[str], known: list[str]) -> NDArray[np.intp]:
    """Each text's place among `known`, exactly or else but for its case; -1 if it has none."""
    exact = {text: place for place, text in enumerate(known)}
    folded: dict[str, int] = {}
    for text, place in exact.items():
        folded[text.casefold()] = -1 if text.casefold() in folded else place
    return np.array([exact.get(text, folded.get(text.casefold(), -1)) for text in texts], np.intp)


def _one_hot(table: Table, name: str, categories: list[str], notify: Notify) -> NDArray:
    distinct, places = table.texts(name)
    codes = match_texts(distinct, categories)
    if unseen := [
        text or "(empty)" for text, code in zip(distinct, codes, strict=True) if code < 0
    ]:
        shown = ", ".join(repr(text[:40]) for text in unseen[:5]) + ", ..." * (len(unseen) > 5)
        notify(
            f"Column {name!r} has categories that the model does not know, taken as unknown: "
            f"{shown}."
        )
    return codes[places] == np.arange(len(categories))[:, None]


def _width_of(column: Column) -> int:
    return len(column["categories"]) if "categories" in column else 1


def _is_sound(column: Column) -> bool:
    if "categories" in column:
        return _width_of(column) > 0 and are_texts(column["categories"], _width_of(column))
    return isinstance(column["fill"], float) and bool(np.isfinite(column["fill"]))


@dataclass(frozen=True, eq=False)
class Numbers(FrontEnd):
    """Columns of numbers without gaps, which are the inputs as they stand."""

    takes = "table"
    n_columns: int
    names: list[str] | None = None

    def __post_init__(self) -> None:
        check_parts(names=type(self.n_columns) is int and are_texts(self.names, self.n_columns))

    @property
    def width(self) -> int:
        return self.n_columns

    @property
    def numeric_names(self) -> list[str]:
        return self.names or []

    def encode(self, table: Table, notify: Notify, n_targets: int = 0) -> NDArray[np.float64]:
        """Without names, the table must hold the inputs in order and then `n_targets` columns."""
        if self.names is None and len(table.columns) != self.width + n_targets:
            raise ValueError(
                f"The model has no column names, so the table must have its {self.width} inputs in "
                f"order{' and then the target' * bool(n_targets)}; it has {len(table.columns)} "
                "columns."
            )
        names = [*map(table.require, self.names or list(table.columns)[: self.width])]
        inputs = np.column_stack([*map(table.numbers, names)])
        for row, column in np.argwhere(np.isnan(inputs))[:1]:
            cell = table.describe(names[column], int(row))
            raise ValueError(f"{cell} is missing, and this model has no fill values.")
        return inputs

    def exported(self) -> dict[str, Any]:
        return {"input_names": self.names}


@dataclass(frozen=True, eq=False)
class Columns(FrontEnd):
    """Named columns: numbers with a value for their gaps, and categories as one-hot inputs."""

    takes = "table"
    columns: list[Column]

    def __post_init__(self) -> None:
        check_parts(
            names=are_texts(self.names, len(self.columns)),
            columns=all(map(_is_sound, self.columns)),
        )

    @property
    def width(self) -> int:
        return sum(map(_width_of, self.columns))

    @property
    def names(self) -> list[str]:
        return [column["name"] for column in self.columns]

    @property
    def numeric_names(self) -> list[str]:
        return [column["name"] for column in self.columns if "fill" in column]

    def as_table(self, X: Any) -> Table:
        if hasattr(X, "__arrow_c_stream__") or isinstance(X, Mapping):
            return Table.from_arrow(arrow().table(X))
        rows = X if isinstance(X, np.ndarray) else np.array(X, object)
        if rows.ndim != 2 or rows.shape[1] != len(self.columns):
            raise ValueError(f"Expected the columns {self.names}, got shape {rows.shape}.")
        arrays = [arrow().array(cells, from_pandas=True) for cells in rows.T]
        return Table.from_arrow(arrow().table(arrays, self.names))

    def encode(self, table: Table, notify: Notify, n_targets: int = 0) -> NDArray[np.float64]:
        """Columns are found by name, so it does not matter how many others there are."""
        if table.n_rows * self.width > MAX_INPUT_VALUES:
            raise ValueError(
                f"{table.source} would give over the limit of {MAX_INPUT_VALUES:,} input values."
            )
        names = [*map(table.require, self.names)]
        if len(set(names)) < len(names):
            raise ValueError(f"{table.source} lacks one of the columns {self.names}.")
        inputs, at, n_filled = np.empty((self.width, table.n_rows)), 0, 0
        for name, column in zip(names, self.columns, strict=True):
            block = inputs[at : at + _width_of(column)]
            at += len(block)
            if "categories" in column:
                block[:] = _one_hot(table, name, column["categories"], notify)
            else:
                block[:] = table.numbers(name)
                block[gaps := np.isnan(block)] = column["fill"]
                n_filled += int(np.count_nonzero(gaps))
        if n_filled:
            notify(f"Filled {n_filled:,} missing numbers with their columns' training medians.")
        return inputs.T

    def exported(self) -> dict[str, Any]:
        if text := [name for name in self.names if name not in self.numeric_names]:
            raise ValueError(
                f"The text columns {text} cannot be exported. Fit without them (--drop), or export "
                "model.estimator_ and give it the inputs that model.transform makes."
            )
        return {"input_names": self.names, "fills": np.array([c["fill"] for c in self.columns])}
