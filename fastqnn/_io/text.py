"""Bytes to text, and text to labels, for every reader."""

import bz2
import gzip
import lzma
import os
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._support.extras import require

MAX_TEXT_BYTES = 1 << 30
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0*)?")


def read_text(path: str | os.PathLike, encoding: str | None = None) -> tuple[str, str]:
    """The text with plain newlines, and the encoding that it had."""
    data = b""
    if os.path.getsize(path) <= MAX_TEXT_BYTES:
        with _UNPACKERS.get(Path(path).suffix.lower(), open)(path, "rb") as file:
            try:
                data = file.read(MAX_TEXT_BYTES + 1)
            except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
                raise ValueError(f"{path} is cut short or damaged: {error}") from None
    if max(len(data), os.path.getsize(path)) > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than the limit of 1 GiB for text. Use Parquet.")
    if not data or data.isspace():
        raise ValueError(f"{path} is empty.")
    tried = [encoding] if encoding else ["utf-8", "windows-1252"]
    decoded = require("bs4", "files").UnicodeDammit(
        data, tried if encoding else [], user_encodings=tried
    )
    text, found = decoded.unicode_markup, decoded.original_encoding
    # Anything else would be the library's guess.
    is_guess = not (encoding or found in tried or str(found).startswith("utf"))
    if text is None or decoded.contains_replacement_characters or is_guess or "\0" in text:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Give its --encoding."
        )
    if encoding and found != encoding.lower():
        raise ValueError(f"{path} cannot be read with --encoding {encoding}.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff"), found


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", text))


def as_labels(texts: list[str]) -> NDArray:
    """Integers if every label is plainly one, so that 3 and 3.0 agree; otherwise the text."""
    matches = {text: _WHOLE_NUMBER.fullmatch(text) for text in set(texts)}
    numbers = {text: int(match[1]) for text, match in matches.items() if match}
    return np.array([numbers[text] for text in texts] if len(numbers) == len(matches) else texts)
