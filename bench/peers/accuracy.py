"""Default settings on real tables, beside the usual tools."""

from pathlib import Path

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from fastqnn import QNNClassifier, QNNRegressor

from .real_data import CLASSIFICATION, REGRESSION, Split, splits
from .timing import duration, geometric_mean, heading, race, row

MODELS = ("fastqnn", "one level", "two members", "MLP", "MLP, L-BFGS", "boosting", "RBF SVM")
_OURS = ({}, {"n_levels": 1}, {"n_members": 2})
_MLP, _BOOSTING = MODELS.index("MLP"), MODELS.index("boosting")


def _scaled(model):
    return make_pipeline(StandardScaler(), model)


def _regressors(seed: int, several: bool) -> list:
    def each(model):
        return MultiOutputRegressor(model) if several else model

    # The peers get scaled targets too. On raw ones the MLP is several times worse.
    peers = [
        MLPRegressor(random_state=seed),
        MLPRegressor(solver="lbfgs", random_state=seed),
        each(HistGradientBoostingRegressor(random_state=seed)),
        each(SVR()),
    ]
    return [
        *(QNNRegressor(random_state=seed, **options) for options in _OURS),
        *(
            _scaled(TransformedTargetRegressor(peer, transformer=StandardScaler()))
            for peer in peers
        ),
    ]


def _classifiers(seed: int) -> list:
    return [
        *(QNNClassifier(random_state=seed, **options) for options in _OURS),
        *(_scaled(MLPClassifier(solver=solver, random_state=seed)) for solver in ("adam", "lbfgs")),
        HistGradientBoostingClassifier(random_state=seed),
        _scaled(SVC()),
    ]


def _measure(model, split: Split, is_regression: bool) -> tuple[float, float, float]:
    """The test error, the log loss and the seconds to fit."""
    (seconds,) = race(lambda: model.fit(split.X, split.y), rounds=1, budget=0)
    predicted = model.predict(split.X_test)
    if is_regression:
        errors = root_mean_squared_error(split.y_test, predicted, multioutput="raw_values")
        return np.mean(errors / split.y_test.std(axis=0)), np.nan, seconds
    has_chances = hasattr(model, "predict_proba")
    loss = log_loss(split.y_test, model.predict_proba(split.X_test)) if has_chances else np.nan
    return np.mean(predicted != split.y_test), loss, seconds


def _results(data: Path, name: str) -> np.ndarray:
    """(measures, models): means over the splits."""
    runs = []
    for seed, split in enumerate(splits(data, name)):
        models = _regressors(seed, split.y.ndim > 1) if name in REGRESSION else _classifiers(seed)
        runs.append([_measure(model, split, name in REGRESSION) for model in models])
    return np.mean(runs, axis=0).T


def _table(title: str, values: dict[str, np.ndarray], show=lambda value: f"{value:.4f}") -> None:
    heading(title, "table", *MODELS)
    for name, of_models in values.items():
        row(name, *("" if np.isnan(value) else show(value) for value in of_models))
    # A table without a single error would send a geometric mean to zero.
    over_mlp = np.array([np.maximum(v, 1e-3) / max(v[_MLP], 1e-3) for v in values.values()])
    means = [geometric_mean(column) for column in over_mlp.T]
    row("**over the MLP's**", *("" if np.isnan(mean) else f"**{mean:.3f}**" for mean in means))


def accuracy(data: Path) -> None:
    results = {name: _results(data, name) for name in (*REGRESSION, *CLASSIFICATION)}
    errors = {name: results[name][0] for name in REGRESSION}
    _table("Regression: test RMSE over the target's standard deviation", errors)
    over_best = {name: of[0] / min(of[_MLP], of[_BOOSTING]) for name, of in errors.items()}
    worst = max(over_best, key=over_best.get)
    print(
        "\nOver the lower of the MLP's and boosting's: "
        f"{geometric_mean(list(over_best.values())):.3f}"
        f" on average, and {over_best[worst]:.3f} at worst ({worst})."
    )
    _table("Classification: test error rate", {name: results[name][0] for name in CLASSIFICATION})
    _table("Classification: test log loss", {name: results[name][1] for name in CLASSIFICATION})
    _table("Time to fit", {name: of[2] for name, of in results.items()}, duration)
    slowest = max(results, key=lambda name: results[name][2, 0] / results[name][2, _MLP])
    print(
        f"\nAt worst, a fit takes {results[slowest][2, 0] / results[slowest][2, _MLP]:.2f} times "
        f"the MLP's ({slowest})."
    )
