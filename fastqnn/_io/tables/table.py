"""Named columns of PyArrow arrays, read as numbers or as text on demand."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .numbers import Numbers, count_marks, is_missing, parse_numbers, plain_numbers, without_unit

Notify = Callable[[str], None]


def arrow(module: str = "") -> Any:
    """Imported on first use: it takes longer than a small fit."""
    return import_module(f"pyarrow{module}")


_FLAGS = {"false": 0.0, "true": 1.0, "": np.nan}


def is_text(cells: Any) -> bool:
    return bool(arrow().types.is_string(cells.type))


def loosely(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _squeezed(name: str) -> str:
    return loosely(name).replace(" ", "")


def _plain(text: str) -> str:
    """Texts that look the same become the same."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _parse_date(text: str) -> float:
    """Seconds since 1970; NaN for a gap, and infinity for what is no date."""
    if text[4:5] == "/":
        # With the year first, the order is never in doubt.
        text = re.sub(r"\b\d\b(?<!\.\d)", r"0\g<0>", text).replace("/", "-")
    try:
        date = datetime.fromisoformat(text if text[4:5] == "-" else "")
    except ValueError:
        return np.inf if text else np.nan
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _as_cells(values: Any) -> Any:
    """One column of an array or of a pandas frame."""
    pa = arrow()
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        # Cells of several types.
        return pa.array([None if _is_gap(cell) else str(cell) for cell in values], pa.string())


def _readable(cells: Any) -> Any:
    """Numbers, dates, flags or text. None for anything else."""
    pa, types = arrow(), arrow().types
    kind = cells.type.value_type if types.is_dictionary(cells.type) else cells.type
    if types.is_dictionary(cells.type) and types.is_string_view(kind):
        # polars' categories, which Arrow cannot decode as they are.
        cells = cells.cast(pa.dictionary(cells.type.index_type, pa.string()))
    if types.is_duration(kind):
        return pa.chunked_array([cells.cast(kind).to_numpy() / np.timedelta64(1, "s")])
    if types.is_decimal(kind) or types.is_null(kind):
        return cells.cast(pa.float64())
    kept = types.is_integer, types.is_floating, types.is_timestamp, types.is_date, types.is_boolean
    if any(is_kind(cells.type) for is_kind in kept):
        return cells
    try:
        return arrow(".compute").utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
    except pa.ArrowException:
        return None


