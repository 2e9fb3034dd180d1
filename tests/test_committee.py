import numpy as np
import pytest
from scipy.special import expit

from fastqnn import QNNClassifier, QNNRegressor
from fastqnn_kernels.data.folds import assign_folds
from fastqnn_kernels.data.samples import Samples, Scaling

from .helpers import PLAIN, smooth_data


def folds_of(y, groups=None):
    rng = np.random.default_rng(0)
    samples = Samples(rng.normal(size=(len(y), 2)), y, np.ones(len(y)))
    return assign_folds(samples, Scaling.identity(2), groups, 5, rng)[:2]


def test_folds_of_sorted_rows_are_stratified():
    y = np.repeat([0, 1, 2, 3], [50, 25, 5, 1])
    folds, never_held_out = folds_of(y)
    assert [np.bincount(y[fold]).tolist() for fold in folds] == [[10, 5, 1]] * 5
    assert never_held_out.tolist() == [80]


def test_no_group_lies_on_both_sides():
    groups = np.repeat(np.arange(20), 7)
    folds, _ = folds_of(groups % 2, groups)
    assert sorted(np.concatenate([np.unique(groups[fold]) for fold in folds])) == list(range(20))
    assert all(np.mean(groups[fold] % 2) == 0.5 for fold in folds)


def test_groups_stop_the_committee_from_memorising_them():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(40), 10))
    X = rng.normal(size=(40, 5))[groups] + 0.01 * rng.normal(size=(400, 5))
    y = rng.normal(size=40)[groups]
    assert QNNRegressor(random_state=0).fit(X, y).score(X, y) > 0.9
    assert QNNRegressor(random_state=0).fit(X, y, groups=groups).score(X, y) < 0.4


@pytest.mark.parametrize("alpha", ["auto", 0.01])
@pytest.mark.parametrize("n_members", [1, 3])
def test_members_merge_into_one_network(alpha, n_members):
    model = QNNRegressor(7, alpha=alpha, n_members=n_members, random_state=0).fit(*smooth_data(400))
    assert model.network_.jumps.shape == (7 * n_members, 3)
    assert model.score(*smooth_data(seed=1)) > 0.95


@pytest.mark.parametrize("max_iter", [1, 5, 40])
def test_max_iter_bounds_the_whole_path(max_iter):
    assert 1 <= QNNRegressor(max_iter=max_iter).fit(*smooth_data()).n_iter_ <= max_iter


def test_early_stopping_restores_the_best_weights():
    (X, y), (X_val, y_val) = smooth_data(60, noise=0.5), smooth_data(200, seed=1, noise=0.5)
    model = QNNRegressor(20, **PLAIN).fit(X, y, X_val=X_val, y_val=y_val)
    losses = model.history_["validation_loss"]
    assert model.stop_reason_ == "validation"
    assert losses.argmin() == len(losses) - 11
    assert np.mean((model.predict(X_val) - y_val) ** 2) / y.var() == pytest.approx(losses.min())


def test_the_users_validation_rows_choose_the_penalty():
    (X, y), (X_val, y_val) = smooth_data(), smooth_data(seed=1)
    agreeing = QNNRegressor(random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
    opposed = QNNRegressor(random_state=0).fit(X, y, X_val=X_val, y_val=-y_val)
    assert agreeing.score(X, y) > 0.95
    assert opposed.score(X, y) < 0.1


def test_probabilities_match_the_true_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    truth = expit(2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2])
    model = QNNClassifier(random_state=0).fit(X[:3000], rng.random(3000) < truth[:3000])
    assert np.abs(model.predict_proba(X[3000:])[:, 1] - truth[3000:]).mean() < 0.035


@pytest.mark.parametrize(
    "options", [{"n_hidden": 96}, {"alpha": 0.1, "n_hidden": 8, "max_iter": 30}]
)
def test_jumps_are_learned_under_log_loss(options):
    X, y = smooth_data(400)
    model = QNNClassifier(random_state=0, **options).fit(X, y > 0)
    assert model.history_["jumps_moved"].any()
    assert model.network_.layers[0].jumps.std(axis=0).min() > 1e-4
