"""Rows in chunks: memory maps, Parquet and Dask. The limits are lowered, to keep the data small."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from fastqnn import LevenbergMarquardt, QNNClassifier, QNNRegressor, load
from fastqnn._estimators import large, pilot
from fastqnn._io.tables import parquet

from .helpers import class_data, mixed_table, smooth_data

PLAIN = {"alpha": 0.1, "max_iter": 5, "random_state": 0}


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(large, "MOST_ROWS", 1000)
    monkeypatch.setattr(parquet, "MOST_ROWS", 5000)
    monkeypatch.setattr(pilot, "_SAMPLED_ROWS", 300)
    monkeypatch.setattr(pilot, "_BATCH_VALUES", 4000)


def mapped(folder, X):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "model",
    [
        QNNRegressor(5), QNNRegressor((4, 3), n_members=2), QNNRegressor(5, loss="poisson"),
        QNNRegressor(5, solver=LevenbergMarquardt("cg"), target_error=1e-3, error_measure="max"),
        QNNRegressor(5, solver="gd"), QNNClassifier(5, class_weight="balanced"),
        QNNClassifier(5, loss="squared"), QNNClassifier(5, solver="penalty"),
    ],
    ids=repr,
)  # fmt: skip
def test_a_plain_run_on_chunks_is_the_run_in_memory(tmp_path, model):
    X, y = class_data(3000)
    weights = 1e4 * (np.arange(3000) % 3)
    expected = model.set_params(**PLAIN).fit(X, y, weights).network_(X)
    history = model.history_
    np.testing.assert_allclose(
        model.fit(mapped(tmp_path, X), y, weights).network_(X), expected, 1e-7, 1e-7
    )
    np.testing.assert_allclose(model.history_["error"], history["error"], 1e-7)
    assert model.get_params().get("class_weight") in (None, "balanced")


def test_hubers_loss_and_gaps_work_on_chunks(tmp_path):
    X, y = smooth_data(3000)
    spoilt = np.where(np.arange(3000) % 30, y, 99)
    X[::9, 3] = np.nan
    model = QNNRegressor(8, loss="huber", **PLAIN | {"max_iter": 20}).fit(
        mapped(tmp_path, X), spoilt
    )
    assert model.score(X, y) > 0.97
    assert model.init is None
    model.save(tmp_path / "model")


def test_the_default_learns_from_the_rows_beyond_its_sample(tmp_path):
    (X, y), (X_new, truth) = smooth_data(30_000, noise=0.5), smooth_data(3000, seed=1, noise=0)
    order = np.argsort(y)
    model = QNNRegressor(random_state=0).fit(mapped(tmp_path, X[order]), y[order])
    alone = QNNRegressor(random_state=0).fit(X[:300], y[:300])
    assert 1 - model.score(X_new, truth) < (1 - alone.score(X_new, truth)) / 3
    assert np.array_equal(
        QNNRegressor(random_state=0, n_jobs=1).fit(X[order], y[order]).predict(X_new),
        model.predict(X_new),
    )


def test_a_rare_class_is_in_the_sample_and_keeps_its_share():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    y = np.where(np.arange(len(X)) % 1000, np.where(X[:, 0] > 0, "a", "b"), "rare")
    chances = QNNClassifier(random_state=0).fit(X, y).predict_proba(X)
    assert 3e-4 < chances[:, 2].mean() < 5e-3


@pytest.mark.filterwarnings("ignore")
def test_dask_frames_are_fitted_and_predicted_in_place():
    table, y = mixed_table(3000)
    frame = dd.from_pandas(table.assign(y=y), npartitions=3)
    model = QNNRegressor(random_state=0).fit(frame.drop(columns="y"), frame.y)
    assert model.score(table, y) > 0.85
    lazy = model.predict(frame.drop(columns="y"), return_std=True)
    assert all(isinstance(part, da.Array) for part in lazy)
    assert np.array_equal([part.compute() for part in lazy], model.predict(table, return_std=True))
    with pytest.raises(ValueError, match="rows"):
        model.fit(frame, y[1:])


@pytest.mark.skipif(os.name != "posix", reason="kills a process")
def test_a_cluster_gives_the_fit_in_memory_though_a_worker_is_killed():
    X, y = class_data(3000)
    expected = QNNClassifier(5, **PLAIN).fit(X, y)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        rows = da.from_array(X, (800, 2)).persist()

        def kill(progress):
            if progress.iteration == 2:
                os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)

        model = QNNClassifier(5, callback=kill, **PLAIN).fit(rows, da.from_array(y, 1000))
        found = model.predict_proba(rows).compute()
    np.testing.assert_allclose(found, expected.predict_proba(X), atol=1e-8)


def test_the_commands_take_a_folder_of_parquet_in_parts(command, tmp_path):
    table, y = mixed_table(8000)
    table = table.assign(half=np.arange(len(y)) // 4000, label=np.where(y > 2.5, "北京", "low"))
    table.to_parquet("rows", partition_cols=["half"], row_group_size=1500)
    status, output, messages = command("fit", "rows", "--target", "label", "-o", "model", "--quiet")
    assert status == 0, messages
    assert float(output.split()[2]) > 0.85
    assert command("predict", "model", "rows", "-o", "out.csv")[0] == 0
    assert pd.read_csv("out.csv").prediction.tolist() == load("model").predict(table).tolist()
    assert "on 8,000 rows" in command("evaluate", "model", "rows")[1]
