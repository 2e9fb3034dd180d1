"""Kinds of table on which a fit with no settings must be right."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, roc_auc_score

from fastqnn import QNNClassifier, QNNRegressor

from .helpers import smooth_data


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def regressor(X, y, **options):
    return QNNRegressor(random_state=0, **options).fit(X, y)


def classifier(X, y):
    return QNNClassifier(random_state=0).fit(X, y)


def test_one_row_in_a_hundred_is_ranked_first(rng):
    y = np.arange(8000) % 100 == 0
    X = rng.normal(size=(8000, 4)) + 1.5 * y[:, None]
    assert (
        roc_auc_score(y[3000:], classifier(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]) > 0.96
    )


def test_a_disc_within_a_ring(rng):
    X = rng.normal(size=(1200, 2))
    y = np.hypot(*X.T) > 1.2
    assert classifier(X[:200], y[:200]).score(X[200:], y[200:]) > 0.93


@pytest.mark.parametrize("rule", [np.logical_and, np.logical_or, np.logical_xor])
def test_truth_tables(rule):
    X = np.array(list(itertools.product([0, 1], repeat=2)))
    assert classifier(X, rule(*X.T)).score(X, rule(*X.T)) == 1


@pytest.mark.parametrize("n_inputs", [2, 3])
def test_a_member_that_learned_nothing_does_not_dilute_one_that_did(n_inputs):
    X = np.array(list(itertools.product([0, 1], repeat=n_inputs)))
    y = X.sum(axis=1) % 2
    for seed in range(8):
        chances = QNNClassifier(random_state=seed).fit(X, y).predict_proba(X)
        np.testing.assert_allclose(chances[:, 1], y, atol=0.01)


def test_parity(rng):
    X = rng.integers(2, size=(600, 4))
    assert classifier(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


def test_a_designed_experiment_with_replicates(rng):
    X = np.repeat(list(itertools.product([-1.0, 1.0], repeat=2)), 12, axis=0)
    truth = X[:, 0] + 2 * X[:, 0] * X[:, 1]
    assert regressor(X, truth + 0.2 * rng.normal(size=48)).score(X, truth) > 0.98


def test_copies_do_not_pass_for_evidence():
    X, y = smooth_data(80, noise=0.5)
    scores = [
        regressor(X.repeat(n, axis=0), y.repeat(n)).score(*smooth_data(2000, seed=1))
        for n in (1, 8)
    ]
    assert scores[1] > scores[0] - 0.1


def test_a_quick_wave(rng):
    X = rng.uniform(size=(1500, 1))
    y = np.sin(50 * X[:, 0])
    assert regressor(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.99


def test_a_wild_input_is_named_and_does_no_harm():
    X, y = smooth_data(400)
    X[3, 1] = -9999
    with pytest.warns(UserWarning, match=r"'x1' \(such as -9999\)"):
        assert regressor(X, y).score(*smooth_data(seed=1)) > 0.95


def test_a_wild_target_is_named_and_does_no_harm():
    X, y = smooth_data(400)
    y[3] = 9999
    with pytest.warns(UserWarning, match="9999, in row 3"):
        assert regressor(X, y).score(*smooth_data(seed=1)) > 0.95


def test_a_skewed_target_gets_its_mean(rng):
    X = rng.normal(size=(4000, 2))
    y = np.exp(0.5 * X[:, 0] + rng.normal(size=4000))
    assert regressor(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


def test_skewed_inputs():
    (X, y), (X_test, y_test) = smooth_data(600), smooth_data(seed=1)
    assert regressor(np.exp(3 * X), y).score(np.exp(3 * X_test), y_test) > 0.9


def test_a_column_that_varies_only_by_rounding():
    (X, y), (X_test, y_test) = smooth_data(400), smooth_data(seed=1)
    model = regressor(np.c_[X, 1 + 1e-15 * (np.arange(400) % 2)], y)
    assert model.score(np.c_[X_test, np.full(len(X_test), 1.001)], y_test) > 0.95


def test_idle_columns_are_ignored(rng):
    X = rng.normal(size=(1500, 80))
    y = np.sin(2 * X[:, 5]) + (X[:, 9] > 0)
    assert regressor(X[:500], y[:500]).score(X[500:], y[500:]) > 0.93


def test_a_noisy_output_does_not_blur_a_clean_one(rng):
    X = rng.uniform(-2, 2, (900, 2))
    Y = np.c_[np.sin(X[:, 0]) * X[:, 1], rng.normal(size=900)]
    assert r2_score(Y[400:, 0], regressor(X[:400], Y[:400]).predict(X[400:])[:, 0]) > 0.999


def test_rows_in_order_of_time(rng):
    drift = lfilter([0.14], [1, -0.99], rng.normal(size=(6000, 5)), axis=0)[1000:]
    X, y = drift[:, :4], drift[:, 0] + 0.5 * drift[:, 4]
    ours, ridge = regressor(X[:1000], y[:1000]), Ridge().fit(X[:1000], y[:1000])
    assert ours.score(X[1000:], y[1000:]) > ridge.score(X[1000:], y[1000:]) - 0.05


def test_trends_go_on_beyond_the_data(rng):
    X = rng.uniform(size=(300, 2))
    model = regressor(X, X @ [2, -1] + 0.05 * rng.normal(size=300))
    assert model.predict([[5, 0]]) == pytest.approx(10, rel=0.05)


def test_an_unreachable_target_error_keeps_the_penalty():
    X, y = load_diabetes(return_X_y=True)
    aiming = regressor(X[:300], y[:300], target_error=0, max_iter=10)
    np.testing.assert_array_equal(
        aiming.predict(X), regressor(X[:300], y[:300], max_iter=10).predict(X)
    )
    assert aiming.alpha_ > 0


def test_memory_on_a_very_wide_table(rng):
    X = rng.normal(size=(40, 40_000))
    tracemalloc.start()
    regressor(X, X[:, :4000].sum(axis=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes


def test_batch_steps_give_the_same_bits_on_any_number_of_cores():
    X, y = smooth_data(5000, noise=0.5)
    one, two = (regressor(X, y, n_jobs=n) for n in (1, 2))
    assert len(one.network_.widths[0]) == 2
    np.testing.assert_array_equal(one.network_.parameters, two.network_.parameters)


def test_a_clean_step_among_many_rows_is_not_diluted():
    X = np.random.default_rng(0).normal(size=(22_000, 12))
    for seed in range(2):
        model = QNNRegressor(random_state=seed).fit(X[2000:], X[2000:, 0] > 0)
        assert model.score(X[:2000], X[:2000, 0] > 0) > 0.99
