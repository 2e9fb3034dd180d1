"""Data that hurts users of similar tools."""

import tracemalloc

import numpy as np
import pytest

from fastqnn import LevenbergMarquardt, QNNClassifier, QNNRegressor

from .helpers import PLAIN, class_data, smooth_data

BOTH = [{"random_state": 0}, {"n_hidden": 8, "max_iter": 60, **PLAIN}]


@pytest.mark.parametrize("linear_solver", ["cholesky", "dual", "cg"])
def test_singular_matrices_only_raise_the_damping(dtype, linear_solver):
    X, y = smooth_data()
    X = np.c_[X, np.full(len(X), 0.1), X[:, 0]]
    solver = LevenbergMarquardt(linear_solver, damping=1e-12)
    model = QNNRegressor(8, jump_span=0, solver=solver, dtype=dtype, max_iter=60, **PLAIN).fit(X, y)
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("options", BOTH)
def test_a_column_that_was_constant_cannot_change_predictions(options):
    X, y = smooth_data()
    X[:, 3] = 7
    model = QNNRegressor(**options).fit(X, y)
    np.testing.assert_array_equal(model.predict(X + np.array([0, 0, 0, 100])), model.predict(X))


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.parametrize(
    ("times", "plus", "target_times"),
    [(1e6, 0, 1), (1, 1e9, 1), (1, 0, 1e-8), (1, 0, 1e8), (1e200, 0, 1e-100), (1, 0, [1e-6, 1e6])],
)
def test_units_do_not_matter(dtype, options, times, plus, target_times):
    def distorted(X, y):
        X[:, 0] = X[:, 0] * times + plus
        return X, y[:, None] * target_times

    model = QNNRegressor(dtype=dtype, **options).fit(*distorted(*smooth_data(400)))
    assert model.score(*distorted(*smooth_data(seed=1))) > 0.95


def test_far_more_features_than_rows():
    X, y = class_data(38, 5000, 2)
    X[:, :300] += y[:, None]
    tracemalloc.start()
    model = QNNClassifier(random_state=0).fit(X[:30], y[:30])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    assert model.score(X[30:], y[30:]) > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_sixty_noisy_points_beat_the_mean(seed):
    model = QNNRegressor(random_state=seed).fit(*smooth_data(60, seed=seed, noise=0.5))
    assert model.score(*smooth_data(2000, seed=99, noise=0.5)) > 0.1


@pytest.mark.parametrize(("n_rows", "n_inputs", "copies"), [(60, 5, 1), (300, 20, 1), (100, 8, 3)])
@pytest.mark.parametrize("seed", range(4))
def test_pure_noise_is_not_learned(n_rows, n_inputs, copies, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows + 3000, n_inputs)), rng.normal(size=n_rows + 3000)
    model = QNNRegressor(random_state=seed)
    model.fit(X[:n_rows].repeat(copies, axis=0), y[:n_rows].repeat(copies))
    errors = [y[n_rows:] - guess for guess in (model.predict(X[n_rows:]), y[:n_rows].mean())]
    assert np.linalg.norm(errors[0]) < 1.05 * np.linalg.norm(errors[1])


@pytest.mark.parametrize("options", BOTH)
def test_a_constant_target_stops_at_once(options):
    X, _ = smooth_data()
    model = QNNRegressor(**options).fit(X, np.full(len(X), 0.3))
    assert (model.n_iter_, model.stop_reason_) == (0, "gradient")
    np.testing.assert_array_equal(model.predict(X * 3), 0.3)


def test_a_fit_that_starts_at_a_minimum_stops():
    model = QNNRegressor(3, alpha=2.0, max_iter=3000, tol=0, warm_start=True, random_state=0)
    model.fit(*smooth_data()).fit(*smooth_data())
    assert model.stop_reason_ == "no_descent"
    assert model.n_iter_ < 20


def test_text_labels_and_a_class_with_one_row():
    X, y = class_data(150)
    labels = np.array(["low", "middle", "北京"])[y].astype(object)
    X[0], labels[0] = 6, "alone"
    model = QNNClassifier(random_state=0).fit(X, labels)
    assert list(model.classes_) == ["alone", "low", "middle", "北京"]
    assert model.score(X, labels) > 0.8


def test_a_rare_class_is_found():
    rng = np.random.default_rng(0)
    y = (np.arange(1200) % 20 == 0).astype(int)
    X = rng.normal(size=(1200, 3)) + 2.5 * y[:, None]
    predicted = QNNClassifier(random_state=0).fit(X[:200], y[:200]).predict(X[200:])
    assert predicted[y[200:] == 1].mean() > 0.7


@pytest.mark.parametrize("n_rows", [2, 3, 4])
def test_fewer_rows_than_folds(n_rows):
    X = np.arange(n_rows, dtype=float)[:, None]
    y = X[:, 0] >= n_rows / 2
    np.testing.assert_array_equal(QNNClassifier(random_state=0).fit(X, y).predict(X), y)
    assert np.isfinite(QNNRegressor().fit(X[1:], X[1:, 0]).predict(X)).all()


@pytest.mark.parametrize("options", [*BOTH, {"loss": "squared", "random_state": 0}])
def test_probabilities_stay_finite_far_from_separable_data(dtype, options):
    X, _ = smooth_data()
    model = QNNClassifier(dtype=dtype, **options).fit(X * 1e-20, X[:, 0] > 0)
    for size in (1e-20, 1e6, 1e300):
        probabilities = model.predict_proba(X * size)
        assert np.isfinite(model.predict_log_proba(X * size)).all()
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-12)
