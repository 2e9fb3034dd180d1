import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastqnn import (
    BasisExpansion,
    LevenbergMarquardt,
    Network,
    ProcessClassifier,
    ProcessRegressor,
    QNNClassifier,
    QNNRegressor,
    presets,
)

from . import twin
from .helpers import PLAIN, class_data, smooth_data


@parametrize_with_checks(
    [
        *(
            QNNRegressor(),
            QNNClassifier(),
            ProcessRegressor(),
            ProcessClassifier(),
            BasisExpansion(),
        ),
        QNNRegressor((6, 4), loss="poisson", n_members=2),
        QNNRegressor(6, loss="huber", n_members=2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if "sample_weight_equivalence" in str(check):
        estimator = clone(estimator).set_params(alpha=1.0)
    if "regressor_multioutput" in str(check) and estimator.loss == "poisson":
        pytest.skip("this check ignores the tag for positive targets")
    check(estimator)


@pytest.mark.parametrize("options", [{}, {"activation": "logistic", "n_levels": 2, **PLAIN}])
def test_the_documented_formula_gives_the_predictions(options):
    X, y = smooth_data()
    X, y = X * [1, 1e3, 1e-3, 1] + [0, 0, 0, 1e9], np.c_[y * 1e4 + 1e7, -y]
    model = QNNRegressor(max_iter=20, **options).fit(X, y)
    difference = model.predict(X) - twin.documented_outputs(model.network_, X)
    assert (np.abs(difference).max(axis=0) < 1e-4 * y.std(axis=0)).all()


@pytest.mark.parametrize("estimator", [QNNRegressor, QNNClassifier])
def test_weights_are_repeats_and_zero_removes_a_row(estimator):
    X, y = smooth_data(60) if estimator is QNNRegressor else class_data(60)
    repeats = np.arange(60) % 3
    X[0] = 1e200
    model = estimator(6, alpha=1.0, max_iter=25, random_state=0)
    weighted = clone(model).fit(X, y, repeats)
    repeated = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(weighted.network_(X[1:]), repeated.network_(X[1:]), atol=1e-7)


@pytest.mark.parametrize("factor", [1e-12, 1e15])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.0, "n_hidden": 8, "max_iter": 40}])
def test_the_size_of_equal_weights_does_not_matter(options, factor):
    X, y = smooth_data()
    model = QNNRegressor(random_state=0, **options).fit(X, y, np.full(len(X), factor))
    assert model.score(*smooth_data(seed=1)) > 0.85


def test_class_weights_multiply_the_sample_weights():
    X, y = class_data(90)
    X, y = X[(y > 0) | (X[:, 3] > 0)], y[(y > 0) | (X[:, 3] > 0)]
    model = QNNClassifier(4, alpha=1.0, max_iter=10, random_state=0)
    for class_weight, weights in [({0: 3}, [3, 1, 1]), ("balanced", len(y) / 3 / np.bincount(y))]:
        by_class = clone(model).set_params(class_weight=class_weight).fit(X, y)
        by_row = clone(model).fit(X, y, np.take(weights, y))
        np.testing.assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-9)


def test_warm_start_goes_on_from_the_last_fit():
    X, y = class_data()
    model = QNNClassifier(6, alpha=0.1, max_iter=5, warm_start=True, random_state=0).fit(X, y)
    before = model.history_["error"][-1]
    assert model.fit(X, y).history_["error"][0] < before
    automatic = QNNRegressor(6, warm_start=True, random_state=0).fit(*smooth_data())
    alpha = automatic.alpha_
    assert automatic.fit(*smooth_data()).alpha_ == alpha
    assert automatic.network_.jumps.shape == (6, 3)


def test_warm_start_names_what_differs():
    X, y = class_data()
    model = QNNClassifier(4, warm_start=True, max_iter=2, **PLAIN).fit(X, y)
    network = model.network_
    with pytest.raises(ValueError, match=r"classes \[3\]"):
        model.fit(X, y + 1)
    with pytest.raises(ValueError, match=r"none of \[2\]"):
        model.fit(X, y % 2)
    with pytest.raises(ValueError, match="3 features"):
        model.fit(X[:, :3], y)
    with pytest.raises(ValueError, match=r"n_hidden=4.*n_hidden=5"):
        model.set_params(n_hidden=5).fit(X, y)
    assert model.network_ is network
    with pytest.raises(ValueError, match="before the first fit"):
        QNNClassifier(4).fit(X, y).set_params(warm_start=True).fit(X, y)


