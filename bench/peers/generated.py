"""The default fit on seeded problems, beside a constant, a linear model and boosting."""

import warnings
from functools import partial

import numpy as np
from scipy.special import softmax
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastqnn import QNNClassifier, QNNRegressor

from .timing import geometric_mean, heading, row

#: Seeds below these were used to find faults.
SEEDS = range(2000, 2100)
_TEST_ROWS = 3000
# Errors under this, in deviations of the target or in nats, count as equal.
_FLOOR = 0.02


def _signal(kind: str, Z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    used = Z[:, rng.permutation(Z.shape[1])[: rng.integers(1, 8)]]
    factors = rng.normal(size=used.shape[1])
    signal = {
        "dense linear": lambda: Z @ rng.normal(size=Z.shape[1]),
        "linear": lambda: used @ factors,
        "additive": lambda: np.sin(used * rng.uniform(1, 3, len(factors)) + 1) @ factors,
        "steps": lambda: (used > rng.normal(size=len(factors)) / 2) @ factors,
        "products": lambda: (used * np.roll(used, 1, axis=1)) @ factors + used[:, 0],
        "rules": lambda: ((used > 0) & (np.roll(used, 1, axis=1) > -0.5)) @ factors,
    }[kind]()
    return (signal - signal.mean()) / (signal.std() or 1)


def make_problem(seed: int) -> tuple[str, bool, tuple]:
    rng = np.random.default_rng(seed)
    n_rows = int(10 ** rng.uniform(1, 5))
    n_columns = int(10 ** rng.uniform(0, min(3, np.log10(2e6 / n_rows))))
    kind = rng.choice(["dense linear", "linear", "additive", "steps", "products", "rules"])
    noise, has_classes = rng.choice([0, 0.1, 0.5, 1, 3, np.inf]), rng.random() < 0.45
    twist = rng.choice(["none", "none", "imbalance", "copies", "outliers", "skew"])
    Z = rng.normal(size=(n_rows + _TEST_ROWS, n_columns))
    n_scores = rng.choice([2, 2, 3, 5]) if has_classes and n_rows > 50 else 1 + has_classes
    signals = np.column_stack([_signal(kind, Z, rng) for _ in range(n_scores)])
    scores = signals * np.isfinite(noise) + min(noise, 3) * rng.normal(size=signals.shape)
    y = scores[:, 0]
    if has_classes:
        scores += 1e-9 * rng.normal(size=scores.shape)
        share = max(0.02, 5 / n_rows) if twist == "imbalance" else 1 / n_scores
        scores[:, 0] -= np.quantile(scores[:, 0] - scores[:, 1:].max(axis=1), 1 - share)
        y = softmax(scores, axis=1).argmax(axis=1)
        y[:n_scores] = np.arange(n_scores)
    elif twist == "imbalance":
        y = np.exp(y / y.std())
    X = np.exp(1.5 * Z) if twist == "skew" else Z
    X, X_test, y, y_test = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    if twist == "copies":
        chosen = np.r_[:n_scores, rng.integers(max(5, n_rows // 5), size=n_rows - n_scores)]
        X, y = X[chosen], y[chosen]
    if twist == "outliers":
        X[
            rng.integers(n_rows, size=(n := 1 + n_rows // 200)), rng.integers(n_columns, size=n)
        ] = -999
        if not has_classes:
            y[rng.integers(n_rows, size=n)] += rng.choice([10, 1000]) * y_test.std()
    task = f"{n_scores} classes" if has_classes else "values"
    words = f"{n_rows:,} x {n_columns}, {task}, {kind}, noise {noise:g}"
    return words + f", {twist}" * (twist != "none"), has_classes, (X, X_test, y, y_test)


def errors_on(seed: int) -> tuple[str, list[float]]:
    """Ours, then a constant's, a linear model's and boosting's."""
    words, has_classes, (X, X_test, y, y_test) = make_problem(seed)
    scaled = partial(make_pipeline, StandardScaler())
    if has_classes:
        peers = DummyClassifier(), scaled(LogisticRegression()), HistGradientBoostingClassifier()
    else:
        ridge = RidgeCV(np.logspace(-4, 5, 19))
        peers = DummyRegressor(), scaled(ridge), HistGradientBoostingRegressor()
    errors = []
    for model in ((QNNClassifier if has_classes else QNNRegressor)(random_state=0), *peers):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.fit(X, y)
        if has_classes:
            errors.append(log_loss(y_test, model.predict_proba(X_test), labels=model.classes_))
        else:
            errors.append(root_mean_squared_error(y_test, model.predict(X_test)) / y_test.std())
    return words, errors


def generated() -> None:
    results = [errors_on(seed) for seed in SEEDS]
    ratios = np.array([max(e[0], _FLOOR) / max(min(e[1:]), _FLOOR) for _, e in results])
    heading(
        f"The worst ten of {len(SEEDS)} problems: test log loss, or RMSE over the deviation",
        "problem", "fastqnn", "constant", "linear", "boosting", "over the best",
    )  # fmt: skip
    for n in np.argsort(-ratios)[:10]:
        row(results[n][0], *(f"{error:.3f}" for error in results[n][1]), f"{ratios[n]:.2f}")
    print(f"\nOver the best peer: {geometric_mean(ratios):.3f}; above 1.1 on {sum(ratios > 1.1)}.")
