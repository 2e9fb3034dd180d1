import os
import subprocess
import sys

import numpy as np
import pandas as pd

from fastqnn import Network

PLAIN = {"alpha": 0.0, "n_members": 1, "random_state": 0}


def random_network(rng, d, H, R, M, dtype="float64", **options):
    """`H` is a width, or one for each hidden layer."""
    layers = []
    for units in np.atleast_1d(H):
        weights = (rng.normal(size=(units, d)) / np.sqrt(d)).astype(dtype)
        layers.append((weights, rng.normal(size=units) * 0.5, rng.normal(size=(units, R))))
        d = units
    output = rng.normal(size=(M, d)) / np.sqrt(d), rng.normal(size=M) * 0.2
    return Network.from_layers([*layers, output], **options)


def changed(network, **fields):
    return network._changed(**fields)


def committee(*networks):
    values = np.concatenate([network.values for network in networks])
    return changed(networks[0], widths=[network.widths[0] for network in networks], values=values)


def smooth_data(n_rows=200, n_inputs=4, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_inputs))
    return X, np.sin(X[:, 0]) + 0.5 * X[:, 1] * X[:, 2] + noise * rng.normal(size=n_rows)


def class_data(n_rows=200, n_inputs=4, n_classes=3, seed=0):
    X, y = smooth_data(n_rows, n_inputs, seed, noise=0.2)
    return X, np.argsort(np.argsort(y)) * n_classes // n_rows


def assert_close(actual, expected, dtype, slack=1):
    """Relative to the largest entry, since small entries come from cancellation."""
    tolerance = slack * (3e-5 if np.dtype(dtype) == np.float32 else 1e-12)
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, 0, tolerance * max(1, np.abs(expected).max()))


def run_python(code, *arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def wave_data(lengths, seed=0):
    """Two-channel curves, whose class is the sign of the first channel's wave."""
    rng = np.random.default_rng(seed)
    classes = np.arange(len(lengths)) // 3 % 2
    curves = [
        np.array([(2 * c - 1) * np.sin(6 * t), t]) + 0.2 * rng.normal(size=(2, 1))
        for c, t in zip(classes, (np.linspace(0, 1, n) for n in lengths), strict=True)
    ]
    return curves, classes


def mangled(data, rng, alphabet=None):
    """The bytes with a few changed, dropped, repeated or cut off."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(len(data) + 1), rng.integers(8)
        if kind < 5:
            data[at : at + kind % 2] = [rng.choice(list(alphabet or range(256)))]
        elif kind < 7:
            data[at : at + 9] = data[at : at + 9] * 2 * (kind - 5)
        else:
            del data[at:]
    return bytes(data)


def mixed_table(n_rows, seed=0):
    """A frame with every kind of column, and a target that depends on each."""
    rng = np.random.default_rng(seed)
    size, shop, is_new = rng.normal(size=n_rows), *rng.integers([[20], [2]], size=(2, n_rows))
    colour, hours = rng.integers(3, size=n_rows), rng.integers(24 * 900, size=n_rows)
    is_gap = np.arange(n_rows) % 7 == 1
    y = np.where(is_gap, 2, size + (size > 0.5)) + colour * is_new + shop % 3 + (hours % 24 > 11)
    table = {
        "size": np.where(is_gap, np.nan, size),
        "colour": np.array(['r"e*/d ??/', "=1+1\\", "北京"])[colour],
        "shop": [f"shop {number}" for number in shop],
        "is_new": is_new.astype(bool),
        "when": np.datetime64("2021-01-01", "us") + hours.astype("m8[h]"),
    }
    return pd.DataFrame(table), y + 0.05 * rng.normal(size=n_rows)


def shifted_bumps(n_cases, length=100, n_channels=1, seed=0):
    """The class says whether a bump, which may lie anywhere in the last channel, is rippled."""
    rng, t, classes = (
        np.random.default_rng(seed),
        np.linspace(0, 100, length),
        np.arange(n_cases) % 2,
    )
    curves = 0.1 * rng.normal(size=(n_cases, n_channels, length))
    offsets = t - rng.uniform(12, 88, (n_cases, 1))
    curves[:, -1] += np.exp(-((offsets / 6) ** 2)) * np.cos(0.5 * classes[:, None] * offsets)
    return curves, classes
