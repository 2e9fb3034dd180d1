"""The default process network, and its front end."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastqnn import CurveFeatures, ProcessClassifier, ProcessRegressor, load, plots
from fastqnn.datasets import read_curves
from fastqnn_kernels.data import ridge
from fastqnn_kernels.signals.sliding import draw_filters

from .helpers import shifted_bumps


def twin_slide(sliding, curve):
    scaled, features = (curve - sliding.offsets[:, None]) / sliding.scales[:, None], []
    for (order, dilation, is_padded, *channels), weights, levels in zip(
        sliding.groups, sliding.weights, sliding.levels, strict=True
    ):
        signal = np.diff(scaled, order)
        length = signal.shape[1]
        inside = [
            t for t in range(length) if is_padded or 4 * dilation <= t < length - 4 * dilation
        ]
        times = np.array(inside or range(max(length, 1)))
        responses = np.zeros((len(times), 32))
        for c, j in np.ndindex(3, 9):
            for n, place in enumerate(times + (j - 4) * dilation):
                if channels[c] >= 0 and 0 <= place < length:
                    responses[n] += weights[c, j] * signal[channels[c], place]
        for level in levels:
            excess = np.maximum(responses - level, 0)
            share = np.minimum(excess, 1)
            n, T = share.sum(axis=0) + 1, len(times)
            features += [
                share.sum(axis=0) / T,
                excess.sum(axis=0) / n,
                (times - times.mean()) @ share / n / T,
            ]
    return np.ravel(features)


@given(st.integers(0, 2**32))
def test_the_kernel_agrees_with_its_twin(level, seed):
    rng = np.random.default_rng(seed)
    curves = 5 + rng.normal(size=(6, rng.integers(1, 5), rng.choice([1, 2, 9, 50, 97, 201])))
    sliding = draw_filters(curves, 6, rng)
    found = np.empty((6, sliding.width + 3), np.float32)[:, 3:]
    sliding.apply(curves, found, lambda: 2)
    np.testing.assert_allclose(found[5], twin_slide(sliding, curves[5]), 1e-3, 1e-4)


@pytest.mark.parametrize("kind", ["rows", "folds", "many"])
def test_ridges_held_out_outputs_are_those_of_fits_without_the_rows(kind, monkeypatch):
    rng = np.random.default_rng(0)
    X, weights, folds = rng.normal(size=(60, 8)), rng.uniform(1, 2, 60), np.split(np.arange(60), 6)
    y = X[:, :2] + 3 + rng.normal(size=(60, 2))
    monkeypatch.setattr(ridge, "MOST_DUAL_ROWS", 10 if kind == "many" else 100)
    found = ridge.fit_ridge(X, np.ones(8), y, weights, folds, kind == "rows")
    held = {"rows": [0], "folds": folds[0], "many": np.arange(20)}[kind]
    centred, kept = X - np.average(X, 0, weights), np.delete(np.arange(60), held)
    penalty = found.penalty * (weights[:, None] * centred**2).sum()
    for rows, outputs in (
        (np.arange(60), X @ found.weights.T + found.bias),
        (kept, found.held_out),
    ):
        peer = Ridge(penalty).fit(X[rows], y[rows], weights[rows])
        np.testing.assert_allclose(
            outputs[held],
            peer.predict(X[held]),
            atol=0.3 if kind == "many" and rows is kept else 0.01,
        )


@pytest.fixture(scope="module")
def bumps():
    return ProcessClassifier(random_state=0).fit(*shifted_bumps(40, 100, 2))


def test_a_shape_is_found_anywhere_and_shown_where_it_is(bumps, tmp_path):
    X, y = shifted_bumps(400, 100, 2, seed=1)
    assert bumps.score(X, y) > 0.95
    bumps.save(tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(X), bumps.predict_proba(X))
    assert np.array_equal(bumps.predict_proba(X[399:]), bumps.predict_proba(X)[399:])
    assert np.array_equal(
        bumps.network_(bumps.expansion_.transform(X)).argmax(axis=1), bumps.predict(X)
    )
    shades = plots.evidence(bumps, X[1]).axes[1].collections[0].get_array()[0]
    assert abs(shades.argmax() - np.abs(X[1, 1]).argmax()) < 10


def test_sliding_features_have_gradients(bumps):
    X = shifted_bumps(1, 100, 2, seed=1)[0]
    front_end, weights = bumps._model.front_end, np.random.default_rng(0).normal(size=(1, 192 * 4))
    sliding = draw_filters(X, 4, np.random.default_rng(0))
    expected = approx_fprime(
        X[0, 1, :9],
        lambda x: weights[0] @ twin_slide(sliding, np.array([X[0, 0], np.r_[x, X[0, 1, 9:]]])),
    )
    np.testing.assert_allclose(
        sliding.pull(X[0], weights)[0, 1, :9], expected, 0.02, 0.02 * np.abs(expected).max()
    )
    slopes = bumps.input_gradients(X)[0, 1]
    step = 1e-3 * slopes / np.linalg.norm(slopes)
    change = np.diff(bumps.predict_proba(np.r_[X - step, X + step])[:, 1])[0]
    assert front_end.sliding
    assert change == pytest.approx(2 * (slopes * step).sum(), rel=0.1)


def test_unequal_lengths_gaps_and_times():
    def cases(count, seed):
        rng, (X, y) = np.random.default_rng(seed), shifted_bumps(count, 200, seed=seed)
        times = [np.sort(rng.choice(200, rng.integers(90, 150), replace=False)) for _ in y]
        X[:, :, 5::11] = np.nan
        return [case[:, t] for case, t in zip(X, times, strict=True)], y, None, times

    *train, times = cases(60, 0)
    assert ProcessClassifier(random_state=0).fit(*train, times=times).score(*cases(100, 1)) > 0.9


def test_many_curves_take_the_other_way(monkeypatch):
    monkeypatch.setattr(ridge, "MOST_DUAL_ROWS", 100)
    monkeypatch.setattr("fastqnn._estimators.expansion.MOST_DUAL_ROWS", 100)
    assert (
        ProcessClassifier(random_state=0)
        .fit(*shifted_bumps(300))
        .score(*shifted_bumps(200, seed=1))
        > 0.95
    )


def test_one_narrow_peak_among_many():
    rng = np.random.default_rng(0)
    peaks = np.exp(-0.5 * ((np.arange(600) - np.linspace(20, 580, 30)[:, None]) / 3) ** 2)
    amounts = rng.uniform(size=(300, 30))
    X, y = amounts @ peaks + 0.01 * rng.normal(size=(300, 600)), amounts[:, 11]
    model = ProcessRegressor(random_state=0).fit(
        X[:150], y[:150], X_val=X[150:200], y_val=y[150:200]
    )
    assert model.score(X[200:], y[200:]) > 0.99
    assert np.abs(model.input_gradients(X[:1])[0]).argmax() == pytest.approx(
        peaks[11].argmax(), abs=3
    )


def test_duration_and_covariates_are_inputs(tmp_path):
    rng = np.random.default_rng(0)
    levels, lengths, kinds = (
        rng.uniform(1, 2, 300),
        rng.uniform(1, 5, 300),
        rng.choice(["a", "b"], 300),
    )
    X, times = levels[:, None, None] * np.ones(30), lengths[:, None] * np.linspace(0, 1, 30)
    y, table = levels * lengths * np.where(kinds == "a", 1, 2), pd.DataFrame({"kind": kinds})
    ProcessRegressor(random_state=0).fit(
        X[:200], y[:200], times=times[:200], covariates=table[:200]
    ).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(X[200:], y[200:], times=times[200:], covariates=table[200:]) > 0.99
    for covariates, words in ((None, "fitted with covariates"), (table[:3], "3 rows")):
        with pytest.raises(ValueError, match=words):
            model.predict(X, times, covariates=covariates)


def test_the_transformer_serves_other_estimators():
    pipeline = make_pipeline(CurveFeatures(random_state=0), StandardScaler(), RidgeClassifier())
    assert cross_val_score(pipeline, *shifted_bumps(60), cv=2).mean() > 0.9


@pytest.mark.parametrize(
    "times",
    [
        np.arange(30).astype("datetime64[D]").astype("datetime64[ns]"),
        pd.date_range("2024-03-30", periods=30, freq="6h", tz="Europe/London"),
        [date(2024, 1, 1) + timedelta(n) for n in range(30)],
        np.linspace(4000, 400, 30),
    ],
)
def test_any_kind_of_axis(tmp_path, times):
    (X, y), ends = shifted_bumps(30, 30), (times[0], times[-1])
    model = ProcessRegressor(3, alpha=0.1, max_iter=3, random_state=0)
    is_falling = times[0] > times[1]
    expected = model.fit(X[:, :, :: -1 if is_falling else 1], y, times=range(30)).predict(
        X[:, :, :: -1 if is_falling else 1]
    )
    model.set_params(domain=ends).fit(X, y, times=times).save(tmp_path / "model")
    for given_times in (None, times, [times] * 30):
        np.testing.assert_allclose(
            load(tmp_path / "model").predict(X, given_times), expected, atol=1e-6
        )
    assert (
        len(
            cross_val_score(
                model.set_params(domain=None), X, y, params={"times": times}, error_score="raise"
            )
        )
        == 5
    )


def test_ts_files_as_other_libraries_write_them(tmp_path):
    (path := tmp_path / "a.ts").write_text("@classLabel false\n@data\n1,2,3:4,5:\n")
    np.testing.assert_array_equal(read_curves(path).cases, [[[1, 2, 3], [4, 5, np.nan]]])
    path.write_text("@classLabel true sit down Walk\n@data\n1,2:sit down\n3,4:walk\n")
    assert read_curves(path).targets.tolist() == ["sit down", "walk"]


def test_each_output_gets_what_it_needs_and_a_wild_target_does_no_harm():
    (X, y), (X_new, y_new) = shifted_bumps(150, 40), shifted_bumps(100, 40, seed=1)
    targets = np.c_[y, X[:, 0, 1]]
    targets[3] = -9999
    with pytest.warns(UserWarning, match="Left out 2 target"):
        model = ProcessRegressor(random_state=0).fit(X, targets)
    assert model.score(X_new, np.c_[y_new, X_new[:, 0, 1]]) > 0.9
