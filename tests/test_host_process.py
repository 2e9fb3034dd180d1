"""Living in someone else's process."""

import operator
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastqnn import BasisExpansion, LevenbergMarquardt, QNNClassifier, QNNRegressor, minimize
from fastqnn_kernels.dispatch import kernels_for

from .helpers import PLAIN, class_data, run_python, smooth_data

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def test_any_array_layout_gives_the_same_bits_and_is_not_written(tmp_path, dtype):
    X, y = (array.astype(dtype) for array in smooth_data())
    np.save(tmp_path / "X.npy", X)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), dtype, offset=1).reshape(X.shape)
    layouts = [
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(X.dtype.newbyteorder()),
        unaligned,
    ]
    model = QNNRegressor(4, max_iter=10, random_state=0)
    expected = model.fit(X, y).predict(X)
    weights = np.ones(len(y))
    y.flags.writeable = weights.flags.writeable = False
    for layout in layouts:
        layout.flags.writeable = False
        np.testing.assert_array_equal(model.fit(layout, y, weights).predict(layout), expected)
        np.testing.assert_array_equal(model.network_(layout, np.empty((200, 1)))[:, 0], expected)
        np.testing.assert_array_equal(layout, X)


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 12, "random_state": 0},
        {"max_iter": 3, "alpha": 0.1, "n_members": 3, "random_state": 0},
        {"max_iter": 4, "solver": LevenbergMarquardt("cholesky"), **PLAIN},
        {"max_iter": 4, "solver": LevenbergMarquardt("cg"), **PLAIN},
        {"max_iter": 2, "solver": LevenbergMarquardt("dual"), **PLAIN},
        {"max_iter": 3, "n_hidden": (12, 9), "solver": LevenbergMarquardt("cholesky"), **PLAIN},
        {"max_iter": 3, "n_hidden": (30, 20), "solver": LevenbergMarquardt("cg"), **PLAIN},
        {"max_iter": 9, "solver": "gd", **PLAIN},
        {"max_iter": 3, "solver": "bqga", **PLAIN},
    ],
)
@pytest.mark.parametrize("estimator", [QNNRegressor, QNNClassifier])
def test_the_number_of_threads_never_changes_the_bits(estimator, options):
    X, y = smooth_data(1100, 12) if estimator is QNNRegressor else class_data(700, 12, 2)
    many = np.tile(X, (20, 1))
    one, two = (
        estimator(30, n_jobs=n).set_params(**options).fit(X, y).network_(many, n_jobs=n)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one, two)


def job(seed):
    X, y = class_data(300, seed=seed)
    found = minimize(lambda x: float(x @ x), [(-1, 2)] * 4, max_evaluations=500, rng=seed).x
    return np.r_[QNNClassifier(8, random_state=seed).fit(X, y).predict_proba(X).ravel(), found]


def test_four_threads_at_once_match_one_at_a_time_and_restore_global_state():
    expected = [job(seed) for seed in range(8)]
    random_state = np.random.get_state()[1].copy()  # noqa: NPY002
    with threadpool_limits(2, "blas"):
        limits = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_array_equal(list(pool.map(job, range(8))), expected)
        QNNRegressor(4).fit(*smooth_data())
        assert threadpool_info() == limits
    np.testing.assert_array_equal(np.random.get_state()[1], random_state)  # noqa: NPY002
    assert sys.float_info.min / 4 > 0


def test_blas_is_held_and_let_go_whichever_thread_fits():
    def limits():
        return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}

    seen = []
    model = QNNRegressor(2, max_iter=1, callback=lambda _: seen.append(limits()), **PLAIN)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = limits()
        for run in (operator.call, lambda *call: pool.submit(*call).result(), operator.call):
            run(model.fit, *smooth_data())
            assert limits() == before
    assert seen == [{1}] * 3


def test_an_expansion_on_its_own_obeys_the_limit_on_blas(monkeypatch):
    kernels, counts = kernels_for("float64"), []
    expand = kernels.expand
    monkeypatch.setattr(kernels, "expand", lambda *a: counts.append(a[-1]()) or expand(*a))
    with threadpool_limits(1):
        BasisExpansion().fit(np.eye(3))
    assert counts == [1]


@posix_only
def test_children_can_fit_after_a_fork_made_during_a_fit():
    code = """
import multiprocessing, threading, numpy as np
from fastqnn import QNNRegressor
X = np.random.default_rng(0).normal(size=(3000, 8))
def fit(members):
    model = QNNRegressor(n_members=members, n_jobs=2, max_iter=8, random_state=0)
    return model.fit(X, X[:, 0] ** 2).predict(X).sum()
expected = [fit(1), fit(2)]
busy = threading.Thread(target=lambda: [fit(1) for _ in range(10)])
busy.start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(fit, [1, 2]) == expected)
busy.join()
"""
    assert run_python(code).strip() == "True"


@posix_only
@pytest.mark.parametrize(
    "call",
    [
        "QNNRegressor(solver='gd', max_iter=10**9, tol=0).fit(X, y)",
        "QNNRegressor(solver='gd', max_iter=10**9, tol=0, n_members=4).fit(X, y)",
        "QNNRegressor(solver='bqga', max_iter=10**9).fit(X, y)",
        # The next three are each a single call of a kernel, of minutes.
        "QNNRegressor(min(250, 10**9), solver=EXACT, alpha=0.0).fit(MANY[:10**9], MANY[:10**9, 0])",
        "core.normal_equations(wide(min(250, 10**9)), MANY[:10**9], MANY[:10**9, 0])",
        "wide(min(50_000, 10**9))(np.broadcast_to(MANY[0], (min(10**7, 10**9), 20)))",
        "minimize(numba.njit(lambda x: x.sum()), [(0, 1)] * 50, max_evaluations=10**13)",
    ],
)
def test_ctrl_c_ends_an_endless_run(call):
    code = f"""
import numba, signal, numpy as np
from fastqnn import LevenbergMarquardt, Network, QNNRegressor, core, minimize
signal.signal(signal.SIGINT, signal.default_int_handler)
X, y = np.split(np.random.default_rng(0).normal(size=(500, 6)), [5], axis=1)
MANY, EXACT = np.random.default_rng(0).normal(size=(400_000, 20)), LevenbergMarquardt("cholesky")
wide = lambda n: Network(np.ones((n, 20)), 0, np.ones((n, 3)), np.ones((1, n)), 0)
{call.replace("10**9", "2").replace("10**13", "9")}
print("ready", flush=True)
{call}
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.7)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()


def test_a_fit_imports_no_heavy_extras():
    code = """
import sys, numpy as np, fastqnn
fastqnn.QNNClassifier().fit(np.arange(40.0).reshape(20, 2), np.arange(20) > 9).predict([[1, 2]])
print([name for name in ("numba", "matplotlib", "soundfile", "onnx") if name in sys.modules])
"""
    assert run_python(code).strip() == "[]"


def test_embedding_works_where_numba_cannot_write_its_cache():
    # Permissions do not bind root, so every attempt to write is made to fail instead.
    code = """
from numba.core import caching
def refuse(self):
    raise PermissionError
locator = getattr(caching, "_CacheLocator", None) or caching.CacheLocator
locator.ensure_cache_path = refuse
import numpy as np
from fastqnn import Network, embed
network, out = Network([[0.0]], 0, [[0.0]], [[1.0]], 60), np.empty(1)
embed.forward(network.handle, np.ones(1), out)
print(int(out[0]), embed.forward.stats.cache_path)
"""
    assert run_python(code).split() == ["60", "None"]
