"""The default fit beside CatBoost, on tables as they come."""

import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from fastqnn import QNNClassifier, QNNRegressor
from fastqnn_kernels.data.features import Survey

from .catboost_peer import make_catboost, prepared
from .real_data import Split
from .real_tables import CLASSIFICATION, NOISE_FREE, REGRESSION, SET_ASIDE, split_table
from .timing import duration, geometric_mean, heading, race, ratio, row, seconds

QUICK = {"n_members": 1}
_TABLES = (*REGRESSION, *CLASSIFICATION)
warnings.filterwarnings("ignore", category=UserWarning)


def _ours(name: str, seed: int, **options):
    return (QNNClassifier if name in CLASSIFICATION else QNNRegressor)(random_state=seed, **options)


def _measure(model, split: Split) -> tuple[float, float]:
    """Log loss or RMSE, and the seconds to fit."""
    took = seconds(lambda: model.fit(split.X, split.y))
    if hasattr(model, "predict_proba"):
        return log_loss(split.y_test, model.predict_proba(split.X_test)), took
    return root_mean_squared_error(split.y_test, model.predict(split.X_test)), took


def _with_inputs(split: Split, convert) -> Split:
    return split._replace(X=convert(split.X), X_test=convert(split.X_test))


def _summarise(ratios: dict[str, np.ndarray]) -> None:
    for title, names in (("regression", REGRESSION), ("classes", CLASSIFICATION)):
        aside = [name for name in names if name in SET_ASIDE]
        for words, chosen in ((title, names), (f"{title}, set aside", aside)):
            means = map(geometric_mean, np.transpose([ratios[name] for name in chosen]))
            row(f"**{words}**", *(f"**{mean:.3f}**" for mean in means))


def catboost(data: Path) -> None:
    heading(
        "Over CatBoost's, on three splits. * marks the tables set aside",
        "table", "RMSE or log loss", "time to fit",
    )  # fmt: skip
    ratios = {}
    for name in (*_TABLES, *NOISE_FREE):
        runs = []
        for seed in range(3):
            split = split_table(data, name, seed)
            peer = make_catboost(split.X, name in CLASSIFICATION, seed)
            theirs = _measure(peer, _with_inputs(split, prepared))
            runs.append(np.divide(_measure(_ours(name, seed), split), theirs))
        ratios[name] = np.exp(np.log(runs).mean(axis=0))
        row(name + " *" * (name in SET_ASIDE), *(f"{value:.3f}" for value in ratios[name]))
    _summarise(ratios)


def quick(data: Path) -> None:
    heading(
        f"{QUICK} over scikit-learn's boosting, on one split",
        "table", "RMSE or log loss", "time to fit",
    )  # fmt: skip
    ratios = {}
    for name in _TABLES:
        split, has_classes = split_table(data, name, 0), name in CLASSIFICATION
        # The peer fails on a column without any value.
        split = _with_inputs(
            split, partial(pd.DataFrame.filter, items=split.X.dropna(axis=1, how="all").columns)
        )
        text = dict.fromkeys(split.X.select_dtypes(exclude=["number", "bool"]), "category")
        peer = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
        theirs = _measure(peer(random_state=0), _with_inputs(split, lambda X, t=text: X.astype(t)))
        ratios[name] = np.divide(_measure(_ours(name, 0, **QUICK), split), theirs)
        row(name, *(f"{value:.3f}" for value in ratios[name]))
    _summarise(ratios)


def staircases(data: Path) -> None:
    heading(
        "RMSE or log loss over the default's, on one split",
        "table", "no staircases on the inputs", "one level in hidden units",
    )  # fmt: skip
    ratios = {}
    for name in _TABLES:
        split = split_table(data, name, 0)
        with patch.object(Survey, "staircases", return_value=[]):
            errors = [_measure(_ours(name, 0), split)[0]]
        errors.append(_measure(_ours(name, 0, n_levels=1), split)[0])
        ratios[name] = np.divide(errors, _measure(_ours(name, 0), split)[0])
        row(name, *(f"{value:.3f}" for value in ratios[name]))
    _summarise(ratios)


def table_prediction(data: Path) -> None:
    heading("A default model on a DataFrame, beside CatBoost", "table", "one row", "100,000 rows")
    for name in ("abalone", "california", "cpu_act", "churn", "credit_g", "phoneme"):
        X, _, y, _ = split_table(data, name, 0)
        ours, peer = _ours(name, 0).fit(X, y), make_catboost(X, name in CLASSIFICATION, 0)
        peer.fit(prepared(X), y)
        cells = []
        for n_rows, target in ((1, 10), (100_000, 1)):
            rows = X.sample(n_rows, replace=True, random_state=0)
            times = race(partial(peer.predict, prepared(rows)), partial(ours.predict, rows))
            cells.append(f"{duration(times[1])}, {ratio(*times, target)}")
        row(name, *cells)


def _cost(n_rows: int, n_columns: int, n_categories: int) -> np.ndarray:
    """Seconds and peak bytes of a default fit."""
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(n_rows, n_columns)), rng.integers(n_categories, size=n_rows)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0) + np.cos(codes) + rng.normal(size=n_rows)
    table = pd.DataFrame(X).add_prefix("x").assign(town=[f"town {code}" for code in codes])
    fit = partial(QNNRegressor(random_state=0).fit, table, y)
    took = seconds(fit)
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([took, peak])


def growth() -> None:
    heading(
        "Growth from 20,000 rows, 20 columns and 300 categories", "ten times the", "time", "memory"
    )
    base = np.array([20_000, 20, 300])
    first = _cost(*base)
    for name, factors in zip(
        ("rows", "columns", "categories"), 1 + 9 * np.eye(3, dtype=int), strict=True
    ):
        row(name, *(f"{value:.1f}x" for value in _cost(*base * factors) / first))
