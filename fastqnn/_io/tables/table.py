"""Named columns of PyArrow arrays, read as numbers or as text on demand."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._support.extras import require
from .numbers import Numbers, choose_decimal, is_missing, parse_numbers

Notify = Callable[[str], None]


def arrow(module: str = "") -> Any:
    return require(f"pyarrow{module}", "files")


def is_text(cells: Any) -> bool:
    return bool(arrow().types.is_string(cells.type))


def loosely(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _squeezed(name: str) -> str:
    return loosely(name).replace(" ", "")


def _plain(text: str) -> str:
    """Texts that look the same become the same."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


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
        pa, columns = arrow(), []
        for name, cells in zip(table.column_names, table.columns, strict=True):
            kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
            if pa.types.is_nested(kind):
                raise ValueError(f"Column {name!r} of {source} holds {kind}, not numbers or text.")
            if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
                cells = cells.cast(kind).cast(pa.string()).fill_null("")
                cells = arrow(".compute").utf8_trim_whitespace(cells)
            if not name.startswith("__index_level_"):
                columns.append((name, cells))
        return cls(columns, source)

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs in case or spacing."""
        if name in self.columns:
            return name
        alike = [other for other in self.columns if _squeezed(other) == _squeezed(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            shown = ", ".join(map(repr, islice(self.columns, 20))) + ", ..." * (
                len(self.columns) > 20
            )
            raise ValueError(f"{self.source} has no column {name!r}. It has {shown}.")
        return found

    @cached_property
    def _decimal(self) -> str:
        texts = {name: cells for name, cells in self.columns.items() if is_text(cells)}
        return self._given_decimal or choose_decimal(texts, self._sep, self.describe)

    def cell(self, name: str, row: int) -> str:
        value = self.columns[name][row]
        return str(value) if value.is_valid else ""

    def describe(self, name: str, row: int) -> str:
        value = self.cell(name, row)[:40]
        return f"{self.source}, {self.place_of(row)}, column {name!r}: {value!r}"

    def try_numbers(self, name: str) -> Numbers:
        cells = self.columns[name]
        if not is_text(cells):
            values = np.asarray(cells.to_numpy(), np.float64)
            return Numbers(values, np.isinf(values))
        if name not in self._numbers:
            self._numbers[name] = parse_numbers(cells, self._decimal)
        return self._numbers[name]

    def numbers(self, name: str, remedy: str = "") -> NDArray[np.float64]:
        """NaN where a value is missing. Anything else that is not a number is an error."""
        values, strays = self.try_numbers(name)
        if strays.any():
            row = int(strays.argmax())
            second_header = " If it is a second header row, remove it." * (row == 0)
            raise ValueError(f"{self.describe(name, row)} is not a number.{second_header}{remedy}")
        return values

    def texts(self, name: str, literal: bool = False) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct values, with "" for a missing one, and each row's place among them.

        If `literal`, only an empty cell is missing, and NA is a value like any other.
        """
        coded = (
            self.columns[name]
            .cast(arrow().string())
            .fill_null("")
            .combine_chunks()
            .dictionary_encode()
        )
        found = coded.dictionary.to_pylist()
        spelt = [_plain(text) if literal or not is_missing(text) else "" for text in found]
        distinct = {text: place for place, text in enumerate(sorted(set(spelt)))}
        return list(distinct), np.array([distinct[text] for text in spelt])[
            coded.indices.to_numpy()
        ]
