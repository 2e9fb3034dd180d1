"""CSV in which text stays text, also in a spreadsheet."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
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


def format_csv(columns: Mapping[str, Sequence | np.ndarray], has_header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([map(_inert, columns)] * has_header)
    writer.writerows(zip(*map(_cells, columns.values()), strict=True))
    return text.getvalue()


def write_csv(path: str | os.PathLike, parts: Iterable[Mapping], labels: Iterable = ()) -> None:
    """Each part has the same columns. `labels` are the texts that later parts may hold."""
    with replacing(path) as file:
        for number, columns in enumerate(parts):
            text = format_csv(columns, has_header=not number)
            # Excel reads UTF-8 only after a byte-order mark.
            is_plain = number or (text.isascii() and all(str(label).isascii() for label in labels))
            file.write(text.encode("utf-8" if is_plain else "utf-8-sig", "surrogateescape"))
