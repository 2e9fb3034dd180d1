"""Cells of text as numbers, in whichever way the file writes them."""

import re
from collections import Counter
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MISSING = r"(?i)^(|na|n/a|#n/a|nan|<na>)$"
# These mean "no value" among numbers, but among words they may be a category.
_MISSING_NUMBER = rf"{_MISSING}|^(null|none|\\N|\?|-+|\x{{2013}}|\x{{2014}}|\.)$"
_SPACING = r"[ '\x{00A0}\x{202F}\x{2019}]"
# A currency before a number, or any unit after it.
_UNIT = (
    r"^[-+(]*(?P<before>\pL{0,2}\p{Sc})"
    rf"|\d{_SPACING}?(?P<after>[\pL\p{{Sc}}%°][\pL/²³]{{0,9}})\)?$"
)
_UNIT_SAMPLE = 1000


class Marks(NamedTuple):
    """What a column shows of its decimal mark."""

    #: The cells that can be read only with that one.
    points: int
    commas: int
    #: The first cell that can be read with either, to different values.
    doubtful: int | None


class Numbers(NamedTuple):
    #: NaN where a cell is missing or a stray.
    values: NDArray[np.float64]
    #: The cells that are neither numbers nor missing.
    strays: NDArray[np.bool_]
    unit: str = ""


def is_missing(text: str) -> bool:
    return bool(re.match(_MISSING, text))


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_SPACING})\d{{3}})+)"
    return rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"


def _matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return import_module("pyarrow.compute").match_substring_regex(cells, pattern).to_numpy()


def plain_numbers(cells: Any) -> Numbers | None:
    """The usual case, at the speed of one cast."""
    try:
        values = cells.cast("float64").to_numpy()
    except import_module("pyarrow").ArrowInvalid:
        return None
    return Numbers(values, np.isinf(values))


def without_unit(cells: Any) -> tuple[Any, str]:
    """With a plain minus, also for an accountant's brackets, and without most numbers' unit."""
    pc = import_module("pyarrow.compute")
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    rows = np.flatnonzero(_matches(cells, r"\d"))
    found = pc.extract_regex(cells.take(rows[:: 1 + len(rows) // _UNIT_SAMPLE]), _UNIT).to_pylist()
    units = Counter(parts["before"] + parts["after"] if parts else "" for parts in found)
    unit, count = units.most_common(1)[0] if units else ("", 0)
    if unit := unit * (2 * count > len(found)):
        bare = pc.replace_substring_regex(
            cells, rf"{_SPACING}?\Q{unit}\E{_SPACING}?", "", max_replacements=1
        )
        # 0.6 among percentages could mean either, so it is left a stray.
        is_unclear = _matches(cells, r"^[^%]*[1-9][^%]*$") & (unit == "%")
        cells = pc.if_else(is_unclear, "unclear", bare)
    return pc.replace_substring_regex(cells, r"^\((.*\d.*)\)$", r"-\1"), unit


def parse_numbers(bare: Any, decimal: str, unit: str) -> Numbers:
    pc, is_number = import_module("pyarrow.compute"), _matches(bare, _pattern(decimal))
    digits = pc.replace_substring_regex(bare.filter(is_number), rf"^\+|[^-+\deE{decimal}]", "")
    values = np.full(len(bare), np.nan)
    values[is_number] = pc.replace_substring(digits, ",", ".").cast("float64").to_numpy()
    return Numbers(values, np.isinf(values) | ~(is_number | _matches(bare, _MISSING_NUMBER)), unit)


def count_marks(bare: Any) -> Marks:
    with_point, with_comma = _matches(bare, _pattern(".")), _matches(bare, _pattern(","))
    if 2 * (with_point | with_comma).sum() <= (~_matches(bare, _MISSING_NUMBER)).sum():
        return Marks(0, 0, None)
    either = np.flatnonzero(with_point & with_comma & _matches(bare, "[.,]"))
    points, commas = (with_point & ~with_comma).sum(), (with_comma & ~with_point).sum()
    return Marks(int(points), int(commas), int(either[0]) if len(either) else None)
