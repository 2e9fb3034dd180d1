"""Large problems, and many small ones."""

import json
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV

from fastqnn import QNNClassifier

from ..suite.workloads import make_data, plain_model
from .timing import duration, heading, in_new_process, race, ratio, row

_LARGE_FIT = """
import json, sys, time, numpy as np, fastqnn
K, d, M, options = json.loads(sys.argv[1])
estimator = fastqnn.QNNRegressor if M == 1 else fastqnn.QNNClassifier
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024e-6
estimator(2, max_iter=1).fit(np.eye(4), [0, 1, 0, 1])
empty, rng = peak(), np.random.default_rng(0)
X = rng.standard_normal((K, d))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] if M == 1 else (X[:, :M] + X[:, M : 2 * M] ** 2).argmax(1)
stamps = []
model = estimator(random_state=0, callback=lambda _: stamps.append(time.perf_counter()), **options)
started = time.perf_counter()
model.fit(X, y)
whole = time.perf_counter() - started
print(json.dumps([np.median(np.diff(stamps)), whole, peak(), peak() - empty - 2 * X.nbytes / 1e6]))
"""


def scale() -> None:
    heading(
        "Large problems, float64 data",
        "rows x inputs, outputs",
        "settings",
        "a step",
        "whole fit",
        "peak memory",
        "beyond two copies of the data",
    )
    plain = {"alpha": 0.0, "max_iter": 6}
    for K, d, M, options in [
        *((K, 8, 1, {"n_hidden": 30, **plain}) for K in (250_000, 1_000_000)),
        *(
            (K, d, 10, {"n_hidden": 64, **plain})
            for K, d in ((30_000, 784), (60_000, 392), (60_000, 784))
        ),
        (60_000, 784, 10, {"n_hidden": 64}),
        (1_000_000, 8, 1, {}),
        (38, 5000, 2, {}),
    ]:
        step, whole, peak, extra = json.loads(
            in_new_process(_LARGE_FIT, json.dumps([K, d, M, options]))
        )
        settings = ", ".join(f"{name}={value}" for name, value in options.items()) or "defaults"
        row(
            f"{K:,} x {d}, {M}",
            settings,
            duration(step) if "alpha" in options else "",
            duration(whole),
            f"{peak:.0f} MB",
            f"{extra:.0f} MB",
        )


def _small_fit(seed: int, X, y) -> float:
    model = plain_model((150, 4, 6, 3), "float64", random_state=seed, n_jobs=1)
    return model.fit(X, y).history_["error"][-1]


def _resident_megabytes() -> float:
    import psutil

    return psutil.Process().memory_info().rss / 1e6


def sweep() -> None:
    X, y = make_data((150, 4, 6, 3))

    def run(n_jobs: int, backend: str = "loky") -> list:
        return Parallel(n_jobs, backend=backend)(delayed(_small_fit)(s, X, y) for s in range(1000))

    expected, before = run(1), _resident_megabytes()
    heading("Many runs", "work", "1 core", "2 cores", "ratio", "same results")
    for backend, target in (("loky", 1.7), ("threading", None)):
        same = run(2, backend) == expected
        one, two = race(partial(run, 1), partial(run, 2, backend), rounds=5)
        row(
            f"1000 small fits, joblib's {backend} backend",
            duration(one),
            duration(two),
            ratio(one, two, target),
            same,
        )
    growth = _resident_megabytes() - before
    X, y = make_data((1500, 10, 0, 4))
    searches = [
        GridSearchCV(
            QNNClassifier(random_state=0), {"n_hidden": [16, 32, 64]}, n_jobs=n, refit=False
        )
        for n in (1, 2)
    ]
    one, two = race(*(partial(search.fit, X, y) for search in searches))
    same = np.array_equal(*(search.cv_results_["mean_test_score"] for search in searches))
    row(
        "GridSearchCV of default fits; n_jobs=1 uses both cores inside each fit",
        duration(one),
        duration(two),
        ratio(one, two),
        same,
    )
    print(f"\nResident memory grew by {growth:.1f} MB over the small fits.")
