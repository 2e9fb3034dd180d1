"""CSV and TSV files, parsed by PyArrow."""

import os
import re
from collections.abc import Collection
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ..text import read_text
from .layout import Layout, ReadOptions, find_layout, lines, records
from .table import Notify, Table, arrow, is_text

_BLOCK_BYTES = 1 << 20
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


def _arrow_bytes(text: str, start: int) -> Any:
    """`text[start:]` and a newline, in PyArrow's own memory.

    Its threads may let go of a buffer late, and if Python owns it the process can hang at exit.
    """
    size = len(text) - start if text.isascii() else len(text[start:].encode())
    buffer = arrow().allocate_buffer(size + 1)
    with arrow().FixedSizeBufferWriter(buffer) as writer:
        for at in range(start, len(text), _BLOCK_BYTES):
            writer.write(text[at : at + _BLOCK_BYTES].encode())
        writer.write(b"\n")
    return buffer


def _read_cells(body: Any, layout: Layout, kinds: list[str], threads: bool, **parsing: Any) -> list:
    csv, numbers = arrow(".csv"), [str(k) for k in range(len(kinds))]
    return csv.read_csv(
        body,
        csv.ReadOptions(
            use_threads=threads,
            column_names=numbers,
            block_size=max(_BLOCK_BYTES, 256 * len(numbers)),
        ),
        csv.ParseOptions(delimiter=layout.sep, **parsing),
        csv.ConvertOptions(
            column_types=dict(zip(numbers, kinds, strict=True)), null_values=[""], check_utf8=False
        ),
    ).columns


def _split_cells(text: str, start: int, layout: Layout, numeric: Collection[str]) -> list[Any]:
    pa, sep, has_quotes = arrow(), layout.sep, text.find('"', start) >= 0
    if has_quotes and f'{sep} "' in text:
        # PyArrow takes a quote for text unless it is the cell's first character.
        text = text[:start] + re.sub(
            rf'("[^"]*")|(?<={re.escape(sep)}) +(?=")', r"\1", text[start:]
        )
    read = partial(_read_cells, _arrow_bytes(text, start), layout, newlines_in_values=has_quotes)

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(sep, "").strip('"').strip() else "skip"

    try:
        return read(["float64" if name in numeric else "string" for name in layout.names], True)
    except pa.ArrowInvalid:
        # A row is ragged, or a number is not plain. One thread, since the handler runs Python.
        return read(["string"] * len(layout.names), False, invalid_row_handler=skip_if_blank)


def _parse(text: str, layout: Layout, numeric: Collection[str]) -> list[Any]:
    """The columns below the header as trimmed text or numbers, without the blank rows."""
    compute, start = arrow(".compute"), sum(map(len, islice(lines(text), layout.n_lines_above)))
    try:
        columns = _split_cells(text, start, layout, numeric)
    except arrow().ArrowInvalid:
        _explain_ragged(text, layout)
        raise
    if (
        '"' in text
        and text.count('"', start) % 2
        and any(len(cells) and "\n" in str(cells[-1]) for cells in columns)
    ):
        *_, last = records(text, layout.sep, layout.n_lines_above)
        raise ValueError(f"line {last.line} has a quote that is never closed")
    columns = [compute.utf8_trim_whitespace(c) if is_text(c) else c for c in columns]
    # In a single column, pandas writes a missing value as a quoted empty cell.
    filled = np.full(len(columns[0]), len(columns) == 1 and text.find('""', start) >= 0)
    for cells in columns:
        if not filled.all():
            filled |= (
                compute.not_equal(cells, "") if is_text(cells) else cells.is_valid()
            ).to_numpy()
    return columns if filled.all() else [cells.filter(filled) for cells in columns]


def _refuse_rows_that_are_not_data(table: Table) -> None:
    first, last = (
        {name: table.cell(name, n) for name in table.columns} for n in (0, table.n_rows - 1)
    )
    if len(first) > 1 and not "".join(first.values()).strip("-"):
        name = max(first, key=lambda name: len(first[name]))
        raise ValueError(f"{table.describe(name, 0)} looks like a second header row. Remove it.")
    for name, text in last.items():
        if _TOTAL.fullmatch(text) and table.columns[name].index(text).as_py() == table.n_rows - 1:
            raise ValueError(
                f"{table.describe(name, table.n_rows - 1)} looks like a row of totals. Remove it."
            )


def read_table(
    path: str | os.PathLike, options: ReadOptions, notify: Notify, numeric: Collection[str] = ()
) -> Table:
    """`numeric` names columns that will be wanted only as numbers, which is then quicker."""
    with open(path, "rb") as file:
        start = file.read(4)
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
        # Without quotes, no cell between commas can hold a comma.
        has_point = '"' not in text if layout.sep == "," else layout.sep != ";" and "," not in text
        decimal = options.decimal or ("." if has_point else None)
        columns = _parse(text, layout, numeric if decimal == "." else ())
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
    table = Table(kept, str(path), place_of, decimal, layout.sep)
    _refuse_rows_that_are_not_data(table)
    return table