def _is_gap(cell: Any) -> bool:
    return cell is None or str(cell) in ("nan", "<NA>", "NaT")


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
        #: False if the names only number the columns.
        self.has_names = True
        #: Columns whose source says that they are categories, even if they look like numbers.
        self.categorical: set[str] = set()
        #: Columns of lists, bytes and the like, which stand here as empty text; each with its type.
        self.unreadable: dict[str, Any] = {}
        #: The file was not UTF, and nobody said what it was.
        self.has_assumed_encoding = False
        self._seconds: dict[str, NDArray] = {}
        self._numbers: dict[str, Numbers] = {}
        if not named or not len(named[0][1]):
            raise ValueError(f"{source} has no rows.")
        if len(self.columns) < len(named):
            twice = Counter(name for name, _ in named).most_common(1)[0][0]
            raise ValueError(f"{source} has two columns named {twice!r}. Rename one.")
        self.n_rows = len(named[0][1])

    @classmethod
    def from_arrow(cls, table: Any, source: str = "the table") -> "Table":
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
        named = zip(table.column_names, table.columns, strict=True)
        columns = [(name, cells, _readable(cells)) for name, cells in named if name not in index]
        empty = arrow().chunked_array([arrow().repeat("", len(table))])
        result = cls([(name, empty if read is None else read) for name, _, read in columns], source)
        result.unreadable = {name: cells.type for name, cells, read in columns if read is None}
        pa = arrow()
        result.categorical = {f.name for f in table.schema if pa.types.is_dictionary(f.type)}
        return result

    @classmethod
    def of(cls, X: Any) -> "Table":
        """From a frame, a dict of columns, or rows."""
        pa, names = arrow(), None
        if hasattr(X, "iloc") and X.ndim == 2:
            names, columns = X.columns.tolist(), [_as_cells(cells) for _, cells in X.items()]
        elif hasattr(X, "__arrow_c_stream__") or isinstance(X, Mapping):
            return cls.from_arrow(pa.table(X))
        else:
            rows = X if isinstance(X, np.ndarray) else np.array(X, object)
            if rows.ndim != 2:
                raise ValueError(
                    f"Expected a 2D array or a table, got shape {rows.shape}. Reshape your data."
                )
            columns = [*map(_as_cells, rows.T)]
        has_names = names is not None and all(isinstance(name, str) for name in names)
        table = cls.from_arrow(
            pa.table(columns, names if has_names else [f"x{n}" for n in range(len(columns))])
        )
        table.has_names = has_names
        return table

    def match(self, names: list[str] | None, count: int, n_targets: int = 0) -> list[str]:
        """The columns of these names; where either side has none, the first `count` in order."""
        if names is not None and self.has_names:
            if len(set(found := [*map(self.require, names)])) < count:
                raise ValueError(f"{self.source} lacks one of the columns {names}.")
            return found
        if len(self.columns) != count + n_targets:
            raise ValueError(
                f"The {'table' if names else 'model'} has no column names, so the table must "
                f"have the {count} inputs in order{' and then the target' * bool(n_targets)}; "
                f"it has {len(self.columns)} columns."
            )
        return list(self.columns)[:count]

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
            hint = " If they look wrong, give --encoding." * self.has_assumed_encoding
            raise ValueError(f"{self.source} has no column {name!r}. It has {shown}.{hint}")
        return found

    @cached_property
    def _votes(self) -> NDArray:
        """In the whole file: for a decimal point, and for a decimal comma."""
        texts = filter(is_text, self.columns.values())
        return np.sum([count_marks(without_unit(cells)[0])[:2] for cells in texts], axis=0)

    def _decimal_of(self, name: str, bare: Any) -> str:
        own = count_marks(bare)
        if own.points != own.commas:
            return "." if own.points > own.commas else ","
        if self._given_decimal or own.doubtful is None:
            return self._given_decimal or "."
        (points, commas), has_comma = self._votes, "," in self.cell(name, own.doubtful)
        # Commas elsewhere do not show that 48.123 is thousands: programs write points anywhere.
        if commas > points and has_comma:
            return ","
        if points > commas or not (commas or has_comma or self._sep == ";"):
            return "."
        raise ValueError(
            f"{self.describe(name, own.doubtful)} may have decimals or thousands. Say which mark "
            "is the decimal one there, with --decimal . or --decimal ,"
        )

    def cell(self, name: str, row: int) -> str:
        value = self.columns[name][row]
        return str(value) if value.is_valid else ""

    def describe(self, name: str, row: int) -> str:
        value = self.cell(name, row)[:40]
        return f"{self.source}, {self.place_of(row)}, column {name!r}: {value!r}"

    def try_numbers(self, name: str) -> Numbers:
        cells = self.columns[name]
        if arrow().types.is_temporal(cells.type):
            return Numbers(np.full(self.n_rows, np.nan), cells.is_valid().to_numpy())
        if not is_text(cells):
            values = np.asarray(cells.to_numpy(), np.float64)
            return Numbers(values, np.isinf(values))
        if name not in self._numbers:
            if not (found := self._given_decimal == "." and plain_numbers(cells)):
                bare, unit = without_unit(cells)
                found = parse_numbers(bare, self._decimal_of(name, bare), unit)
            self._numbers[name] = found
        return self._numbers[name]

    def numbers(self, name: str, remedy: str = "") -> NDArray[np.float64]:
        """NaN where a value is missing. Anything else that is not a number is an error."""
        self.check_readable(name)
        values, strays, _ = self.try_numbers(name)
        if strays.any():
            distinct, places = self.texts(name)
            flags = [_FLAGS.get(text.lower()) for text in distinct]
            if None not in flags:
                return np.array(flags)[places]
            row = int(strays.argmax())
            second_header = " If it is a second header row, remove it." * (row == 0)
            raise ValueError(f"{self.describe(name, row)} is not a number.{second_header}{remedy}")
        return values

    def seconds(self, name: str) -> NDArray[np.float64]:
        """Dates as seconds since 1970, in UTC if they have a zone. Text has the year first."""
        if name in self._seconds:
            return self._seconds[name]
        pa, cells = arrow(), self.columns[name]
        if not pa.types.is_temporal(cells.type):
            distinct, places = self.texts(name)
            dates = np.array([_parse_date(text) for text in distinct])
            for place in np.flatnonzero(np.isinf(dates))[:1]:
                cell = self.describe(name, int(np.argmax(places == place)))
                raise ValueError(f"{cell} is not a date such as 2024-12-31 or 2024-12-31 23:59.")
            return self._seconds.setdefault(name, dates[places])
        elapsed = cells.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")
        return self._seconds.setdefault(name, elapsed / np.timedelta64(1, "s"))

    def holds_dates(self, name: str) -> bool:
        cells = self.columns[name]
        if not is_text(cells):
            return bool(arrow().types.is_temporal(cells.type))
        words = [text for text in self.texts(name)[0] if text]
        return bool(words) and not any(_parse_date(text) == np.inf for text in words)

    def holds_codes(self, name: str) -> bool:
        """A leading zero shows that digits are no number."""
        cells, compute = self.columns[name], arrow(".compute")
        return (
            is_text(cells) and compute.any(compute.match_substring_regex(cells, r"^0\d+$")).as_py()
        )

    def check_readable(self, name: str) -> None:
        if kind := self.unreadable.get(name):
            raise ValueError(f"Column {name!r} of {self.source} holds {kind}, not numbers or text.")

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
