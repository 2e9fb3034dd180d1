"""Turns a table's columns into a model's inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .table import Notify, Table

MAX_INPUT_VALUES = 1_000_000_000

#: {"name", "fill"} for numbers, {"name", "categories"} for text: plain JSON.
Column = dict[str, Any]


def width_of(columns: list[Column]) -> int:
    return sum(len(column["categories"]) if "categories" in column else 1 for column in columns)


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


def encode(table: Table, columns: list[Column], notify: Notify) -> NDArray[np.float64]:
    """The model's inputs for every row. Columns are found by name."""
    if table.n_rows * width_of(columns) > MAX_INPUT_VALUES:
        raise ValueError(
            f"{table.source} would give more than the limit of {MAX_INPUT_VALUES:,} input values."
        )
    names = [table.require(column["name"]) for column in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"{table.source} lacks one of the columns {[c['name'] for c in columns]}.")
    inputs, at, n_filled = np.empty((width_of(columns), table.n_rows)), 0, 0
    for name, column in zip(names, columns, strict=True):
        block = inputs[at : at + width_of([column])]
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
