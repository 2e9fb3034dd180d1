"""Start-up, model files and whole commands."""

import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastqnn import QNNClassifier, export, load

from ..suite.workloads import make_data
from .timing import COMMAND, duration, heading, in_new_process, race, ratio, row

_COMPILED_SEARCH = """
import time, numba
from fastqnn import minimize
started = time.perf_counter()
minimize(numba.njit(lambda x: x[0]), [(0, 1)], max_evaluations=200)
print(time.perf_counter() - started)
"""
_PEER_FIT = """
import sys, joblib, pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
table, model = pd.read_csv(sys.argv[1]), make_pipeline(StandardScaler(), MLPClassifier())
y = table.pop("y")
X, X_test, y_train, y_test = train_test_split(table, y, test_size=0.2)
print(model.fit(X, y_train).score(X_test, y_test))
joblib.dump(model.fit(table, y), sys.argv[2])
"""
_PEER_USE = """
import sys, joblib, pandas as pd
table, model = pd.read_csv(sys.argv[2]), joblib.load(sys.argv[1])
y = table.pop("y")
"""
_PEER_ENDINGS = {
    "predict": "pd.Series(model.predict(table)).to_csv(sys.stdout, index=False)",
    "evaluate": "print(model.score(table, y))",
}


def start_up() -> None:
    heading("Start-up, in a new process", "what", "time")
    with tempfile.TemporaryDirectory() as folder:
        QNNClassifier(4).fit(*make_data((50, 2, 0, 2))).save(path := Path(folder, "model"))
        loading = "import sys, fastqnn; fastqnn.load(sys.argv[1]).network_([0, 0])"
        for label, arguments in {
            "`fastqnn --help`": (COMMAND, "--help"),
            "`load(path).network_(x)`": (loading, path),
            "`load_network(path)(x)`": (
                loading.replace("load(sys.argv[1]).network_", "load_network(sys.argv[1])"),
                path,
            ),
            "`import sklearn.base` alone": ("import sklearn.base",),
        }.items():
            row(label, duration(race(partial(in_new_process, *arguments))[0]))
    wait = float(in_new_process(_COMPILED_SEARCH))
    row("the wait for Numba, for `minimize` on a compiled objective", duration(wait))


def _write_table(path: Path, n_rows: int) -> Path:
    X, y = make_data((n_rows, 16, 0, 5))
    pd.DataFrame(X.round(5)).add_prefix("x").assign(y=y).to_csv(path, index=False)
    return path


def files() -> None:
    heading("Files and commands", "what", "peer", "its time", "fastqnn", "ratio")

    def compare(what: str, peer: str, *calls, rounds: int = 2) -> None:
        theirs, ours = race(*calls, rounds=rounds)
        row(what, peer, duration(theirs), duration(ours), ratio(theirs, ours))

    with tempfile.TemporaryDirectory() as name:
        ours, theirs, script = Path(name, "ours"), Path(name, "theirs"), "pandas and MLP script"
        small, large = (
            _write_table(Path(name, "a.csv"), 5000),
            _write_table(Path(name, "b.csv"), 1_000_000),
        )
        compare(
            "`fit`, 5,000 x 16", script,
            partial(in_new_process, _PEER_FIT, small, theirs),
            partial(in_new_process, COMMAND, "fit", small, "-o", ours),
        )  # fmt: skip
        for command, table, size in [
            ("predict", small, "5,000"),
            ("predict", large, "1,000,000"),
            ("evaluate", large, "1,000,000"),
        ]:
            compare(
                f"`{command}`, {size} x 16", script,
                partial(in_new_process, _PEER_USE + _PEER_ENDINGS[command], theirs, table),
                partial(in_new_process, COMMAND, command, ours, table),
            )  # fmt: skip
        model = load(ours)
        weights = np.concatenate([member.parameters for member in model.network_.members])
        mlp = MLPClassifier(hidden_layer_sizes=(len(weights) // 22,), max_iter=1)
        peer = make_pipeline(StandardScaler(), mlp).fit(*make_data((100, 16, 0, 5)))
        compare(
            "`save`, with a flush to disk",
            "joblib.dump, as many weights",
            partial(joblib.dump, peer, theirs),
            partial(model.save, ours),
        )
        compare("`load`", "joblib.load", partial(joblib.load, theirs), partial(load, ours))
        compare(
            "`to_c`",
            "floor: np.savetxt of the weights",
            partial(np.savetxt, theirs, weights),
            partial(export.to_c, model, Path(name, "m.c")),
        )
        row(
            "`to_onnx`",
            "",
            "",
            duration(race(partial(export.to_onnx, model, Path(name, "m.onnx")))[0]),
            "",
        )
