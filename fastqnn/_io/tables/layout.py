"""Finds the separator and the header in the first lines of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

_SAMPLE_ROWS = 200
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")


class ReadOptions(NamedTuple):
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header: bool | None = None


class Record(NamedTuple):
    #: The lines that it spans, counted from 1.
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def has_numbers(self) -> bool:
        return any(map(_NUMBER_LIKE.fullmatch, self.cells))


class Layout(NamedTuple):
    sep: str
    #: One for each field of a data row; "" where the header gives none.
    names: list[str]
    #: Lines to pass over: all before the first row of data, and the titles among them.
    n_lines_above: int
    n_titles: int


def lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def records(text: str, sep: str, skip: int = 0) -> Iterator[Record]:
    """The rows that are not blank."""
    reader = csv.reader(islice(lines(text), skip, None), delimiter=sep, skipinitialspace=True)
    line = skip + 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Record(line, skip + reader.line_num, stripped)
            line = skip + reader.line_num + 1
    except csv.Error:
        raise ValueError(f"line {line} has a quote that is never closed, or a huge cell") from None


def _usual_width(rows: list[Record]) -> tuple[int, float]:
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda n: (counts[n], n))
    return width, counts[width] / len(rows)


def _choose_separator(text: str, skip: int, decimal: str | None) -> str:
    def regularity(sep: str) -> float:
        try:
            rows = list(islice(records(text, sep, skip), _SAMPLE_ROWS))
        except ValueError:
            return 0
        width, share = _usual_width(rows) if rows else (1, 0)
        return share if width > 1 else 0

    # A comma is last because it also stands inside numbers; it wins only by being more regular.
    best = max("\t;|,", key=regularity)
    lone_header = (
        decimal == "," and len(next(records(text, ",", skip), Record(0, 0, [])).cells) == 1
    )
    if best == "," and lone_header and '"' not in text:
        return ";"
    return best if regularity(best) else ","


def _count_titles(rows: list[Record], width: int) -> int:
    """Rows above the header: those that fill too few of the columns."""
    used = max(row.filled for row in rows)
    for count, (row, below) in enumerate(pairwise(rows)):
        unnamed_index = not row.cells[0] and row.filled == used - 1 and below.has_numbers
        mostly_empty = 2 * row.filled <= used and not unnamed_index
        outdone = below.filled > row.filled and not below.has_numbers
        stops_short = outdone and not any(row.cells[used - 1 :])
        too_long = any(row.cells[width:]) and len(below.cells) == width and not below.has_numbers
        if not (mostly_empty or stops_short or too_long):
            return count
    return 0


def _names_are_values(head: Record, body: list[Record]) -> bool:
    numeric = [
        k
        for k in range(len(head.cells))
        if 2 * sum(bool(_NUMBER_LIKE.fullmatch("".join(row.cells[k : k + 1]))) for row in body)
        > len(body)
    ]
    names = [head.cells[k] for k in numeric if _NUMBER_LIKE.fullmatch(head.cells[k])]
    if 2 * len(names) <= len(numeric):
        return False
    # pandas numbers its columns 0, 1, 2, and years or wavelengths also rise in even steps.
    steps = (
        {int(b) - int(a) for a, b in pairwise(names)} if all(map(str.isdecimal, names)) else set()
    )
    return not (len(names) > 3 and len(steps) == 1 and min(steps) > 0)


def find_layout(text: str, options: ReadOptions) -> Layout:
    skip = options.skip_rows or 0
    sep = options.sep or _choose_separator(text, skip, options.decimal)
    rows = list(islice(records(text, sep, skip), _SAMPLE_ROWS))
    if not rows:
        raise ValueError("there are no rows")
    width = _usual_width(rows)[0]
    if options.header is False:
        return Layout(sep, [f"column{k + 1}" for k in range(width)], skip, 0)
    n_titles = _count_titles(rows, width) if options.skip_rows is None else 0
    head, *body = rows[n_titles:]
    if not body:
        raise ValueError(f"there are no rows below the header on line {head.line}")
    if options.header is None and _names_are_values(head, body):
        raise ValueError(
            f"line {head.line} looks like data, not column names; say which with --no-header or "
            "--header, or use --format curves for label-first curves"
        )
    width = _usual_width(body)[0] if _usual_width(body)[1] > 0.5 else len(head.cells)
    if any(head.cells[width:]) or len(head.cells) < width - 1:
        raise ValueError(
            f"the header on line {head.line} has {len(head.cells)} columns, but line "
            f"{next(row.line for row in body if len(row.cells) == width)} has {width}; check "
            "--sep and --skip-rows"
        )
    if len(head.cells) < width and any(any(row.cells[width - 1 :]) for row in body):
        raise ValueError(f"the header on line {head.line} names {width - 1} of the {width} columns")
    names = [" ".join(name.split()) for name in [*head.cells, ""][:width]]
    return Layout(sep, names, head.last_line, n_titles)
