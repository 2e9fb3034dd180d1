import io
import pickle

import numpy as np
import pandas as pd
import pytest

from fastqnn import ProcessRegressor, QNNRegressor, load, plots
from fastqnn_kernels.data.calibration import left_out_residuals

from . import models
from .helpers import mixed_table, smooth_data, wave_data


def coverage(model, X, y, level=0.9):
    low, high = model.predict_interval(X, level)
    return np.mean((low <= y) & (y <= high), axis=0)


def uneven_noise(n_rows, seed):
    """The noise grows tenfold along an input that the mean ignores."""
    X = (rng := np.random.default_rng(seed)).uniform(size=(n_rows, 3))
    return X, np.sin(5 * X[:, 0]) + 0.05 * 10 ** X[:, 1] * rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def uneven():
    return QNNRegressor(random_state=0).fit(*uneven_noise(4000, 0))


def test_coverage_holds_where_it_is_quiet_and_where_it_is_noisy(uneven):
    X, y = uneven_noise(20_000, 1)
    for third in (X[:, 1] < 1 / 3, X[:, 1] > 2 / 3):
        assert coverage(uneven, X[third], y[third]) == pytest.approx(0.9, abs=0.03)
    assert coverage(uneven, X, y, 0.5) == pytest.approx(0.5, abs=0.03)
    stds = uneven.predict(X, return_std=True)[1]
    assert np.abs(np.log(stds / (0.05 * 10 ** X[:, 1]))).mean() < 0.1


def test_the_spread_follows_the_documented_formula(level):
    model = QNNRegressor(random_state=0, n_members=1).fit(
        *(lambda t, y: (t, np.c_[y, y**2]))(*mixed_table(900))
    )
    table = mixed_table(300, seed=1)[0]
    table.loc[::4, "size"] *= 9
    spread, x = model._model.spread, model.network_inputs(table)
    means, stds = model.predict(table, return_std=True)
    v = (np.c_[x, means] - spread.lows) / spread.ranges
    p = np.where(spread.is_bounded & ~np.isnan(x), v[:, : x.shape[1]] - 0.5, 0)
    nearest = np.linalg.norm(p[:, None] - spread.centres, axis=2).min(axis=1)
    e = np.maximum(np.maximum(np.abs(p).max(axis=1) - 0.5, nearest - spread.radius), 0)[:, None]
    noise = np.exp(spread.encoder.features(v) @ np.eye(2)[spread.outputs])
    assert e.any()
    np.testing.assert_allclose(stds, spread.units * (noise + 2 * e**2 / (e + 0.25)), 1e-9)
    assert np.array_equal(model.predict(table[:1], return_std=True)[1], stds[:1])


def test_the_spread_grows_outside_the_data_and_in_a_hole():
    x = np.r_[np.linspace(0, 1, 100), np.linspace(2, 3, 100)]
    x = np.random.default_rng(0).permutation(x)[:, None]
    model = QNNRegressor(random_state=0).fit(x, np.sin(2 * x[:, 0]))
    inside, hole, near, far = model.predict([[0.5], [1.5], [4], [9]], return_std=True)[1]
    assert 10 * inside < hole < near < far


def test_intervals_are_lopsided_where_the_noise_is():
    X = (rng := np.random.default_rng(0)).normal(size=(12_000, 2))
    y = X[:, 0] + rng.exponential(size=len(X))
    model = QNNRegressor(random_state=0).fit(X[:2000], y[:2000])
    low, high = model.predict_interval(X[2000:])
    assert [np.mean(y[2000:] < low), np.mean(y[2000:] > high)] == pytest.approx(
        [0.05] * 2, abs=0.025
    )


@pytest.mark.parametrize(
    ("n_rows", "settings"),
    [
        (150, {"n_hidden": 12, "alpha": 0.1}),
        (150, {"n_hidden": 10, "alpha": 0.0, "max_iter": 30}),
        (100, {"n_hidden": 40, "alpha": 0.01}),
        (300, {"n_hidden": (6, 4), "alpha": 0.1, "n_members": 2}),
        (300, {"n_hidden": 8, "solver": "gd"}),
        (30_000, {"n_hidden": 4, "alpha": 0.0, "max_iter": 9}),
        (300, {"n_hidden": 8, "alpha": 0.1, "loss": "huber"}),
        (300, {"n_hidden": 8}),
    ],
    ids=str,
)
def test_a_plain_run_has_honest_intervals(n_rows, settings):
    found = [
        coverage(
            QNNRegressor(random_state=seed, **settings).fit(*smooth_data(n_rows, 4, seed, 0.2)),
            *smooth_data(2000, 4, 9, 0.2),
        )
        for seed in range(3)
    ]
    assert np.mean(found) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("shape", [(40, 7), (12, 30)])
