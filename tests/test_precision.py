"""The default fit on data without noise."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from fastqnn import QNNRegressor
from fastqnn_kernels.data import wide

BOUNDS = np.array([(0.05, 0.15), (100, 5000), (990, 1110), (1120, 1680)])


def flow(X):
    radius, reach, head, length = np.transpose(X)
    return (head - 760) / (np.log(reach / radius) + length / radius**2 / 1e3)


def sample(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(*BOUNDS.T, size=(n_rows, len(BOUNDS)))
    return X, flow(X)


def relative_error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2, axis=0)) / y.std(axis=0)


@pytest.mark.parametrize(("n_rows", "most"), [(40, 1e-2), (100, 1e-3), (400, 3e-4)])
def test_a_simulator_is_fitted_closely_and_its_optimum_is_found(n_rows, most):
    model, (X, y) = QNNRegressor(random_state=0).fit(*sample(n_rows)), sample(2000, 1)
    assert relative_error(model, X, y) < most
    low, high = model.predict_interval(X)
    assert 0.75 < np.mean((low <= y) & (y <= high)) < 0.99
    for slopes in (None, lambda x: model.input_gradients([x])[0]):
        found = minimize(
            lambda x: model.predict([x])[0], BOUNDS.mean(axis=1), jac=slopes, bounds=BOUNDS
        )
        assert flow(found.x) < flow([0.05, 5000, 990, 1680]) + 0.01 * np.ptp(y)


def test_a_nearly_linear_function_is_not_left_to_the_linear_member():
    X = np.random.default_rng(0).uniform(size=(1200, 4))
    y = np.c_[X.sum(axis=1) + 0.02 * X[:, 0] * X[:, 1], np.exp(X[:, 2] - X[:, 3])]
    model = QNNRegressor(random_state=0).fit(X[:200], y[:200], X_val=X[200:250], y_val=y[200:250])
    assert relative_error(model, X[250:], y[250:]).max() < 2e-4


def test_the_evidences_gradient_is_right():
    rng = np.random.default_rng(0)
    U, values = rng.uniform(-1, 1, (30, 3)), np.r_[rng.uniform(-0.7, 0.7, 8), -4]
    y = np.tanh(U.prod(axis=1) + U[:, 0])
    expected = approx_fprime(values, lambda values: wide._misfit(values, U, y)[0])
    np.testing.assert_allclose(wide._misfit(values, U, y)[1], expected, atol=1e-5)


@pytest.mark.parametrize("n_rows", [20, 60])
def test_the_wide_layers_left_out_residuals_are_those_of_fits_without_the_row(n_rows):
    rng = np.random.default_rng(0)
    hidden, z, rows = rng.normal(size=(n_rows, 30)), rng.normal(size=n_rows), np.arange(n_rows)
    weights, missed, ridge = wide._ridge_fit(hidden, z, 0.01)

    def fit(kept):
        return np.linalg.solve(
            hidden[kept].T @ hidden[kept] + ridge * np.eye(30), hidden[kept].T @ z[kept]
        )

    np.testing.assert_allclose(weights, fit(rows))
    np.testing.assert_allclose(missed, [z[k] - hidden[k] @ fit(rows != k) for k in rows])
