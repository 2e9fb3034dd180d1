"""The real tables, split the same way for every model. docs/accuracy.md credits them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

REGRESSION = ("airfoil", "energy", "auto_mpg", "winequality-red", "kin8nm", "puma8nh")
CLASSIFICATION = ("letter", "pendigits", "optdigits", "segment", "vowel", "vehicle", "penguins")
_OWN_TRAINING_ROWS = {"letter": 16000, "pendigits": 7494, "optdigits": 3823}


class Split(NamedTuple):
    X: NDArray
    X_test: NDArray
    y: NDArray
    y_test: NDArray


def read_table(folder: Path, name: str) -> tuple[NDArray, NDArray]:
    table = pd.read_csv(folder / "tables" / f"{name}.csv", sep=";" if "wine" in name else ",")
    if name not in _OWN_TRAINING_ROWS:
        table = table.drop_duplicates().dropna()
    table = table.drop(columns=["split", "speaker", "sex"] if name == "vowel" else [])
    targets = {"penguins": "species", "energy": ["heating_load", "cooling_load"]}
    target = targets.get(name, table.columns[-1])
    X = pd.get_dummies(table.drop(columns=target)).to_numpy(np.float64)
    y = table[target].to_numpy(np.float64) if name in REGRESSION else pd.factorize(table[target])[0]
    return np.ascontiguousarray(X), y


def splits(folder: Path, name: str) -> Iterator[Split]:
    """The table's own split where it has one, and otherwise random 75:25 splits."""
    X, y = read_table(folder, name)
    for seed in range(5 if len(X) < 5000 else 3):
        if n := _OWN_TRAINING_ROWS.get(name):
            yield Split(X[:n], X[n:], y[:n], y[n:])
        else:
            stratify = None if name in REGRESSION else y
            yield Split(*train_test_split(X, y, random_state=seed, stratify=stratify))
