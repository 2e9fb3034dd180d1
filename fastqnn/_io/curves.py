"""Files of curves: the `.ts` format, and the UCR archive's label-first text."""

import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .text import as_labels, is_number, read_text

_GAP = re.compile(r"^\s*(\?|na|n/a|)\s*$", re.IGNORECASE)
_POINT = re.compile(r"\(([^(),]*),([^(),]*)\)")
_SCIENTIFIC = re.compile(r"[-+]?\d\.\d+[eE][-+]?\d+")
_CHANNEL_BREAK = re.compile(r"(?<=\))\s*:")


class Curves(NamedTuple):
    #: A (channels, time) array for each case.
    cases: list[NDArray]
    #: None if the file has none.
    targets: NDArray | None
    #: A grid for each case, or None.
    times: list[NDArray] | None
    #: None if the file does not say.
    has_classes: bool | None


def _numbers(cells: list[str]) -> NDArray[np.float64]:
    try:
        values = np.array(cells, np.float64)
    except ValueError:
        cells = [cell.strip().strip('"').replace("\N{MINUS SIGN}", "-") for cell in cells]
        values = np.array([np.nan if _GAP.match(cell) else float(cell) for cell in cells])
    if np.isinf(values).any():
        raise ValueError("a value is infinite")
    if np.isnan(values).all():
        raise ValueError("a channel is empty or all gaps")
    return values


def _timed_case(channels: list[str]) -> tuple[NDArray, NDArray]:
    """Channels with their own times, laid on the union of those times with gaps between."""
    grids, series = [], []
    for channel in channels:
        if _POINT.sub("", channel).strip(", \t") or not (points := _POINT.findall(channel)):
            raise ValueError("expected (time,value) pairs")
        stamps = [stamp.strip() for stamp, _ in points]
        try:
            grids.append(np.array(stamps, np.float64))
        except ValueError:
            grids.append(np.array(stamps, "datetime64[us]").astype(np.float64) / 1e6)
        if not (np.isfinite(grids[-1]).all() and (np.diff(grids[-1]) > 0).all()):
            raise ValueError("the times do not increase")
        series.append(_numbers([value for _, value in points]))
    times = np.unique(np.concatenate(grids))
    case = np.full((len(channels), len(times)), np.nan)
    for row, grid, values in zip(case, grids, series, strict=True):
        row[np.searchsorted(times, grid)] = values
    return case, times


def _parse_plain(texts: list[str], separator: str | None) -> dict[str, NDArray]:
    """Those of the texts that are just finite numbers, parsed many at a time."""
    by_length: dict[int, list[str]] = defaultdict(list)
    parsed: dict[str, NDArray] = {}
    for text in filter(str.strip, texts):
        by_length[text.count(separator) if separator else 0].append(text)
    for group in by_length.values():
        with suppress(ValueError):
            table = np.loadtxt(group, delimiter=separator, comments=None, ndmin=2)
            finite = np.ravel(np.isfinite(table).all(axis=1))
            parsed.update(compress(zip(group, table, strict=True), finite))
    return parsed


def _series(text: str, separator: str | None, parsed: dict[str, NDArray]) -> NDArray:
    # Popped, so that two cases never share one array.
    values = parsed.pop(text, None)
    return _numbers(text.split(separator)) if values is None else values


def _ts_fields(line: str, timed: bool, labelled: bool) -> tuple[list[str], str]:
    channels = _CHANNEL_BREAK.split(line) if timed else line.split(":")
    is_spare = len(channels) > 1 and not channels[-1].strip()
    label = channels.pop().strip() if (labelled or is_spare) and len(channels) > 1 else ""
    return channels, label


def _ucr_fields(line: str, separator: str | None) -> tuple[list[str], str]:
    label, *rest = line.split(separator, 1)
    label = label.strip().strip('"')
    return rest, repr(float(label)) if _SCIENTIFIC.fullmatch(label) else label


def _ts_case(channels: list[str], parsed: dict[str, NDArray]) -> NDArray:
    series = [_series(channel, ",", parsed) for channel in channels]
    case = np.full((len(series), max(map(len, series))), np.nan)
    for row, values in zip(case, series, strict=True):
        row[: len(values)] = values
    return case


def _ucr_case(rest: list[str], label: str, separator: str | None, parsed: dict) -> NDArray:
    if not (rest and label):
        raise ValueError("expected a label and then numbers, apart by tabs, commas or spaces")
    values = _series(rest[0], separator, parsed)
    # The archive pads shorter curves with NaN.
    if math.isnan(values[-1]):
        values = values[: np.flatnonzero(~np.isnan(values))[-1] + 1]
    return values[None]


