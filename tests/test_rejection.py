import matplotlib
import numpy as np
import pytest

from fastqnn import ProcessClassifier, QNNClassifier, plots, rejection_curve

from .helpers import class_data, wave_data

matplotlib.use("Agg")


@pytest.fixture(scope="module", params=["log", "squared"])
def model(request):
    return QNNClassifier(6, loss=request.param, random_state=0).fit(*class_data())


def test_margins_and_rejection(model):
    X, _ = class_data(seed=1)
    scores = np.sort(model.predict_proba(X) if model.loss == "log" else model.decision_function(X))
    np.testing.assert_allclose(model.margin(X), scores[:, -1] - scores[:, -2])
    labels, kept = model.predict_or_reject(X, 0.5)
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_array_equal(kept, model.margin(X) >= 0.5)
    with pytest.raises(ValueError, match="threshold"):
        model.predict_or_reject(X, np.nan)


@pytest.mark.parametrize("threshold", [0, 0.6, 99])
def test_groups_pool_their_kept_rows(model, threshold):
    X, _ = class_data(seed=1)
    groups = np.array([f"clip {n % 41}" for n in range(len(X))])
    scores = model.predict_log_proba(X) if model.loss == "log" else model.decision_function(X)
    names, classes = model.predict_groups(X, groups, threshold)
    assert names.tolist() == sorted(set(groups))
    for name, found in zip(names, classes, strict=True):
        kept = (groups == name) & (model.margin(X) >= threshold)
        assert found == scores[kept if kept.any() else groups == name].sum(axis=0).argmax()


def test_the_rejection_curve_gives_a_threshold_for_an_accuracy(model):
    X, y = class_data(600, seed=1)
    curve = rejection_curve(model, X, y)
    for threshold, share, accuracy in np.transpose(curve)[::50]:
        labels, kept = model.predict_or_reject(X, threshold)
        assert (share, accuracy) == pytest.approx((kept.mean(), np.mean(labels[kept] == y[kept])))
    labels, kept = model.predict_or_reject(X, curve.threshold_for(0.9))
    assert np.mean(labels[kept] == y[kept]) >= 0.9 > curve.accuracy[0]
    assert np.isnan(rejection_curve(model, X, y, [99]).accuracy).all()
    with pytest.raises(ValueError, match="No threshold"):
        curve.threshold_for(1.1)


def test_the_plots_show_the_models_own_numbers(tmp_path):
    curves, classes = wave_data([20] * 30)
    labels = np.array([r"$\bad{$", "_b"])[classes]
    model = ProcessClassifier(4, random_state=0).fit(curves, labels)
    curve = rejection_curve(model, curves, labels)
    stairs = plots.staircases(model, curves, labels, units=[2])
    z = stairs.axes[0].lines[0].get_xdata()
    for figure, expected in [
        (plots.history(model), model.history_["error"]),
        (plots.rejection(curve), curve.accuracy),
        (plots.weight_functions(model, units=[1]), model.weight_functions()[1, 0]),
        (stairs, np.tanh(2 * (z[:, None] - model.network_.jumps[2])).mean(axis=1)),
    ]:
        np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), expected, atol=1e-6)
        figure.savefig(tmp_path / "figure.png")
