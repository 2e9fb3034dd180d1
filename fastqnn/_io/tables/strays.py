"""Checks on what was parsed: rows that a quote swallowed, and rows that are not data."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from .layout import Layout, records
from .table import Table

_TOTAL = re.compile(r"(grand |sub-?)?totals?\b.*|sum( of .*)?:?", re.IGNORECASE)


def refuse_swallowed_rows(text: str, layout: Layout) -> None:
    """A cell may span lines, but not lines that would each be a whole row."""
    all_lines, width = text.split("\n"), len(layout.names)
    for row in records(text, layout.sep, layout.n_lines_above):
        if row.last_line == row.line:
            continue
        spanned = [line for line in all_lines[row.line - 1 : row.last_line] if line.strip()]
        n_whole = sum(line.count(layout.sep) == width - 1 for line in spanned)
        if (len(spanned) > 1 and n_whole > 0.8 * len(spanned)) or "".join(spanned).count('"') % 2:
            raise ValueError(
                f"line {row.line} has a quote that is not closed on that line, and would swallow "
                f"the rows up to line {row.last_line}"
            )


def _summed_columns(table: Table) -> list[str]:
    """Those whose last cell is the sum of several others, if most of its numbers are."""
    summed, n_numbers = [], 0
    for name in table.columns:
        if not re.search("[1-9]", table.cell(name, table.n_rows - 1)):
            continue
        # A question about this column waits until it is used.
        with suppress(ValueError):
            above, last = np.split(table.try_numbers(name).values, [-1])
            n_numbers += int(np.isfinite(last[0]))
            is_sum = abs(np.nansum(above) - last[0]) <= 1e-3 * abs(last[0])
            if is_sum and abs(last[0]) > 2 * np.nanmax(np.abs(above), initial=0):
                summed.append(name)
    return summed if 2 * len(summed) >= n_numbers and (len(summed) > 1 or table.n_rows > 10) else []


def refuse_rows_that_are_not_data(table: Table, known_texts: Collection[str]) -> None:
    end = table.n_rows - 1
    first, last = ({name: table.cell(name, n) for name in table.columns} for n in (0, end))
    if len(first) > 1 and not any(map(str.isalnum, "".join(first.values()))):
        name = max(first, key=lambda name: len(first[name]))
        raise ValueError(f"{table.describe(name, 0)} looks like a second header row. Remove it.")
    labelled = [
        name
        for name, text in last.items()
        if _TOTAL.fullmatch(text) and text not in known_texts
        if table.columns[name].index(text).as_py() == end
        # "Total Recall" among titles is a title.
        if len(text.split()) == 1 or 2 * len(table.texts(name)[0]) < end or "" in last.values()
    ]
    for name in labelled or _summed_columns(table):
        raise ValueError(f"{table.describe(name, end)} looks like a row of totals. Remove it.")