def test_the_callback_sees_every_iteration_and_the_bar_goes_to_stderr(capsys):
    seen = []
    model = QNNRegressor(4, max_iter=5, callback=seen.append, verbose=1, **PLAIN).fit(
        *smooth_data()
    )
    assert [progress.iteration for progress in seen] == [1, 2, 3, 4, 5]
    assert [progress.error for progress in seen] == list(model.history_["error"])
    np.testing.assert_array_equal(seen[-1].network.parameters, model.network_.parameters)
    captured = capsys.readouterr()
    assert "5/5" in captured.err
    assert not captured.out


def test_a_failed_fit_leaves_the_model_as_it_was():
    def fail(progress):
        raise KeyboardInterrupt

    X, y = class_data()
    model = QNNClassifier(4, callback=fail)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert not hasattr(model, "classes_")
    expected = model.set_params(callback=None).fit(X, y).predict(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callback=fail).fit(X[:, :2], y + 5)
    np.testing.assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "log"}, "loss"),
        ({"n_hidden": 0}, "n_hidden"),
        ({"n_levels": 2.5}, "n_levels"),
        ({"slope": np.nan}, "slope"),
        ({"alpha": -1}, "alpha"),
        ({"dtype": "float16"}, "dtype"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"init": (1, -1)}, "init"),
        ({"solver": "adam"}, "solver"),
        ({"solver": "penalty"}, "needs classes"),
        ({"solver": LevenbergMarquardt("qr")}, "linear_solver"),
        ({"solver": "bqga", "tol": 0.1}, "target_error"),
        ({"warm_start": True, "n_members": 3}, "one member"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        QNNRegressor(**options).fit(*smooth_data(20))


def test_bad_data_is_named():
    X, y = smooth_data(20)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model, named = (QNNRegressor(2, max_iter=1, **PLAIN).fit(data, y) for data in (X, frame))
    for spoilt, message in [
        (np.where(X > 1, np.inf, X), "infinity"),
        (np.ma.masked_greater(X, 1), "masked"),
        (X[:0], "0 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(model).fit(spoilt, y[: len(spoilt)])
        with pytest.raises(ValueError, match=message):
            model.predict(spoilt)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="same order"):
        named.predict(frame[list("dcba")])
    with pytest.raises(ValueError, match="not negative"):
        model.fit(X, y, -np.ones(20))
    with pytest.raises(ValueError, match="groups has 3 entries"):
        model.fit(X, y, groups=[1, 2, 3])
    for gap in (np.nan, None):
        with pytest.raises(ValueError, match="label of row 2 is missing"):
            QNNClassifier().fit(X, ["a", "b", gap, "a"] * 5)
    with pytest.raises(ValueError, match="together"):
        model.fit(X, y, X_val=X)


def test_solver_settings_can_be_searched():
    model = QNNRegressor(4, solver=LevenbergMarquardt(), max_iter=15, **PLAIN)
    search = GridSearchCV(model, {"solver__max_damping": [1e-9, 1e10]}, cv=2).fit(*smooth_data())
    assert search.best_params_ == {"solver__max_damping": 1e10}


def test_the_speaker_preset_has_the_papers_size():
    X, y = class_data(60, 28, 10)
    network = presets.speaker_qnn(max_iter=1).fit(X, y).network_
    assert network.architecture.n_weights == 1570
    assert (network.slope, network.jumps.shape, network.dtype) == (2.5, (40, 3), np.float64)


def test_the_network_call_checks_its_arguments():
    network = QNNRegressor(3, max_iter=1, **PLAIN).fit(*smooth_data()).network_
    X, out = np.ones((5, 4)), np.empty((5, 1), np.float32)
    assert network(X, out=out) is out
    np.testing.assert_allclose(out[0], network([1, 1, 1, 1]), rtol=1e-6)
    assert network(X[:0]).shape == (0, 1)
    for wrong in (np.empty((4, 1)), np.empty((5, 1), int), np.empty((5, 2))[:, :1], [0] * 5):
        with pytest.raises(ValueError, match="out must be"):
            network(X, out=wrong)
    for wrong in (X[:, :3], X[None], 1.0):
        with pytest.raises(ValueError, match="takes 4 inputs"):
            network(wrong)
    with pytest.raises(ValueError, match="read-only"):
        network.jumps[0, 0] = 1
    with pytest.raises(ValueError, match="hidden_bias must have shape"):
        Network(network.hidden_weights, [1, 2], network.jumps, network.output_weights, [0])
