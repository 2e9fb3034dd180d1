"""`fastqnn predict`."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import cache
from typing import Any

from .._io.csv_output import format_csv, write_csv
from .._model.model import Model
from . import common, say

_WRITTEN_ROWS = 100_000


def _speaker_columns(model: Model, options: Namespace) -> dict[str, Any]:
    from .._model.voices import identify
    from ..audio import list_recordings

    paths = list_recordings(options.data) if os.path.isdir(options.data) else [options.data]
    speakers, *measures = zip(*identify(model, paths, options.jobs), strict=True)
    rounded = [[round(value, 4) for value in values] for values in measures]
    return {
        "file": list(map(str, paths)),
        "prediction": speakers,
        **dict(zip(("confidence", "kept", "familiarity"), rounded, strict=True)),
    }


def _parts(model: Model, options: Namespace) -> Iterator[dict[str, Any]]:
    front_end, link = model.front_end, model.link
    if options.probabilities and (front_end.takes == "speakers" or link.classes is None):
        raise ValueError("--probabilities needs a classifier of tables or curves.")
    if options.interval is not None:
        model.error_bars().factors(options.interval)
    if front_end.takes == "speakers":
        yield _speaker_columns(model, options)
    elif front_end.takes == "curves":
        yield _columns(model, common.read_curves_for(model, options)[0], options)
    else:
        say_once, expected = cache(say), common.expected_by(model)._replace(keeps_empty_rows=True)
        for table in common.open_tables(options, expected):
            inputs = front_end.encode(table, say_once)
            for first in range(0, len(inputs), _WRITTEN_ROWS):
                yield _columns(model, inputs[first : first + _WRITTEN_ROWS], options)


def _columns(model: Model, inputs: Any, options: Namespace) -> dict[str, Any]:
    link = model.link
    if options.interval is None:
        columns = {"prediction": model.predict(inputs, options.jobs)}
    else:
        means, stds = model.with_std(inputs, options.jobs)
        low, high = model.interval(means, stds, options.interval)
        columns = {"prediction": means, "low": low, "high": high}
    if link.classes is None and (n_outputs := model.network.n_outputs) > 1:
        names = enumerate(link.targets or range(1, n_outputs + 1))
        return {f"{kind}_{name}": v[:, m] for m, name in names for kind, v in columns.items()}
    columns = {kind: values.ravel() for kind, values in columns.items()}
    if options.probabilities:
        chances = zip(link.classes, model.probabilities(inputs, options.jobs).T, strict=True)
        columns |= {f"probability_{label}": values for label, values in chances}
    return columns


def run(options: Namespace) -> None:
    if options.output:
        common.check_output(options.output, options.data, options.model)
    model = common.open_model(options)
    parts = _parts(model, options)
    if options.output:
        write_csv(options.output, parts, () if model.link.classes is None else model.link.classes)
    else:
        for number, columns in enumerate(parts):
            sys.stdout.write(format_csv(columns, has_header=not number))
