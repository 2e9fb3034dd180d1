"""Tables as users bring them, split the same way for every model. docs/accuracy.md credits them."""

from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

from .real_data import Split

NOISE_FREE = ("yacht", "naval")
REGRESSION = (
    *("abalone", "ames", "bike_hour", "california", "cpu_act", "elevators", "house_8l"),
    *("insurance", "pol", "power_plant", "protein"),
)
CLASSIFICATION = (
    *("adult", "bank_marketing", "churn", "credit_g", "eucalyptus", "magic", "mammography"),
    *("page_blocks", "phoneme", "sick", "spambase"),
)
#: Every third name of each kind. No default was chosen on them.
SET_ASIDE = (*REGRESSION[1::3], *CLASSIFICATION[1::3])


def split_table(folder: Path, name: str, seed: int) -> Split:
    """75:25, without duplicate rows, and otherwise as pandas reads the file."""
    table = pd.read_csv(folder / "real_tables" / f"{name}.csv").drop_duplicates()
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    stratify = y if name in CLASSIFICATION else None
    return Split(*train_test_split(X, y, random_state=seed, stratify=stratify))
