"""Process networks beside 1-nearest-neighbour and aeon's MiniRocket.

aeon pins its own library versions. Set AEON_PYTHON to the Python of an environment that has it.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fastqnn import BasisExpansion, ProcessClassifier, ProcessRegressor
from fastqnn.datasets import read_curves
from fastqnn_kernels.signals.bases import BASES

from ..suite.workloads import make_curves
from .timing import CORES, duration, heading, race, ratio, row

SETS = ("JapaneseVowels", "BasicMotions", "GunPoint", "OSULeaf", "Coffee", "Tecator")
_MINIROCKET = """
import json, sys, time, numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.regression.convolution_based import MiniRocketRegressor
X, y, X_test = np.load(sys.argv[1]).values()
kind = MiniRocketRegressor if y.dtype.kind == "f" else MiniRocketClassifier
for _ in range(2):  # the first round compiles
    start = time.perf_counter()
    model = kind(random_state=0, n_jobs=int(sys.argv[2])).fit(X, y)
    fitted = time.perf_counter()
    predicted = model.predict(X_test).tolist()
print(json.dumps([predicted, fitted - start, time.perf_counter() - fitted]))
"""


def _resampled(cases: list[NDArray], length: int) -> NDArray:
    """The peers need equal lengths."""
    grid = np.linspace(0, 1, length)
    return np.array(
        [[np.interp(grid, np.linspace(0, 1, len(c)), c) for c in case] for case in cases]
    )


def _minirocket(X: NDArray, y: NDArray, X_test: NDArray) -> list:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "set.npz"), X, y, X_test)
        command = [
            os.environ.get("AEON_PYTHON", sys.executable),
            "-c",
            _MINIROCKET,
            path,
            str(CORES),
        ]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _score(truth: NDArray, predicted: NDArray) -> float:
    return (
        np.sqrt(np.mean((truth - predicted) ** 2))
        if truth.dtype.kind == "f"
        else np.mean(truth == predicted)
    )


def _expansion_speed() -> None:
    heading(
        "Expansion of 3 channels x 200 samples in 20 terms", "curves", "NumPy", "fastqnn", "ratio"
    )
    values = BASES["legendre"]
    fixed, ragged = make_curves(10_000, 200)[0], make_curves(1000, 200, ragged=True)[0]
    times = np.random.default_rng(0).uniform(0.1, 1, (1000, 200)).cumsum(axis=1)
    table, expand = values(np.linspace(0, 1, 200), 20), BasisExpansion(n_basis=20).fit_transform

    def by_trapezoids(cases: list, grids: list) -> list:
        return [
            (c * np.gradient(t)) @ values(t / t[-1], 20) for c, t in zip(cases, grids, strict=True)
        ]

    even = [np.linspace(0, 1, case.shape[1]) for case in ragged]
    for label, peer, ours in [
        (
            "10,000 on one grid; the floor is one product",
            lambda: fixed.reshape(-1, 200) @ table,
            partial(expand, fixed),
        ),
        ("1,000 of unequal lengths", partial(by_trapezoids, ragged, even), partial(expand, ragged)),
        (
            "1,000, each with its own times",
            partial(by_trapezoids, fixed[:1000], times),
            partial(expand, fixed[:1000], times=times),
        ),
    ]:
        theirs, mine = race(peer, ours)
        row(label, duration(theirs), duration(mine), ratio(theirs, mine))


def curves(data: Path) -> None:
    heading(
        "Curves: test accuracy (RMSE for Tecator), then the times to fit and to predict",
        "set",
        "fastqnn",
        "1-NN",
        "MiniRocket",
        "fastqnn times",
        "MiniRocket times",
    )
    scores = []
    for name in SETS:
        train, test = (
            read_curves(next((data / "curves" / name).glob(f"*_{part}.*")))
            for part in ("TRAIN", "TEST")
        )
        is_regression = train.has_classes is False
        kind = ProcessRegressor if is_regression else ProcessClassifier
        models = [kind(random_state=seed).fit(*train[:2]) for seed in range(5)]
        times = race(partial(models[0].fit, *train[:2]), partial(models[0].predict, test.cases))
        length = max(case.shape[1] for case in train.cases)
        X, X_test = _resampled(train.cases, length), _resampled(test.cases, length)
        nearest = (KNeighborsRegressor if is_regression else KNeighborsClassifier)(1)
        nearest.fit(X.reshape(len(X), -1), train.targets)
        rocket, *rocket_times = _minirocket(X, train.targets, X_test)
        found = [
            np.mean([_score(test.targets, model.predict(test.cases)) for model in models]),
            _score(test.targets, nearest.predict(X_test.reshape(len(X_test), -1))),
            _score(test.targets, np.array(rocket)),
        ]
        scores += [] if is_regression else [found]
        row(
            name,
            *(f"{value:.3f}" for value in found),
            *(", ".join(map(duration, t)) for t in (times, rocket_times)),
        )
    row("**mean accuracy**", *(f"**{value:.3f}**" for value in np.mean(scores, axis=0)), "", "")
    _expansion_speed()
