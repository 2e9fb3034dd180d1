"""Huber's loss on spoilt targets, and Poisson's on counts, with otherwise default settings."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastqnn import QNNRegressor

from .real_data import REGRESSION, splits
from .timing import duration, geometric_mean, heading, row, seconds

#: No constant of the loss was chosen on these.
SET_ASIDE = ("auto_mpg", "kin8nm")


def _spoilt(y: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    size = rng.uniform(5, 20, y.shape) * y.std(axis=0)
    errors = {
        "either way": y.mean(axis=0) + size * rng.choice([-1, 1], y.shape),
        "too high": y.mean(axis=0) + size,
        "-9999": np.full(y.shape, -9999.0),
    }
    return np.where(rng.random(y.shape) < 0.05, errors[kind], y)


def huber(data: Path) -> None:
    kinds = ("either way", "too high", "-9999")
    heading(
        "Test RMSE with 5% gross errors in the targets, over that of squared error on clean ones",
        "table", "squared, either way", "Huber, clean", *(f"Huber, {kind}" for kind in kinds),
        "Huber's time over the clean fit's",
    )  # fmt: skip
    ratios = {}
    for name in REGRESSION:
        errors, times = [], []
        for seed, (X, X_test, y, y_test) in enumerate(splits(data, name)):
            spoilt = [_spoilt(y, kind, np.random.default_rng(seed)) for kind in kinds]
            fits = [("squared", y), ("squared", spoilt[0]), *(("huber", t) for t in (y, *spoilt))]
            for loss, targets in fits:
                model = QNNRegressor(loss=loss, random_state=seed)
                times.append(seconds(partial(model.fit, X, targets)))
                scaled = (model.predict(X_test) - y_test) / y_test.std(axis=0)
                errors.append(np.sqrt(np.mean(scaled**2, axis=0)).mean())
        error, taken = (np.reshape(values, (-1, 6)).mean(axis=0) for values in (errors, times))
        ratios[name] = np.r_[error[1:] / error[0], taken[3] / taken[0]]
        row(name + " (set aside)" * (name in SET_ASIDE), *(f"{r:.2f}" for r in ratios[name]))
    means = map(geometric_mean, np.transpose([*ratios.values()]))
    row("**geometric mean**", *(f"**{mean:.2f}**" for mean in means))


def poisson(data: Path) -> None:
    table = pd.read_csv(data / "real_tables/bike_hour.csv").drop_duplicates()
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    text = X.select_dtypes(exclude=["number", "bool"]).columns
    encoder = make_column_transformer((OneHotEncoder(), text), remainder="passthrough")
    X = encoder.set_params(sparse_threshold=0).fit_transform(X).astype(float)
    models = {
        "fastqnn": partial(QNNRegressor, loss="poisson"),
        "fastqnn, (20, 10)": partial(QNNRegressor, (20, 10), loss="poisson"),
        "MLP": lambda **seed: make_pipeline(StandardScaler(), MLPRegressor(loss="poisson", **seed)),
        "boosting": partial(HistGradientBoostingRegressor, loss="poisson"),
    }
    heading("Poisson loss on bike_hour", "model", "test deviance", "time to fit")
    for name, make in models.items():
        found = []
        for seed in range(3):
            train, test = train_test_split(np.arange(len(y)), random_state=seed)
            model = make(random_state=seed)
            taken = seconds(partial(model.fit, X[train], y[train]))
            found.append((mean_poisson_deviance(y[test], model.predict(X[test])), taken))
        deviance, taken = np.mean(found, axis=0)
        row(name, f"{deviance:.2f}", duration(taken))
