"""Bytes to text, and text to labels, for every reader."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._support.extras import require

MAX_TEXT_BYTES = 1 << 30
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0*)?")


def read_text(path: str | os.PathLike, encoding: str | None = None) -> tuple[str, str]:
    """The text with plain newlines, and the encoding that it had."""
    if os.path.getsize(path) > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than the limit of 1 GiB for text. Use Parquet.")
    data = Path(path).read_bytes()
    if not data or data.isspace():
        raise ValueError(f"{path} is empty.")
    tried = [encoding] if encoding else ["utf-8", "windows-1252"]
    decoded = require("bs4", "files").UnicodeDammit(
        data, tried if encoding else [], user_encodings=tried
    )
    text, found = decoded.unicode_markup, decoded.original_encoding
    if text is None or decoded.contains_replacement_characters or "\0" in text:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Give its --encoding."
        )
    if encoding and found != encoding.lower():
        raise ValueError(f"{path} cannot be read with --encoding {encoding}.")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff"), found


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text))


def as_labels(texts: list[str]) -> NDArray:
    """Integers if every label is plainly one, so that 3 and 3.0 agree; otherwise the text."""
    matches = {text: _WHOLE_NUMBER.fullmatch(text) for text in set(texts)}
    numbers = {text: int(match[1]) for text, match in matches.items() if match}
    return np.array([numbers[text] for text in texts] if len(numbers) == len(matches) else texts)
