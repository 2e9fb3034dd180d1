"""`fastqnn predict`."""

import os
import sys
from argparse import Namespace
from typing import Any

from .._files.csv_output import format_csv, write_csv
from . import common


def _speaker_columns(model: Any, options: Namespace) -> dict[str, Any]:
    from ..audio import list_recordings

    paths = list_recordings(options.data) if os.path.isdir(options.data) else [options.data]
    speakers, *measures = zip(*model.identify(paths), strict=True)
    rounded = [[round(value, 4) for value in values] for values in measures]
    return {
        "file": list(map(str, paths)),
        "prediction": speakers,
        **dict(zip(("confidence", "kept", "familiarity"), rounded, strict=True)),
    }


def _columns(model: Any, kind: str, options: Namespace) -> dict[str, Any]:
    if options.probabilities and (kind == "speakers" or not hasattr(model, "classes_")):
        raise ValueError("--probabilities needs a classifier of tables or curves.")
    if kind == "speakers":
        return _speaker_columns(model, options)
    if kind == "curves":
        curves = common.open_curves(model, options)
        estimator, inputs = model, (curves.cases, curves.times)
    else:
        estimator, X = common.table_inputs(model, common.open_table(options, model))
        inputs = (X,)  # type: ignore[assignment]
    predicted = estimator.predict(*inputs)
    if predicted.ndim == 2 and predicted.shape[1] > 1:
        names = getattr(model, "targets_", range(1, predicted.shape[1] + 1))
        return {
            f"prediction_{name}": values for name, values in zip(names, predicted.T, strict=True)
        }
    columns = {"prediction": predicted.ravel()}
    if options.probabilities:
        chances = zip(estimator.classes_, estimator.predict_proba(*inputs).T, strict=True)
        columns |= {f"probability_{label}": values for label, values in chances}
    return columns


def run(options: Namespace) -> None:
    if options.output:
        common.check_output(options.output, options.data, options.model)
    columns = _columns(*common.open_model(options), options)
    if options.output:
        write_csv(options.output, columns)
    else:
        sys.stdout.write(format_csv(columns))
