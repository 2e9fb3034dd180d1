"""Process networks beside 1-nearest-neighbour and aeon's MiniRocket.

aeon pins its own library versions. Set AEON_PYTHON to the Python of an environment that has it.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fastqnn import BasisExpansion, ProcessClassifier, ProcessRegressor
from fastqnn.datasets import read_curves
from fastqnn_kernels.signals.bases import BASES

from ..suite.workloads import make_curves
from .timing import CORES, duration, geometric_mean, heading, race, ratio, row, seconds

SETS = (
    *("Adiac", "BasicMotions", "Beef", "Coffee", "ECG200", "ECGFiveDays", "FaceFour", "GunPoint"),
    *("JapaneseVowels", "Lightning7", "Meat", "MoteStrain", "OSULeaf", "Plane", "PowerCons"),
    *("Strawberry", "SwedishLeaf"),
)
#: No default was chosen on them.
SET_ASIDE = SETS[1::3]
_MINIROCKET = """
import json, pickle, sys, time
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.regression.convolution_based import MiniRocketRegressor
import numpy as np
def run(X, y, X_test, seed):
    kind = MiniRocketRegressor if y.dtype.kind == "f" else MiniRocketClassifier
    start = time.perf_counter()
    model = kind(random_state=seed, n_jobs=int(sys.argv[2])).fit(X, y)
    predicted, times = model.predict(X_test).tolist(), [time.perf_counter() - start]
    for _ in range(9):
        start = time.perf_counter()
        model.predict(X_test[:1])
        times.append(time.perf_counter() - start)
    return predicted, times[0], min(times[1:])
sets = [[*map(np.array, arrays)] for arrays in pickle.load(open(sys.argv[1], "rb"))]
# The first round compiles.
print(json.dumps([[run(*arrays, seed) for seed in (0, 0, 1, 2)][1:] for arrays in sets]))
"""


def _resampled(cases: list[NDArray], length: int) -> NDArray:
    """The peers need equal lengths."""
    grid = np.linspace(0, 1, length)
    return np.array(
        [[np.interp(grid, np.linspace(0, 1, len(c)), c) for c in case] for case in cases]
    )


def _minirocket(sets: list) -> list:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "sets")).write_bytes(
            pickle.dumps([[a.tolist() for a in s] for s in sets])
        )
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
        else 100 * np.mean(truth != predicted)
    )


def expansion() -> None:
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


def _ours(kind: type, train, test, seed: int) -> tuple:
    model, found = kind(random_state=seed), []
    took = seconds(lambda: found.append(model.fit(*train).predict(test)))
    return found[0], took, min(seconds(partial(model.predict, test[:1])) for _ in range(9))


def curves(data: Path) -> None:
    heading(
        "Errors in % (RMSE for Tecator), and speed over MiniRocket's. * marks those set aside",
        "set", "fastqnn", "MiniRocket", "1-NN", "fit and predict", "one curve",
    )  # fmt: skip
    names, results, even = (*SETS, "Tecator"), {}, []
    halves = [
        [read_curves(next((data / "curves" / n).glob(f"*_{part}.*"))) for part in ("TRAIN", "TEST")]
        for n in names
    ]
    for train, test in halves:
        length = max(case.shape[1] for case in train.cases)
        even.append(
            (_resampled(train.cases, length), train.targets, _resampled(test.cases, length))
        )
    for name, (train, test), (X, y, X_test), rocket in zip(
        names, halves, even, _minirocket(even), strict=True
    ):
        kind, nearest = (
            (ProcessClassifier, KNeighborsClassifier(1))
            if name in SETS
            else (ProcessRegressor, KNeighborsRegressor(1))
        )
        given = (train[:2], test.cases) if name == "JapaneseVowels" else ((X, y), X_test)
        ours = [_ours(kind, *given, seed) for seed in (0, 0, 1, 2)][1:]
        errors = [
            np.mean([_score(test.targets, np.array(run[0])) for run in runs])
            for runs in (ours, rocket)
        ]
        errors.append(
            _score(
                test.targets,
                nearest.fit(X.reshape(len(X), -1), y).predict(X_test.reshape(len(X_test), -1)),
            )
        )
        speeds = np.divide(
            *(np.median([run[1:] for run in runs], axis=0) for runs in (rocket, ours))
        )
        results[name] = [*errors, *speeds]
        row(
            name + " *" * (name in SET_ASIDE),
            *(f"{e:.2f}" for e in errors),
            *(f"{s:.1f}x" for s in speeds),
        )
    for title, chosen in (("all classes", SETS), ("set aside", SET_ASIDE)):
        columns = np.transpose([results[name] for name in chosen])
        row(
            f"**{title}**",
            *(f"**{c.mean():.2f}**" for c in columns[:3]),
            *(f"**{geometric_mean(c):.1f}x**" for c in columns[3:]),
        )


def curve_growth() -> None:
    heading(
        "A default fit of one channel",
        "curves x samples",
        "time",
        "peak of NumPy's memory, with the curves",
    )
    for shape in ((500, 500), (5000, 500), (50_000, 500), (500, 5000)):
        tracemalloc.start()
        X = np.random.default_rng(0).normal(size=shape).cumsum(axis=1)
        took = seconds(
            partial(ProcessClassifier(random_state=0).fit, X, np.diff(X).max(axis=1) > 3)
        )
        row(
            f"{shape[0]:,} x {shape[1]:,}",
            duration(took),
            f"{tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB",
        )
        tracemalloc.stop()
