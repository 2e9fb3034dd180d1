"""One small model of each kind. `python -m tests.models` writes this format version's samples."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import fastqnn
from fastqnn._fit import enrolment
from fastqnn._model.file import FORMAT_VERSION

from .helpers import class_data, mixed_table, shifted_bumps, smooth_data, wave_data
from .voices import ENROLLED, RATE, speak

SAMPLES = Path(__file__).parent / "model_files"
LABELS = np.array(['a"b */ ??/', "=1+1\\", "北京"])
SMALL = {"n_hidden": 3, "n_members": 2, "max_iter": 9, "random_state": 0}
DEEP = SMALL | {"n_hidden": (5, 3, 2)}


def inputs_for(kind):
    X = smooth_data(9, seed=5)[0]
    if kind.startswith("speakers"):
        return [(speak(name, 1, 9), RATE) for name in ENROLLED]
    if kind == "table":
        return {"size": [0.5, None, -1.0], "colour": ["red", "blue", "red"]}
    if kind == "process_default":
        return shifted_bumps(9, 30, seed=5)[0]
    if kind == "default":
        return mixed_table(9, seed=5)[0]
    return wave_data([16] * 9, seed=5)[0] if kind.startswith("process") or kind == "basis" else X


def make(kind):
    (X, y), classes = smooth_data(60), class_data(60)[1]
    curves, signs = wave_data([16] * 24)
    if kind == "regressor":
        solver = fastqnn.LevenbergMarquardt("cg")
        return fastqnn.QNNRegressor(solver=solver, init=(-1, 1), **SMALL).fit(X, np.c_[y, 1e6 - y])
    if kind == "deep_counts":
        return fastqnn.QNNRegressor(loss="poisson", **DEEP).fit(X, np.c_[classes, np.exp(y)])
    if kind == "deep_classifier":
        return fastqnn.QNNClassifier(**DEEP).fit(X, classes)
    if kind == "classifier":
        weights = {"北京": 2.0}
        return fastqnn.QNNClassifier(class_weight=weights, alpha=0.5, **SMALL).fit(
            X, LABELS.astype(object)[classes]
        )
    if kind == "process_regressor":
        return fastqnn.ProcessRegressor(n_basis=4, **SMALL).fit(
            curves, signs, times=np.arange(16) ** 2
        )
    if kind == "process_classifier":
        return fastqnn.ProcessClassifier(basis="walsh", n_basis=4, loss="squared", **SMALL).fit(
            curves, signs > 0
        )
    if kind == "basis":
        return fastqnn.BasisExpansion("fourier", 3).fit(curves)
    if kind == "table":
        sizes, colours = np.where(classes, X[:, 0], np.nan), np.where(y > 0, "red", "blue")
        table = pd.DataFrame({"size": sizes, "colour": colours})
        return fastqnn.QNNRegressor(**SMALL).fit(table, y)
    if kind == "stream":
        model = fastqnn.QNNRegressor(**SMALL).fit(X, y)
        return model.partial_fit(X + 1, y)
    if kind == "process_default":
        # Few filters keep the sample small.
        with patch("fastqnn._estimators.expansion._FOR_FEW", (2, 30)):
            return fastqnn.ProcessClassifier(random_state=0).fit(*shifted_bumps(30, 30))
    if kind == "default":
        return fastqnn.QNNRegressor(n_members=1, random_state=0).fit(*mixed_table(400))
    model = fastqnn.SpeakerIdentifier(random_state=0)
    if kind == "speakers":
        model.set_params(features="paper", classifier=fastqnn.QNNClassifier(**SMALL))
    small = {"N_HIDDEN": 8, "START_JUMPS": enrolment.START_JUMPS[:, :8].copy(), "ROUND_ROWS": 8192}
    with patch.multiple(enrolment, **small):
        return model.fit([(speak(name, 4, 0), RATE) for name in ENROLLED], ENROLLED)


KINDS = [
    "regressor",
    "classifier",
    "process_regressor",
    "process_classifier",
    "basis",
    "table",
    "speakers",
    "deep_counts",
    "deep_classifier",
    "default",
    "stream",
    "process_default",
    "speakers_default",
]


def results_of(model, kind):
    """Labels, if any, and numbers."""
    X = inputs_for(kind)
    if kind == "basis":
        return [], model.transform(X).tolist()
    if kind.startswith("speakers"):
        found = model.identify(X)
        return [answer.speaker for answer in found], [list(answer[1:]) for answer in found]
    if kind.endswith(("classifier", "process_default")):
        return model.predict(X).tolist(), model.predict_proba(X).tolist()
    return [], model.predict(X).tolist()


if __name__ == "__main__":
    folder = SAMPLES / f"version_{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    fitted = {kind: make(kind) for kind in KINDS}
    for kind, model in fitted.items():
        model.save(folder / f"{kind}.fqnn")
    results = {kind: results_of(model, kind) for kind, model in fitted.items()}
    (folder / "results.json").write_text(json.dumps(results))
