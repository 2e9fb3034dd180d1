"""Cells of text as numbers, in whichever way the file writes them."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_MISSING = r"(?i)^(|na|n/a|#n/a|nan|<na>)$"
# These mean "no value" among numbers, but among words they may be a category.
_MISSING_NUMBER = rf"{_MISSING}|^(null|none|\\N|\?|-+|\x{{2013}}|\x{{2014}}|\.)$"
_SYMBOL = r"[$€£¥%]"
_SPACING = r"[ '\x{00A0}\x{202F}\x{2019}]"


class Numbers(NamedTuple):
    #: NaN where a cell is missing or a stray.
    values: NDArray[np.float64]
    #: The cells that are neither numbers nor missing.
    strays: NDArray[np.bool_]


def is_missing(text: str) -> bool:
    return bool(re.match(_MISSING, text))


def _pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_SPACING})\d{{3}})+)"
    return rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"


def _matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return import_module("pyarrow.compute").match_substring_regex(cells, pattern).to_numpy()


def _plain_floats(cells: Any) -> NDArray[np.float64] | None:
    """The usual case, at the speed of one cast."""
    try:
        return cells.cast("float64").to_numpy()
    except import_module("pyarrow").ArrowInvalid:
        return None


def _bare(cells: Any) -> Any:
    """With a plain minus, and without a currency or percent sign that all the numbers carry."""
    pc = import_module("pyarrow.compute")
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    if (marked := _matches(cells, _SYMBOL)).any():
        symbol = re.escape(re.findall(_SYMBOL, cells[int(marked.argmax())].as_py())[0])
        if (_matches(cells, symbol) | ~_matches(cells, r"\d")).all():
            return pc.replace_substring_regex(cells, rf"{_SPACING}?{symbol}{_SPACING}?", "")
    return cells


def parse_numbers(cells: Any, decimal: str) -> Numbers:
    values = _plain_floats(cells) if decimal == "." else None
    if values is not None:
        return Numbers(values, np.isinf(values))
    pc, cells = import_module("pyarrow.compute"), _bare(cells)
    is_number = _matches(cells, _pattern(decimal))
    digits = pc.replace_substring_regex(cells.filter(is_number), rf"^\+|[^-+\deE{decimal}]", "")
    values = np.full(len(cells), np.nan)
    values[is_number] = pc.replace_substring(digits, ",", ".").cast("float64").to_numpy()
    return Numbers(values, np.isinf(values) | ~(is_number | _matches(cells, _MISSING_NUMBER)))


def choose_decimal(columns: dict[str, Any], sep: str, describe: Callable[[str, int], str]) -> str:
    """The decimal mark, from the cells that can be read only one way."""
    pc = import_module("pyarrow.compute")
    has_commas = any(pc.any(pc.match_substring(cells, ",")).as_py() for cells in columns.values())
    if not has_commas and sep != ";":
        return "."
    votes, doubtful, unsettled = {".": 0, ",": 0}, None, None
    for name, cells in columns.items():
        bare = _bare(cells)
        with_point, with_comma = _matches(bare, _pattern(".")), _matches(bare, _pattern(","))
        if 2 * (with_point | with_comma).sum() <= (~_matches(cells, _MISSING_NUMBER)).sum():
            continue
        votes["."] += int((with_point & ~with_comma).sum())
        votes[","] += int((with_comma & ~with_point).sum())
        either = with_point & with_comma
        if (marked := either & _matches(bare, "[.,]" if sep == ";" else ",")).any():
            doubtful = doubtful or (name, int(marked.argmax()))
        if (pointed := either & _matches(bare, r"\.")).any() and not (
            with_comma & ~with_point
        ).any():
            unsettled = unsettled or (name, int(pointed.argmax()))
    decimal = "," if votes[","] > votes["."] else "."
    if any(votes.values()):
        # Only in a file of semicolons do other columns' commas show that 1.234 is a thousand.
        doubtful = unsettled if decimal == "," and sep != ";" else None
    if doubtful:
        raise ValueError(
            f"{describe(*doubtful)} may have decimals or thousands. Say which mark is the decimal "
            "one, with --decimal . or --decimal ,"
        )
    return decimal