def _read_header(lines: list[tuple[int, str]], path: object) -> tuple[dict[str, list[str]], int]:
    header: dict[str, list[str]] = {}
    for count, (number, line) in enumerate(lines, 1):
        key, *words = line.split()
        if key.lower() == "@data":
            return header, count
        if key.lower() in ("@relation", "@attribute"):
            raise ValueError(f"{path} is in ARFF, which is not read. Use the .ts or .tsv copy.")
        if not key.startswith("@"):
            raise ValueError(
                f"{path}, line {number}: expected an @ line, as @data has not come yet."
            )
        header[key.lower()] = words
    raise ValueError(f"{path} has no @data line.")


def _as_plain_rows(lines: list[tuple[int, str]], separator: str | None) -> list[tuple[int, str]]:
    """Without the titles above them, and with decimal points."""

    def is_title(line: str) -> bool:
        cells = [cell.strip().strip('"') for cell in line.split(separator)[1:]]
        filled = [cell for cell in cells if not _GAP.match(cell)]
        return 2 * sum(is_number(cell.replace(",", ".")) for cell in filled) <= len(filled)

    n_titles = next((n for n, (_, line) in enumerate(lines[:20]) if not is_title(line)), 0)
    if separator not in ("\t", ";"):
        return lines[n_titles:]
    rows = ((number, *line.partition(separator)) for number, line in lines[n_titles:])
    return [
        (
            number,
            (label.replace(",", ".") if is_number(label.replace(",", ".")) else label)
            + mark
            + rest.replace(",", "."),
        )
        for number, label, mark, rest in rows
    ]


def read_curves(path: str | os.PathLike, encoding: str | None = None) -> Curves:
    """Read a `.ts` file, or text with one curve a line after its label."""
    text = read_text(path, encoding)[0]
    numbered = (
        (number, line.rstrip().lstrip(" ")) for number, line in enumerate(text.split("\n"), 1)
    )
    lines = [(n, line) for n, line in numbered if line.strip(",; \t") and line[0] not in "#%"]
    is_ts = any(line.startswith("@") for _, line in lines)
    header, n_header_lines = _read_header(lines, path) if is_ts else ({}, 0)
    flags = {key for key, words in header.items() if words and words[0].lower() == "true"}
    labelled = not is_ts or bool(flags & {"@classlabel", "@targetlabel"})
    # Spaces part the labels there, and may also stand within one.
    classes = " ".join(header["@classlabel"][1:] if "@classlabel" in flags else []).casefold()
    separator = next((mark for mark in "\t;," if lines and mark in lines[-1][1]), None)
    if not is_ts:
        lines = _as_plain_rows(lines, separator)
    cases: list[NDArray] = []
    times, labels = [], []
    body, timed = lines[n_header_lines:], "@timestamps" in flags
    fields = [
        _ts_fields(t, timed, labelled) if is_ts else _ucr_fields(t, separator) for _, t in body
    ]
    texts = [] if timed else [text for channels, _ in fields for text in channels]
    parsed = _parse_plain(texts, "," if is_ts else separator)
    for (number, _), (channels, label) in zip(body, fields, strict=True):
        try:
            if not is_ts:
                case, grid = _ucr_case(channels, label, separator, parsed), None
            elif labelled and not label:
                raise ValueError("there is no ':' and target at its end")
            else:
                case, grid = _timed_case(channels) if timed else (_ts_case(channels, parsed), None)
            _check_case(case, label, cases, header if "@equallength" in flags else {}, classes)
            if "@targetlabel" in flags and not np.isfinite(float(label)):
                raise ValueError("its target is not finite")
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{path}, line {number}: {error}.") from None
        cases.append(case)
        times.append(grid)
        labels.append(label)
    if not cases:
        raise ValueError(f"{path} has no curves.")
    if (
        not is_ts
        and len(labels) > 2
        and not is_number(labels[0])
        and all(map(is_number, labels[1:]))
    ):
        raise ValueError(
            f"{path}, line {lines[0][0]} looks like a header, which curves do not have."
        )
    targets = np.array(labels, np.float64) if "@targetlabel" in flags else as_labels(labels)
    return Curves(
        cases,
        targets if labelled else None,
        times if timed else None,  # type: ignore[arg-type]
        "@classlabel" in flags if is_ts else None,
    )


def _check_case(case: NDArray, label: str, earlier: list, equal: dict, classes: str) -> None:
    if earlier and len(case) != len(earlier[0]):
        raise ValueError(f"it has {len(case)} channels, but the first case has {len(earlier[0])}")
    if equal and earlier and case.shape != earlier[0].shape:
        raise ValueError(
            f"it has {case.shape[1]} samples, but @equalLength promises {earlier[0].shape[1]}"
        )
    if classes and f" {label.casefold()} " not in f" {classes} ":
        raise ValueError(f"the label {label[:40]!r} is not among those after @classLabel")
