import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits

from fastqnn import ProcessClassifier, ProcessRegressor, QNNClassifier, QNNRegressor, load

from . import models
from .helpers import class_data, mixed_table, smooth_data, wave_data


def stream(model, X, y, size=500, **options):
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], **options)
    return model


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return pickle.dumps(QNNRegressor(random_state=0).fit(*smooth_data(2000, noise=0.2)))


def test_a_stream_reaches_the_noise_in_constant_memory_with_honest_intervals():
    (X, y), (X_new, y_new) = smooth_data(40_000, noise=0.2), smooth_data(4000, seed=1, noise=0.2)
    model = stream(QNNRegressor(random_state=0), X[:10_000], y[:10_000])
    size = len(pickle.dumps(model))
    assert error(stream(model, X[10_000:], y[10_000:]), X_new, y_new) < 0.225
    assert len(pickle.dumps(model)) < 1.05 * size
    low, high = model.predict_interval(X_new)
    assert np.mean((low < y_new) & (y_new < high)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("size", [1, 50])
def test_a_few_new_rows_do_no_harm(fitted, size):
    model, new = pickle.loads(fitted), smooth_data(4000, seed=1, noise=0.2)
    before = error(model, *new)
    assert error(stream(model, *smooth_data(50, seed=2, noise=0.2), size), *new) < 1.02 * before


def test_a_wild_target_in_a_stream_does_no_harm(fitted):
    (X, y), new = smooth_data(1000, seed=2, noise=0.2), smooth_data(4000, seed=1, noise=0.2)
    y[7] = -9999
    with pytest.warns(UserWarning, match="Left out 1 "):
        assert error(stream(pickle.loads(fitted), X, y), *new) < 0.24


def test_a_new_region_is_learned_and_the_old_one_is_kept():
    X = np.random.default_rng(0).uniform(-3, 3, size=(4000, 2))
    y, is_old = np.sin(2 * X[:, 0]) + X[:, 1] / 3, X[:, 0] < 0
    model = QNNRegressor(random_state=0).fit(
        X[is_old], y[is_old] + 0.05 * np.cos(1e3 * X[is_old, 1])
    )
    assert error(model, X[~is_old], y[~is_old]) > 0.5
    stream(model, X[~is_old], y[~is_old])
    assert max(error(model, X[rows], y[rows]) for rows in (is_old, ~is_old)) < 0.12


def test_classes_may_come_one_after_another():
    X, y = load_digits(return_X_y=True)
    order = 2 * np.argsort(y[::2], kind="stable")
    model = stream(QNNClassifier(random_state=0), X[order], y[order], 90, classes=range(10))
    assert model.score(X[1::2], y[1::2]) > 0.7


def test_first_rows_that_are_unlike_the_rest_are_outgrown():
    X, y = smooth_data(6000)
    X[:100, 0], y[:100] = 0, 0
    model = stream(QNNRegressor(random_state=0), 1e4 * X, 1e6 * y, 100)
    assert model.score(1e4 * X[100:], 1e6 * y[100:]) > 0.9


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("kind", ["table", "counts", "huber", "classes", "curves", "curve classes"])
def test_every_estimator_goes_on_after_saving(tmp_path, kind, is_fitted):
    (X, y), options = mixed_table(2000) if kind == "table" else smooth_data(5000), {}
    model = QNNRegressor(loss={"counts": "poisson", "huber": "huber"}.get(kind, "squared"))
    if kind.startswith("curve"):
        model, (X, y) = (
            ProcessRegressor() if kind == "curves" else ProcessClassifier(),
            wave_data([9] * 2000),
        )
    elif kind == "classes":
        model, (X, y) = QNNClassifier(), class_data(2000)
    y = np.exp(y / 2) if kind == "counts" else y
    options = {"classes": np.unique(y)} if "classes" in kind else {}
    model.set_params(random_state=0, n_members=2)
    if is_fitted:
        model.fit(X[:300], y[:300])
    stream(model, X[300:900], y[300:900], 300, **options).save(tmp_path / "model")
    again = stream(load(tmp_path / "model"), X[900:], y[900:], 300)
    assert np.array_equal(again.predict(X), stream(model, X[900:], y[900:], 300).predict(X))
    assert model.score(X, y) > 0.75


def test_the_memory_holds_no_row_as_it_was(fitted):
    X = smooth_data(2000)[0]
    inputs = pickle.loads(fitted)._model.memory.inputs
    assert not (inputs[:, None] == X).all(axis=2).any()
    np.testing.assert_allclose(inputs.std(axis=0), 1, atol=0.2)


def test_what_cannot_go_on_is_refused_and_changes_nothing(fitted):
    (X, y), model = class_data(), pickle.loads(fitted)
    before = model.predict(X)
    for call, words in [
        (lambda: QNNClassifier().partial_fit(X, y), "classes must be passed"),
        (lambda: QNNClassifier().partial_fit(X, y, [0, 1]), r"classes \[2\]"),
        (lambda: QNNRegressor(solver="gd").partial_fit(X, y), "solver='gd'"),
        (lambda: model.partial_fit(X, np.c_[y, y]), "2 outputs"),
        (lambda: model.partial_fit(X[:, :2], y), "features"),
        (lambda: model.partial_fit(X + np.inf, y), "infinity"),
        (lambda: load(models.SAMPLES / "version_1/regressor.fqnn").partial_fit(X, y), "version 1"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert np.array_equal(model.predict(X), before)
