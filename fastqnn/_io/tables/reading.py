"""CSV and TSV files, parsed by PyArrow, and spreadsheets."""

import os
import re
from collections.abc import Collection
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..text import read_text
from .layout import Layout, ReadOptions, find_layout, lines, records
from .sheets import is_spreadsheet, sheet_as_csv
from .strays import refuse_rows_that_are_not_data, refuse_swallowed_rows
from .table import Notify, Table, arrow, is_text

_BLOCK_BYTES = 1 << 20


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
    read = partial(
        _read_cells,
        _arrow_bytes(text, start),
        layout,
        newlines_in_values=has_quotes,
        ignore_empty_lines=len(layout.names) > 1,
    )

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(sep, "").strip('"').strip() else "skip"

    try:
        return read(["float64" if name in numeric else "string" for name in layout.names], True)
    except pa.ArrowInvalid:
        # A row is ragged, or a number is not plain. One thread, since the handler runs Python.
        return read(["string"] * len(layout.names), False, invalid_row_handler=skip_if_blank)


def _parse(text: str, layout: Layout, numeric: Collection[str]) -> tuple[list[Any], NDArray]:
    """The columns below the header as trimmed text or numbers, and which rows have any cell."""
    compute, start = arrow(".compute"), sum(map(len, islice(lines(text), layout.n_lines_above)))
    try:
        columns = _split_cells(text, start, layout, numeric)
    except arrow().ArrowInvalid:
        refuse_swallowed_rows(text, layout)
        _explain_ragged(text, layout)
        raise
    texts = filter(is_text, columns) if '"' in text else ()
    if any(compute.any(compute.match_substring(cells, "\n")).as_py() for cells in texts):
        refuse_swallowed_rows(text, layout)
    columns = [compute.utf8_trim_whitespace(c) if is_text(c) else c for c in columns]
    filled = np.zeros(len(columns[0]), bool)
    for cells in columns:
        if not filled.all():
            filled |= (
                compute.not_equal(cells, "") if is_text(cells) else cells.is_valid()
            ).to_numpy()
    return columns, filled


def _text_of(
    path: str | os.PathLike, options: ReadOptions, notify: Notify
) -> tuple[str, ReadOptions, bool]:
    """Also the options that suit it, and whether its encoding was assumed."""
    if is_spreadsheet(path):
        return sheet_as_csv(path, notify), options._replace(sep=","), False
    text, encoding = read_text(path, options.encoding)
    if is_assumed := not (options.encoding or encoding.startswith("utf")):
        notify(f"Read {path} as {encoding}; if its text looks wrong, give --encoding.")
    if options.sep == " ":
        text = re.sub(r'(?m)("[^"]*")|^ +| +$|(?<= ) +', r"\1", text)
    return text, options, is_assumed


class Expected(NamedTuple):
    """What a model can tell the reader."""

    #: Columns that will be wanted only as numbers, which is then quicker.
    numeric: Collection[str] = ()
    #: The categories that it knows.
    texts: Collection[str] = ()
    #: An empty row between others stays, so that answers keep their places.
    keeps_empty_rows: bool = False


def read_table(
    path: str | os.PathLike, options: ReadOptions, notify: Notify, expected: Expected | None = None
) -> Table:
    expected, (text, options, is_assumed) = expected or Expected(), _text_of(path, options, notify)
    try:
        layout = find_layout(text, options)
        # Without quotes, no cell between commas can hold a comma.
        has_point = '"' not in text if layout.sep == "," else layout.sep != ";" and "," not in text
        decimal = options.decimal or ("." if has_point else None)
        columns, filled = _parse(text, layout, expected.numeric if decimal == "." else ())
    except ValueError as error:
        raise ValueError(f"{path}: {error}.") from None
    if layout.n_titles:
        notify(
            f"Took line {layout.n_lines_above} of {path} as the header; --skip-rows picks another."
        )
    kept = filled.copy()
    if expected.keeps_empty_rows:
        kept = np.logical_or.accumulate(filled) & np.logical_or.accumulate(filled[::-1])[::-1]
    if len(columns) == 1 and '""' in text:
        # There pandas writes a missing value as a quoted empty cell, also first or last.
        body = text.split("\n", layout.n_lines_above)[-1].split("\n")[: len(kept)]
        kept[: len(body)] |= np.equal(body, '""')
    if not kept.all():
        columns = [cells.filter(kept) for cells in columns]

    def place_of(row: int) -> str:
        rows = records(text, layout.sep, layout.n_lines_above)
        found = next(islice(rows, int(filled[kept][:row].sum()), None), None)
        return f"line {found.line}" if found else f"row {row + 1}"

    any_of, differs = arrow(".compute").any, arrow(".compute").not_equal
    named = zip(layout.names, columns, strict=True)
    used = [(name, cells) for name, cells in named if name or any_of(differs(cells, "")).as_py()]
    table = Table(used, str(path), place_of, decimal, layout.sep)
    table.has_assumed_encoding = is_assumed
    refuse_rows_that_are_not_data(table, expected.texts)
    return table
