"""Many small fits, streams, memory maps and a cluster."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from fastqnn import QNNRegressor, fit_many

from ..suite.workloads import make_data, make_network, plain_model
from .timing import CORES, duration, heading, race, ratio, row, seconds


def _error(model, X: np.ndarray, y: np.ndarray) -> float:
    return root_mean_squared_error(y, model.predict(X))


def many_fits() -> None:
    from .jax_lm import JaxLM

    heading(
        "5,000 fits of 200 x 3, with 8 units and 30 iterations",
        "precision", "JAX's `vmap`", "`fit_many`", "ratio", "over one core",
    )  # fmt: skip
    shape, rng = (200, 3, 8, 1), np.random.default_rng(0)
    X, y = make_data(shape)
    datasets = [(X + 0.1 * rng.normal(size=X.shape), y) for _ in range(5000)]
    for dtype in ("float64", "float32"):
        peer = JaxLM(make_network(shape, dtype), X, y, 30).for_many(datasets)
        ours = partial(fit_many, plain_model(shape, dtype), datasets)
        theirs, both, one = map(seconds, (peer, ours, partial(ours, n_jobs=1)))
        row(dtype, duration(theirs), duration(both), ratio(theirs, both), f"{one / both:.2f}x")


def small_default() -> None:
    heading(
        "200 x 3 noisy rows on one core, over five seeds", "model", "time", "RMSE from the truth"
    )
    models = {
        "default": partial(QNNRegressor, n_jobs=1),
        "`n_members=1`": partial(QNNRegressor, n_members=1, n_jobs=1),
        "L-BFGS MLP, 8 tanh units": partial(
            MLPRegressor, hidden_layer_sizes=(8,), activation="tanh", solver="lbfgs"
        ),
    }
    for name, make in models.items():
        results = []
        for seed in range(5):
            X = (rng := np.random.default_rng(seed)).normal(size=(3200, 3))
            truth, model = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2, make(random_state=seed)
            fit = partial(model.fit, X[:200], truth[:200] + 0.3 * rng.normal(size=200))
            with threadpool_limits(1):
                results.append((race(fit, rounds=1)[0], _error(model, X[200:], truth[200:])))
        took, error = np.mean(results, axis=0)
        row(name, duration(took), f"{error:.3f}")


def _stream(model, X: np.ndarray, y: np.ndarray) -> None:
    for first in range(0, len(y), 500):
        model.partial_fit(X[first : first + 500], y[first : first + 500])


def streams() -> None:
    heading("200,000 rows of Friedman's function, with noise of 1", "model", "time", "test RMSE")
    (X, y), test = (
        make_friedman1(200_000, noise=1, random_state=1),
        make_friedman1(20_000, noise=1, random_state=2),
    )
    for name, model, train in (
        ("`partial_fit`, 500 at a time", QNNRegressor(random_state=0), _stream),
        ("scikit-learn's MLP, the same", MLPRegressor(random_state=0), _stream),
        ("one `fit`", QNNRegressor(random_state=0), QNNRegressor.fit),
    ):
        row(name, duration(seconds(partial(train, model, X, y))), f"{_error(model, *test):.3f}")
    model = QNNRegressor(random_state=0).fit(X[:2000], y[:2000])
    before, after = _error(model, *test), _error(model.partial_fit(X[-50:], y[-50:]), *test)
    print(f"\nFifty rows after a fit of 2,000 change the error by {after / before - 1:+.1%}.")


def _rows(seed: int, n_rows: int = 1_000_000) -> tuple[np.ndarray, np.ndarray]:
    return make_friedman1(n_rows, 12, noise=1, random_state=seed)


def memory_map() -> None:
    from lightgbm import LGBMRegressor

    heading(
        "A memory map of 20 million x 12", "model", "time", "test RMSE", "peak of NumPy's memory"
    )
    with tempfile.TemporaryDirectory() as folder:
        X, y = (
            np.lib.format.open_memmap(Path(folder) / "X.npy", "w+", shape=(20_000_000, 12)),
            np.empty(20_000_000),
        )
        for n, rows in enumerate(np.split(np.arange(len(y)), 20)):
            X[rows], y[rows] = _rows(n)
        peer, ours = LGBMRegressor(n_jobs=CORES, verbose=-1), QNNRegressor(random_state=0)
        row(
            "LightGBM",
            duration(seconds(partial(peer.fit, X, y))),
            f"{_error(peer, *_rows(99)):.4f}",
            "",
        )
        tracemalloc.start()
        took, peak = seconds(partial(ours.fit, X, y)), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(
            "fastqnn, while traced",
            duration(took),
            f"{_error(ours, *_rows(99)):.4f}",
            f"{peak / 1e6:.0f} MB",
        )


def cluster() -> None:
    import dask.array as da
    from distributed import Client, LocalCluster

    heading(
        "8 million x 12 (832 MB) in Dask, on workers that may hold 800 MB each",
        "where", "3 exact steps with 20 units", "largest difference", "default fit's test RMSE",
    )  # fmt: skip
    X = da.random.default_rng(0).random((8_000_000, 12), chunks=(250_000, 12))
    y = (
        10 * np.sin(np.pi * X[:, 0] * X[:, 1])
        + 20 * (X[:, 2] - 0.5) ** 2
        + 10 * X[:, 3]
        + 5 * X[:, 4]
    )
    y = y + da.random.default_rng(1).normal(size=len(X), chunks=250_000)
    exact, test = (
        partial(QNNRegressor, 20, alpha=1.0, max_iter=3, random_state=0),
        _rows(99, 100_000),
    )
    whole, model = (X.compute(), y.compute()), exact()
    took, expected = seconds(partial(model.fit, *whole)), model.predict(test[0])
    row(
        "in memory",
        duration(took),
        "",
        f"{_error(QNNRegressor(random_state=0).fit(*whole), *test):.4f}",
    )
    for n_workers in (1, 2):
        options = {"threads_per_worker": 1, "memory_limit": "800MB", "dashboard_address": None}
        with LocalCluster(n_workers=n_workers, host="127.0.0.1", **options) as local, Client(local):
            exact().fit(X[:500_000], y[:500_000])
            took = seconds(partial(model.fit, X, y))
            default = (
                f"{_error(QNNRegressor(random_state=0).fit(X, y), *test):.4f}"
                if n_workers > 1
                else ""
            )
            difference = np.abs(model.predict(test[0]) - expected).max()
            row(f"{n_workers} worker(s)", duration(took), f"{difference:.0e}", default)
