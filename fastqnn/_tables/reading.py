"""CSV, TSV and Parquet files, parsed by PyArrow."""

import os
import re
from itertools import islice
from typing import Any

import numpy as np

from .._files.text import read_text
from .layout import Layout, ReadOptions, find_layout, records
from .table import Notify, Table, arrow

_MAX_PARQUET_CELLS = 500_000_000
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def _explain_ragged(text: str, layout: Layout) -> None:
    names = layout.names
    for row in records(text, layout.sep, layout.n_lines_above):
        if (count := len(row.cells)) != len(names):
            how = (
                f"stops before column {names[count]!r}"
                if count < len(names)
                else f"runs past column {names[-1]!r}"
            )
            raise ValueError(f"line {row.line} has {count} cells, not {len(names)}: it {how}")


def _split_cells(body: str, layout: Layout) -> list[Any]:
    pa, csv, sep = arrow(), arrow(".csv"), layout.sep
    has_quotes, numbers = '"' in body, [str(k) for k in range(len(layout.names))]
    if has_quotes and f'{sep} "' in body:
        # PyArrow takes a quote for text unless it is the cell's first character.
        body = re.sub(rf'("[^"]*")|(?<={re.escape(sep)}) +(?=")', r"\1", body)

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(sep, "").strip('"').strip() else "skip"

    # One thread, because the handler runs Python and --jobs does not govern PyArrow's pool.
    return csv.read_csv(
        pa.py_buffer(body.encode()),
        csv.ReadOptions(
            use_threads=False, column_names=numbers, block_size=max(1 << 20, 256 * len(numbers))
        ),
        csv.ParseOptions(
            delimiter=sep, newlines_in_values=has_quotes, invalid_row_handler=skip_if_blank
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string()), check_utf8=False),
    ).columns


def _parse(text: str, layout: Layout) -> list[Any]:
    """The columns below the header as trimmed text, without the blank rows."""
    compute, body = arrow(".compute"), text.split("\n", layout.n_lines_above)[-1]
    try:
        columns = _split_cells(body if body.endswith("\n") else body + "\n", layout)
    except arrow().ArrowInvalid:
        _explain_ragged(text, layout)
        raise
    if (
        '"' in body
        and body.count('"') % 2
        and any(len(cells) and "\n" in cells[-1].as_py() for cells in columns)
    ):
        *_, last = records(text, layout.sep, layout.n_lines_above)
        raise ValueError(f"line {last.line} has a quote that is never closed")
    if not body.isascii() or any(mark in body for mark in ' \t"'.replace(layout.sep, "")):
        columns = [compute.utf8_trim_whitespace(cells) for cells in columns]
    # In a single column, pandas writes a missing value as a quoted empty cell.
    filled = np.full(len(columns[0]), len(columns) == 1 and '""' in body)
    for cells in columns:
        if not filled.all():
            filled |= compute.not_equal(cells, "").to_numpy()
    return columns if filled.all() else [cells.filter(filled) for cells in columns]


def _refuse_rows_that_are_not_data(table: Table) -> None:
    first, last = (
        {name: cells[n].as_py() for name, cells in table.columns.items()}
        for n in (0, table.n_rows - 1)
    )
    if len(first) > 1 and not "".join(first.values()).strip("-"):
        name = max(first, key=lambda name: len(first[name]))
        raise ValueError(f"{table.describe(name, 0)} looks like a second header row. Remove it.")
    for name, text in last.items():
        if _TOTAL.fullmatch(text) and table.columns[name].index(text).as_py() == table.n_rows - 1:
            raise ValueError(
                f"{table.describe(name, table.n_rows - 1)} looks like a row of totals. Remove it."
            )


def _read_parquet(path: str | os.PathLike) -> Table:
    try:
        file = arrow(".parquet").ParquetFile(path)
        if file.metadata.num_rows * file.metadata.num_columns > _MAX_PARQUET_CELLS:
            raise ValueError(f"{path} has more than the limit of {_MAX_PARQUET_CELLS:,} cells.")
        return Table.from_arrow(file.read(), str(path))
    except (arrow().ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def read_table(path: str | os.PathLike, options: ReadOptions, notify: Notify) -> Table:
    with open(path, "rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        if given := [name for name, value in options._asdict().items() if value is not None]:
            raise ValueError(f"--{given[0].replace('_', '-')} does not apply to Parquet.")
        return _read_parquet(path)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") or start[:2] == b"\x1f\x8b":
        raise ValueError(
            f"{path} is a spreadsheet or an archive. Save the table as CSV or Parquet."
        )
    text, encoding = read_text(path, options.encoding)
    if not (options.encoding or encoding.startswith("utf")):
        notify(f"Read {path} as {encoding}; if its text looks wrong, give --encoding.")
    if options.sep == " ":
        text = re.sub(r'(?m)("[^"]*")|^ +| +$|(?<= ) +', r"\1", text)
    try:
        layout = find_layout(text, options)
        columns = _parse(text, layout)
    except ValueError as error:
        raise ValueError(f"{path}: {error}.") from None
    if layout.n_titles:
        notify(
            f"Took line {layout.n_lines_above} of {path} as the header; --skip-rows chooses "
            "another."
        )

    def place_of(row: int) -> str:
        found = next(islice(records(text, layout.sep, layout.n_lines_above), row, None), None)
        return f"line {found.line}" if found else f"row {row + 1}"

    any_of, differs = arrow(".compute").any, arrow(".compute").not_equal
    named = zip(layout.names, columns, strict=True)
    kept = [(name, cells) for name, cells in named if name or any_of(differs(cells, "")).as_py()]
    # Without quotes, no cell between commas can hold a comma.
    decimal = options.decimal or ("." if layout.sep == "," and '"' not in text else None)
    table = Table(kept, str(path), place_of, decimal, layout.sep)
    _refuse_rows_that_are_not_data(table)
    return table
