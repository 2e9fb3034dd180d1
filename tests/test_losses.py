"""Huber's and Poisson's losses, through the public interface."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_poisson_deviance, r2_score

from fastqnn import LevenbergMarquardt, ProcessRegressor, QNNRegressor, core

from . import twin
from .helpers import PLAIN, assert_close, random_network, smooth_data, wave_data

BOTH = [{"random_state": 0}, {"n_hidden": 8, "alpha": 0.01, "max_iter": 60, "random_state": 0}]


def counts(n_rows=600, seed=0, size=5.0):
    X, logs = smooth_data(n_rows, seed=seed, noise=0)
    means = size * np.exp(np.tanh(logs))
    return X, np.random.default_rng(seed).poisson(means).astype(float), means


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2, axis=0))


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.parametrize("wild", [30, -9999, 1e30])
def test_huber_bears_gross_errors(options, wild):
    (X, y), test = smooth_data(600, noise=0.1), smooth_data(2000, seed=1, noise=0.1)
    clean = rmse(QNNRegressor(**options).fit(X, y), *test)
    y[::20] = wild
    assert rmse(QNNRegressor(loss="huber", **options).fit(X, y), *test) < 1.25 * clean


@pytest.mark.parametrize("options", BOTH)
def test_huber_takes_each_output_on_its_own_scale(options):
    X, y = smooth_data(600)
    truth = np.c_[y, 1e5 * np.cos(X[:, 3]) + 1e7]
    spoilt = truth.copy()
    spoilt[::20, 0], spoilt[7::20, 1] = 99, 0
    model = QNNRegressor(loss="huber", **options).set_params(n_hidden=12).fit(X, spoilt)
    assert (r2_score(truth, model.predict(X), multioutput="raw_values") > 0.97).all()


@pytest.mark.parametrize("options", BOTH)
def test_huber_still_learns_a_target_that_is_mostly_zero(options):
    X = smooth_data(1600)[0]
    y = np.maximum(X[:, 0] - 1, 0)
    model = QNNRegressor(loss="huber", **options).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.97


@pytest.mark.parametrize("options", BOTH)
@pytest.mark.parametrize(("size", "least"), [(1, 0.6), (30, 0.93), (1e9, 0.97)])
def test_poisson_finds_the_means(options, size, least):
    (X, y, _), (X_test, _, means) = counts(1500, size=size), counts(seed=1, size=size)
    model = QNNRegressor(loss="poisson", **options).fit(X, np.c_[y, y / 7])
    assert r2_score(np.c_[means, means / 7], model.predict(X_test)) > least
    assert model.predict(X)[:, 0].mean() == pytest.approx(y.mean(), rel=0.02)
    for far in (1e6, 1e300):
        assert 0 < model.predict(far * X).min() <= model.predict(far * X).max() < np.inf


def test_poisson_keeps_its_digits_on_large_counts_that_barely_vary():
    X, y = smooth_data(400)
    model = QNNRegressor(loss="poisson", random_state=0).fit(X, 1e6 + 100 * y)
    assert model.score(X, 1e6 + 100 * y) > 0.98


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_poisson_on_a_constant(value):
    X = smooth_data()[0]
    predicted = QNNRegressor(loss="poisson").fit(X, np.full(len(X), value)).predict(X)
    assert (predicted > 0).all()
    np.testing.assert_allclose(predicted, value, 1e-12, 1e-20)


def test_poisson_names_a_negative_target():
    X, y, _ = counts(20)
    model, spoilt = QNNRegressor(loss="poisson"), np.where(np.arange(20) == 7, -2, y)
    with pytest.raises(ValueError, match=r"poisson.*not negative.*y\[7\] is -2"):
        model.fit(X, spoilt)
    with pytest.raises(ValueError, match=r"y\[7, 1\] is -2"):
        model.fit(X, np.c_[y, y], X_val=X, y_val=np.c_[y, spoilt])
    with pytest.raises(ValueError, match="does not suit loss='poisson'"):
        model.set_params(init=QNNRegressor(2, max_iter=1).fit(X, y).network_).fit(X, y)


@pytest.mark.parametrize("loss", ["huber", "poisson"])
@pytest.mark.parametrize("solver", [*map(LevenbergMarquardt, ("cholesky", "dual", "cg")), "bqga"])
@pytest.mark.parametrize("widths", [5, (4, 3)])
def test_the_error_never_rises(dtype, loss, solver, widths):
    X, y, _ = counts(100)
    model = QNNRegressor(widths, loss=loss, solver=solver, dtype=dtype, max_iter=25, **PLAIN)
    errors = model.fit(X, y).history_["error"]
    assert (np.diff(errors) <= 0).all()
    assert errors[-1] < (0.9 if solver == "bqga" else 0.8) * errors[0]


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_weights_are_repeats(loss):
    (X, y, _), repeats = counts(60), np.arange(60) % 3
    y = np.c_[y, np.where(np.arange(60) % 10 == 4, 500, y[::-1])]
    model = QNNRegressor(5, loss=loss, alpha=1.0, max_iter=20, random_state=0)
    weighted = clone(model).fit(X, y, repeats).predict(X)
    repeated = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats, axis=0)).predict(X)
    np.testing.assert_allclose(weighted, repeated, rtol=1e-6)


@pytest.mark.parametrize(
    ("measure", "target", "of"),
    [("mean", 1.5, mean_poisson_deviance), ("max", 45, lambda y, m: np.abs(y - m).max())],
)
def test_a_poisson_target_error_is_in_the_targets_units(measure, target, of):
    (X, y, _), seen = counts(200, size=80), []
    model = QNNRegressor(12, loss="poisson", target_error=target, error_measure=measure, **PLAIN)
    model.set_params(callback=lambda now: seen.append(of(y, now.network(X)[:, 0]))).fit(X, y)
    assert seen[-1] <= target < min(seen[:-1])


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_process_networks_take_the_losses(loss):
    curves, classes = wave_data([12] * 60)
    model = ProcessRegressor(4, loss=loss, random_state=0).fit(curves, 1 + 4 * classes)
    assert model.score(curves, 1 + 4 * classes) > 0.99


@pytest.mark.parametrize("widths", [4, (4, 3)])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_normal_equations_and_the_twins_slopes(loss, widths, n_outputs):
    rng, is_poisson = np.random.default_rng(0), loss == "poisson"
    link = {"output_activation": "exp" if is_poisson else "identity"}
    network = random_network(rng, 3, widths, 2, n_outputs, output_scale=0.6, **link)
    X, T, w = rng.normal(size=(50, 3)), rng.poisson(1.0, (50, n_outputs)), rng.uniform(1, 2, 50)
    net, data = twin.Net.of(network), (X, T / (1 if is_poisson else 0.6), w, loss, 0.6)
    options = {} if is_poisson else {"loss": loss, "threshold": 0.6}
    gram, gradient = core.normal_equations(
        network, X, T, sample_weight=w, with_jumps=True, **options
    )
    assert_close(gram, net.normal_equations(*data)[0], "float64")
    numeric = twin.finite_differences(lambda n: n.loss(*data), net, range(len(net.p)))
    np.testing.assert_allclose(2 * gradient, numeric, atol=1e-6)
    with pytest.raises(ValueError, match="For this network, loss must be"):
        core.normal_equations(network, X, T, loss="squared" if is_poisson else "poisson")
