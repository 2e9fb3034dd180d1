"""Named columns, read from CSV, TSV or Parquet by PyArrow."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._extras import require
from .._files.text import read_text
from .layout import Layout, ReadOptions, find_layout, records
from .numbers import Numbers, choose_decimal, is_missing, parse_numbers

Notify = Callable[[str], None]
_MAX_PARQUET_CELLS = 500_000_000


def _arrow(module: str = "") -> Any:
    return require(f"pyarrow{module}", "files")


def loosely(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


class Table:
    """Columns of text or numbers, and the way back to the line that a cell came from."""

    def __init__(
        self,
        columns: Iterable[tuple[str, Any]],
        source: str = "the table",
        place_of: Callable[[int], str] = lambda row: f"row {row + 1}",
        decimal: str | None = ".",
        sep: str = ",",
    ) -> None:
        named = [(name or f"unnamed{k + 1}", cells) for k, (name, cells) in enumerate(columns)]
        self.columns, self.source, self.place_of = dict(named), source, place_of
        self._given_decimal, self._sep = decimal, sep
        self._numbers: dict[str, Numbers] = {}
        if not named or not len(named[0][1]):
            raise ValueError(f"{source} has no rows.")
        if len(self.columns) < len(named):
            twice = Counter(name for name, _ in named).most_common(1)[0][0]
            raise ValueError(f"{source} has two columns named {twice!r}. Rename one.")
        self.n_rows = len(named[0][1])

    @classmethod
    def from_arrow(cls, table: Any, source: str = "the table") -> "Table":
        pa, columns = _arrow(), []
        for name, cells in zip(table.column_names, table.columns, strict=True):
            kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
            if pa.types.is_nested(kind):
                raise ValueError(f"Column {name!r} of {source} holds {kind}, not numbers or text.")
            if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
                cells = cells.cast(kind).cast(pa.string()).fill_null("")
                cells = _arrow(".compute").utf8_trim_whitespace(cells)
            if not name.startswith("__index_level_"):
                columns.append((name, cells))
        return cls(columns, source)

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs in case or spacing."""
        if name in self.columns:
            return name
        alike = [other for other in self.columns if loosely(other) == loosely(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            shown = ", ".join(map(repr, islice(self.columns, 20))) + ", ..." * (
                len(self.columns) > 20
            )
            raise ValueError(f"{self.source} has no column {name!r}. It has {shown}.")
        return found

    def _is_text(self, name: str) -> bool:
        return bool(_arrow().types.is_string(self.columns[name].type))

    @cached_property
    def _decimal(self) -> str:
        texts = {name: cells for name, cells in self.columns.items() if self._is_text(name)}
        return self._given_decimal or choose_decimal(texts, self._sep, self.describe)

    def describe(self, name: str, row: int) -> str:
        value = str(self.columns[name][row])[:40]
        return f"{self.source}, {self.place_of(row)}, column {name!r}: {value!r}"

    def try_numbers(self, name: str) -> Numbers:
        if name not in self._numbers:
            cells = self.columns[name]
            if self._is_text(name):
                self._numbers[name] = parse_numbers(cells, self._decimal)
            else:
                values = np.asarray(cells.to_numpy(), np.float64)
                self._numbers[name] = Numbers(values, np.isinf(values))
        return self._numbers[name]

    def numbers(self, name: str, remedy: str = "") -> NDArray[np.float64]:
        """NaN where a value is missing. Anything else that is not a number is an error."""
        values, strays = self.try_numbers(name)
        if strays.any():
            row = int(strays.argmax())
            second_header = " If it is a second header row, remove it." * (row == 0)
            raise ValueError(f"{self.describe(name, row)} is not a number.{second_header}{remedy}")
        return values

    def texts(self, name: str) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct values, with "" for a missing one, and each row's place among them."""
        coded = (
            self.columns[name]
            .cast(_arrow().string())
            .fill_null("")
            .combine_chunks()
            .dictionary_encode()
        )
        spelt = [
            "" if is_missing(text) else unicodedata.normalize("NFC", text)
            for text in coded.dictionary.to_pylist()
        ]
        distinct = {text: place for place, text in enumerate(sorted(set(spelt)))}
        return list(distinct), np.array([distinct[text] for text in spelt])[
            coded.indices.to_numpy()
        ]


def _parse(text: str, layout: Layout) -> list[Any]:
    """The columns below the header as trimmed text, without the blank rows."""
    pa, csv, pc = _arrow(), _arrow(".csv"), _arrow(".compute")
    sep, width = layout.sep, len(layout.names)
    body = text.split("\n", layout.n_lines_above)[-1]
    if sep == " ":
        body = re.sub(r'(?m)("[^"]*")|^ +| +$|(?<= ) +', r"\1", body)
    elif f'{sep} "' in body:
        # PyArrow takes a quote for text unless it is the cell's first character.
        body = re.sub(rf'("[^"]*")|(?<={re.escape(sep)}) +(?=")', r"\1", body)
    names = [str(k) for k in range(width)]
    try:
        table = csv.read_csv(
            pa.py_buffer(body.encode() + b"\n"),
            csv.ReadOptions(
                column_names=names, block_size=max(1 << 20, 256 * width), use_threads=False
            ),
            csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(sep, "").strip('"').strip() else "skip"
                ),
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        for row in records(text, sep, layout.n_lines_above):
            if (count := len(row.cells)) != width:
                where = (
                    f"stops before column {layout.names[count]!r}"
                    if count < width
                    else f"runs past column {layout.names[-1]!r}"
                )
                raise ValueError(
                    f"line {row.line} has {count} cells, not {width}: it {where}"
                ) from None
        raise ValueError(str(error)) from None
    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    if body.count('"') % 2 and any(
        len(cells) and "\n" in cells[-1].as_py() for cells in table.columns
    ):
        last = list(records(text, sep, layout.n_lines_above))[-1]
        raise ValueError(f"line {last.line} has a quote that is never closed")
    filled = np.zeros(table.num_rows, bool)
    for column in columns:
        if not filled.all():
            filled |= pc.not_equal(column, "").to_numpy()
    return columns if filled.all() else [column.filter(filled) for column in columns]


def _read_parquet(path: str | os.PathLike) -> Table:
    try:
        file = _arrow(".parquet").ParquetFile(path)
        if file.metadata.num_rows * file.metadata.num_columns > _MAX_PARQUET_CELLS:
            raise ValueError(f"{path} has more than the limit of {_MAX_PARQUET_CELLS:,} cells.")
        return Table.from_arrow(file.read(), str(path))
    except (_arrow().ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def read_table(path: str | os.PathLike, options: ReadOptions, notify: Notify) -> Table:
    with open(path, "rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _read_parquet(path)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") or start[:2] == b"\x1f\x8b":
        raise ValueError(
            f"{path} is a spreadsheet or an archive. Save the table as CSV or Parquet."
        )
    text, encoding = read_text(path, options.encoding)
    if not (options.encoding or encoding.startswith("utf")):
        notify(f"Read {path} as {encoding}; if its text looks wrong, give --encoding.")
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

    any_of, differs = _arrow(".compute").any, _arrow(".compute").not_equal
    named = zip(layout.names, columns, strict=True)
    kept = [(name, cells) for name, cells in named if name or any_of(differs(cells, "")).as_py()]
    return Table(kept, str(path), place_of, options.decimal, layout.sep)
