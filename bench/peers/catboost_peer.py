"""CatBoost at its defaults, with its own handling of text and gaps."""

import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

from .timing import CORES


def prepared(X: pd.DataFrame) -> pd.DataFrame:
    """It refuses a missing category, so that becomes a word. This is not timed."""
    text = X.select_dtypes(exclude=["number", "bool"]).columns
    return X.fillna(dict.fromkeys(text, "missing")).astype(dict.fromkeys(text, object))


def make_catboost(X: pd.DataFrame, has_classes: bool, seed: int):
    return (CatBoostClassifier if has_classes else CatBoostRegressor)(
        cat_features=list(X.select_dtypes(exclude=["number", "bool"]).columns),
        random_seed=seed, thread_count=CORES, verbose=0, allow_writing_files=False,
    )  # fmt: skip
