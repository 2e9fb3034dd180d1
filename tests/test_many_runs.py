"""Searches and committees through joblib: on threads, on processes and on Dask."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import Parallel, delayed, parallel_config
from sklearn.model_selection import GridSearchCV, cross_validate

from fastqnn import QNNClassifier
from fastqnn._support.threads import count_threads

from .helpers import class_data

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
