"""Files of curves: the `.ts` format, and the UCR archive's label-first text."""

import os
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .text import as_labels, is_number, read_text

_GAP = re.compile(r"^\s*(\?|na|n/a|)\s*$", re.IGNORECASE)
_POINT = re.compile(r"\(([^(),]*),([^(),]*)\)")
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
        values = np.array([np.nan if _GAP.match(cell) else float(cell) for cell in cells])
    if np.isinf(values).any():
        raise ValueError("a value is infinite")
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


def _ts_case(line: str, timed: bool, labelled: bool) -> tuple[NDArray, NDArray | None, str]:
    channels = _CHANNEL_BREAK.split(line) if timed else line.split(":")
    if labelled and (len(channels) < 2 or not channels[-1].strip()):
        raise ValueError("there is no ':' and target at its end")
    label = channels.pop().strip() if labelled else ""
    if timed:
        return (*_timed_case(channels), label)
    series = [_numbers(channel.split(",")) for channel in channels]
    if len({len(values) for values in series}) > 1:
        raise ValueError("its channels differ in length")
    return np.array(series), None, label


def _ucr_case(line: str, separator: str | None) -> tuple[NDArray, None, str]:
    label, *cells = line.split(separator)
    values = _numbers(cells)
    # The archive pads shorter curves with NaN.
    known = np.flatnonzero(~np.isnan(values))
    if not len(known) or not label.strip():
        raise ValueError("expected a label and then numbers, apart by tabs, commas or spaces")
    label = label.strip().strip('"')
    if re.fullmatch(r"[-+]?\d\.\d+[eE][-+]?\d+", label):
        label = repr(float(label))
    return values[None, : known[-1] + 1], None, label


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
    classes = header["@classlabel"][1:] if "@classlabel" in flags else []
    separator = next((mark for mark in "\t;," if lines and mark in lines[0][1]), None)
    cases: list[NDArray] = []
    times, labels = [], []
    for number, line in lines[n_header_lines:]:
        try:
            if is_ts:
                case, grid, label = _ts_case(line, "@timestamps" in flags, labelled)
            else:
                case, grid, label = _ucr_case(line, separator)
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
        times if "@timestamps" in flags else None,  # type: ignore[arg-type]
        "@classlabel" in flags if is_ts else None,
    )


def _check_case(case: NDArray, label: str, earlier: list, equal: dict, classes: list[str]) -> None:
    if earlier and len(case) != len(earlier[0]):
        raise ValueError(f"it has {len(case)} channels, but the first case has {len(earlier[0])}")
    if equal and earlier and case.shape != earlier[0].shape:
        raise ValueError(
            f"it has {case.shape[1]} samples, but @equalLength promises {earlier[0].shape[1]}"
        )
    if classes and label not in classes:
        raise ValueError(f"the label {label[:40]!r} is not among those after @classLabel")
    if np.isnan(case).all(axis=1).any():
        raise ValueError("a channel is all gaps")
