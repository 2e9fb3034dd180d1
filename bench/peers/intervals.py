"""Error bars on real tables, beside NGBoost and conformalised quantile boosting."""

import cProfile
import pstats
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from ngboost import NGBRegressor
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split

from fastqnn import QNNRegressor

from .real_data import Split
from .real_tables import NOISE_FREE, REGRESSION, SET_ASIDE, split_table
from .timing import geometric_mean, heading, row

warnings.filterwarnings("ignore", category=UserWarning)


def _as_numbers(split: Split) -> Split:
    both = pd.get_dummies(pd.concat([split.X, split.X_test]), dummy_na=True).astype(float)
    both = both.fillna(both[: len(split.X)].median()).fillna(0).to_numpy()
    return split._replace(X=both[: len(split.X)], X_test=both[len(split.X) :])


def _conformal_interval(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Romano, Patterson and Candes (2019), with a quarter of the rows to calibrate on."""
    X, X_own, y, y_own = train_test_split(split.X, split.y, random_state=0)
    low, high = (
        HistGradientBoostingRegressor(loss="quantile", quantile=q, random_state=0).fit(X, y)
        for q in (0.05, 0.95)
    )
    misses = np.maximum(low.predict(X_own) - y_own, y_own - high.predict(X_own))
    margin = np.quantile(misses, 0.9 * (1 + 1 / len(misses)))
    return low.predict(split.X_test) - margin, high.predict(split.X_test) + margin


def _interval_score(low: np.ndarray, high: np.ndarray, y: np.ndarray) -> float:
    return np.mean(high - low + 20 * np.maximum(low - y, 0) + 20 * np.maximum(y - high, 0))


def _fit(split: Split) -> tuple[QNNRegressor, float]:
    """And the share of its time that went on the error bars."""
    with cProfile.Profile() as profile:
        model = QNNRegressor(random_state=0).fit(split.X, split.y)
    calls = pstats.Stats(profile).get_stats_profile()
    own = [calls.func_profiles.get(name) for name in ("calibrate", "leave_one_out")]
    return model, sum(call.cumtime for call in own if call) / calls.total_tt


def intervals(data: Path) -> None:
    heading(
        "90% intervals on one split. * marks the tables set aside",
        "table", "test rows", "coverage", "log-likelihood less NGBoost's",
        "interval score over boosting's", "share of the fit's time",
    )  # fmt: skip
    scores, small = {}, []
    for name in (*REGRESSION, *NOISE_FREE):
        split = split_table(data, name, 0)
        (model, share), numbers, y = _fit(split), _as_numbers(split), split.y_test
        low, high = model.predict_interval(split.X_test)
        is_covered = (low <= y) & (y <= high)
        small += [*is_covered] * (len(y) < 1000)
        peer = NGBRegressor(verbose=False, random_state=0).fit(numbers.X, split.y)
        ours = norm.logpdf(y, *model.predict(split.X_test, return_std=True))
        gain = np.mean(ours - peer.pred_dist(numbers.X_test).logpdf(y))
        scores[name] = _interval_score(low, high, y) / _interval_score(
            *_conformal_interval(numbers), y
        )
        row(
            name + " *" * (name in SET_ASIDE),
            f"{len(y):,}",
            f"{is_covered.mean():.1%}",
            f"{gain:+.2f}",
            f"{scores[name]:.2f}",
            f"{share:.0%}",
        )
    print(f"\nThe tables with under 1,000 test rows together cover {np.mean(small):.1%}.")
    for title, names in (
        ("All", scores),
        ("Without yacht and naval", REGRESSION),
        ("Set aside", SET_ASIDE),
    ):
        print(f"{title}: score {geometric_mean([scores[n] for n in scores if n in names]):.2f}.")