def test_left_out_residuals_are_those_of_fits_without_the_row(shape):
    J, t = (rng := np.random.default_rng(0)).normal(size=shape), rng.normal(size=shape[0])

    def ridge(kept):
        return np.linalg.solve(J[kept].T @ J[kept] + 0.5 * np.eye(shape[1]), J[kept].T @ t[kept])

    rows = np.arange(len(t))
    expected = [t[k] - J[k] @ ridge(rows != k) for k in rows]
    np.testing.assert_allclose(
        left_out_residuals(J, t - J @ ridge(rows), ridge(rows), 0.5), expected
    )


@pytest.mark.parametrize("alpha", ["auto", 1.0])
def test_counts_have_intervals_that_grow_with_the_mean_and_stop_at_zero(alpha):
    X = (rng := np.random.default_rng(0)).uniform(-1, 4, size=(6000, 1))
    y = rng.poisson(np.exp(X[:, 0]))
    model = QNNRegressor(4, loss="poisson", alpha=alpha, random_state=0).fit(X[:2000], y[:2000])
    assert coverage(model, X[2000:], y[2000:]) == pytest.approx(0.9, abs=0.03)
    assert model.predict_interval(X, 0.99)[0].min() == 0
    stds = model.predict([[0.0], [3.0]], return_std=True)[1]
    assert stds == pytest.approx(np.exp([0, 1.5]), rel=0.25)


@pytest.mark.parametrize("n_rows", [1, 2, 5, 12])
@pytest.mark.parametrize("size", [0, 1e-150, 1e150])
def test_few_rows_and_odd_targets_still_give_numbers(n_rows, size):
    X, y = smooth_data(n_rows)
    low, high = QNNRegressor(random_state=0).fit(X, size * y).predict_interval(X * [1, 1, 1e300, 1])
    assert (np.isfinite(high - low) & (low <= high)).all()


def test_error_bars_are_saved_and_the_rows_are_not(tmp_path):
    X, y = smooth_data()
    expected = QNNRegressor(5, alpha=0.1, random_state=0).fit(X, y).predict_interval(X)
    model = QNNRegressor(5, alpha=0.1, random_state=0).fit(changed := X.copy(), y)
    changed[:] = 0
    pickled = pickle.dumps(model)
    assert X[7].tobytes() not in pickled
    QNNRegressor(5, alpha=0.1, random_state=0).fit(X, y).save(tmp_path / "model")
    for again in (pickle.loads(pickled), load(tmp_path / "model")):
        assert np.array_equal(again.predict_interval(X), expected)


def test_what_has_no_error_bars_says_so(uneven):
    with pytest.raises(ValueError, match=r"no error bars.*version 1"):
        load(models.SAMPLES / "version_1/regressor.fqnn").predict(smooth_data()[0], return_std=True)
    for level in (90, 0, "0.9"):
        with pytest.raises(ValueError, match="between 0 and 1"):
            uneven.predict_interval([[0, 0, 0]], level)


def test_a_process_network_has_intervals():
    (curves, y), (new, y_new) = wave_data([16, 20] * 100), wave_data([18] * 600, seed=1)
    noise = 0.3 * np.random.default_rng(0).normal(size=800)
    model = ProcessRegressor(random_state=0).fit(curves, y + noise[:200])
    assert coverage(model, new, y_new + noise[200:]) == pytest.approx(0.9, abs=0.06)


def test_the_command_line_writes_intervals(command):
    X, y = smooth_data()
    pd.DataFrame(X, columns=list("abcd")).assign(u=y, v=-y).to_csv("data.csv", index=False)
    assert (
        command("fit", "data.csv", "--target", "u", "--target", "v", "-o", "m", "--hidden", 4)[0]
        == 0
    )
    found = pd.read_csv(io.StringIO(command("predict", "m", "data.csv", "--interval", 0.5)[1]))
    low, high = load("m").predict_interval(pd.read_csv("data.csv"), 0.5)
    np.testing.assert_allclose(found[["low_u", "low_v", "high_u", "high_v"]], np.c_[low, high])
    status, _, message = command(
        "predict", models.SAMPLES / "version_1/regressor.fqnn", "data.csv", "--interval"
    )
    assert status
    assert "no error bars" in message


def test_plots_show_the_models_numbers(uneven):
    X, y = uneven_noise(200, 1)
    points = plots.predictions(uneven, X, y).axes[0].lines[-1].get_xydata()
    np.testing.assert_allclose(points, np.c_[y, uneven.predict(X)])
    grid, curve = plots.response(uneven, X, 0, at=[[0, 0.2, 0.3]]).axes[0].lines[0].get_data()
    np.testing.assert_allclose(curve, uneven.predict([[x, 0.2, 0.3] for x in grid]))
    with pytest.raises(ValueError, match="columns of numbers"):
        plots.response(uneven, X, "weight")
