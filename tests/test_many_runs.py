"""Searches and committees through joblib: on threads, on processes and on Dask."""

import os
import signal
import threading
import time
from contextlib import nullcontext

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import Parallel, delayed, parallel_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_validate

from fastqnn import FitManyError, LevenbergMarquardt, QNNClassifier, QNNRegressor, fit_many
from fastqnn._support import threads
from fastqnn._support.threads import count_threads

from .helpers import class_data, smooth_data

X, y = class_data(150)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def everything():
    model = QNNClassifier(6, n_members=3, max_iter=12, random_state=0)
    search = GridSearchCV(model, {"n_levels": [1, 3]}, cv=2, scoring="neg_log_loss").fit(X, y)
    scores = cross_validate(model, X, y, cv=2, scoring="neg_log_loss")["test_score"]
    return np.r_[search.cv_results_["mean_test_score"], scores, model.fit(X, y).network_.parameters]


@pytest.mark.parametrize("backend", ["threading", "loky", "dask"])
def test_only_the_backend_changes(request, backend):
    if backend == "dask":
        request.getfixturevalue("client")
    expected = everything()
    with parallel_config(backend=backend, n_jobs=2):
        np.testing.assert_array_equal(everything(), expected)
        shares = Parallel()(delayed(count_threads)(None) for _ in range(2))
    assert sum(shares) <= max(2, count_threads(None))


def test_a_committee_runs_on_the_cluster(client):
    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_run()
    with parallel_config(backend="dask"):
        QNNClassifier(4, n_members=2, max_iter=6).fit(X, y)
    assert tasks_run() > before


def small_fit(seed):
    return (
        QNNClassifier(6, alpha=0.0, max_iter=30, random_state=seed).fit(X, y).history_["error"][-1]
    )


def test_a_sweep_survives_a_killed_worker(client):
    victim, process = next(iter(client.run(os.getpid).items()))

    def kill_once_busy():
        def count():
            return client.run(
                lambda dask_worker: dask_worker.state.executed_count, workers=[victim]
            )[victim]

        start, deadline = count(), time.monotonic() + 60
        while count() < start + 2 and time.monotonic() < deadline:
            time.sleep(0.005)
        os.kill(process, getattr(signal, "SIGKILL", signal.SIGTERM))

    killer = threading.Thread(target=kill_once_busy)
    killer.start()
    with parallel_config(backend="dask"):
        results = Parallel(batch_size=10)(delayed(small_fit)(seed) for seed in range(1000))
    survivors = client.run(os.getpid, on_error="ignore").values()
    killer.join()
    assert process not in survivors
    assert results == [small_fit(seed) for seed in range(1000)]


@pytest.mark.parametrize("backend", [None, "threading", "loky", "sequential"])
def test_fit_many_gives_each_fits_own_bits(backend):
    datasets = [smooth_data(n, 3 + n % 2, n) for n in (30, 51, 200)]
    model = QNNRegressor(4, random_state=np.random.default_rng(0), solver=LevenbergMarquardt())
    with parallel_config(backend, n_jobs=2) if backend else nullcontext():
        found = fit_many(model, iter(datasets))
    for fitted, (X, y) in zip(found, datasets, strict=True):
        assert np.array_equal(
            fitted.predict_interval(X), clone(model).fit(X, y).predict_interval(X)
        )


def test_fit_many_names_a_bad_data_set_and_keeps_the_rest(capsys):
    X, y = smooth_data()
    model = QNNRegressor(3, alpha=1.0, max_iter=3)
    with pytest.raises(FitManyError, match=r"Data set 1 .* NaN.*1 more") as caught:
        fit_many(model, [(X, y), (X, y * np.nan), (X, y, y**2), X], verbose=True)
    assert [fitted is None for fitted in caught.value.models] == [False, True, False, True]
    assert list(caught.value.errors) == [1, 3]
    assert "4/4" in capsys.readouterr().err

    def interrupted():
        yield X, y
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as ended:
        fit_many(model, interrupted(), n_jobs=1)
    assert ended.value.models[0].n_iter_ == 3


def test_a_fit_takes_the_share_that_joblib_or_dask_reports(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    for options in ({"n_jobs": 1}, {"backend": "sequential"}):
        with parallel_config(**options):
            assert count_threads(None) == 1
    assert Parallel(2, "threading")(delayed(count_threads)(None) for _ in range(2)) == [1, 1]
    assert dask.delayed(count_threads)(None).compute(scheduler="threads") == 1


def test_a_blas_limit_that_each_thread_has_for_itself_is_restored(monkeypatch):
    class Library(threading.local):
        threading_layer, limit = "openmp", 4

        def get_num_threads(self):
            return self.limit

        def set_num_threads(self, limit):
            self.limit = limit

    library, both_inside = Library(), threading.Barrier(2)
    monkeypatch.setattr(threads, "_blas_libraries", lambda: [library])

    def overlap(limit):
        library.limit = limit
        with threads.single_threaded_blas():
            both_inside.wait(10)
            inside = library.limit
        return inside, library.limit

    assert Parallel(2, "threading")(map(delayed(overlap), (3, 5))) == [(1, 3), (1, 5)]


def test_small_plain_fits_that_take_turns_keep_their_bits():
    datasets = [smooth_data(40 + n, seed=n) for n in range(30)]
    model = QNNRegressor(4, alpha=0.1, max_iter=9, random_state=0)
    for fitted, (X, y) in zip(fit_many(model, datasets, n_jobs=2), datasets, strict=True):
        assert np.array_equal(fitted.network_.parameters, model.fit(X, y).network_.parameters)
