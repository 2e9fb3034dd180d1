"""CSV in which text stays text, also in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .atomic import replacing

_FORMULA = re.compile(r"[\t\r]|\s*([=@]|[-+](?!\d+(\.\d+)?$).)", re.DOTALL)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _cells(column: Any) -> list:
    values = column.tolist() if isinstance(column, np.ndarray) else list(column)
    safe = (
        {text: _inert(text) for text in set(values)}
        if not isinstance(column, np.ndarray) or column.dtype.kind in "OU"
        else {}
    )
    return [safe[value] for value in values] if any(k is not v for k, v in safe.items()) else values


def format_csv(columns: Mapping[str, Sequence | np.ndarray]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    return text.getvalue()


def write_csv(path: str | os.PathLike, columns: Mapping[str, Sequence | np.ndarray]) -> None:
    text = format_csv(columns)
    with replacing(path) as file:
        # Excel reads UTF-8 only after a byte-order mark.
        file.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "surrogateescape"))
