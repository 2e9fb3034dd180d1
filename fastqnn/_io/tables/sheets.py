"""A spreadsheet as CSV, so that titles, headers and cells are then read as in any text."""

import csv
import io
import os
from typing import Any

from ..._support.extras import require
from .table import Notify


def is_spreadsheet(path: str | os.PathLike) -> bool:
    with open(path, "rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # One line a row keeps the lines' numbers those of the sheet.
        return " ".join(value.splitlines())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def sheet_as_csv(path: str | os.PathLike, notify: Notify) -> str:
    """The first sheet that has any cells."""
    calamine = require("python_calamine", "files")
    try:
        with open(path, "rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = filter(lambda sheet: sheet.height, map(book.get_sheet_by_name, book.sheet_names))
        if (sheet := next(sheets, None)) is None:
            raise ValueError(f"{path} is empty.")
        rows = sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError:
        raise ValueError(
            f"{path} is a damaged spreadsheet, or a ZIP archive to unpack first."
        ) from None
    if len(book.sheet_names) > 1:
        notify(f"Read the sheet {sheet.name!r} of {path}, which has {len(book.sheet_names)}.")
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(_cell, row) for row in rows
    )
    return text.getvalue()
