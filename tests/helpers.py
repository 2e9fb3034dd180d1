import os
import subprocess
import sys

import numpy as np

from fastqnn import Network

PLAIN = {"alpha": 0.0, "n_members": 1, "random_state": 0}


def random_network(rng, d, H, R, M, dtype="float64", **options):
    return Network(
        (rng.normal(size=(H, d)) / np.sqrt(d)).astype(dtype),
        rng.normal(size=H) * 0.5,
        rng.normal(size=(H, R)),
        rng.normal(size=(M, H)) / np.sqrt(H),
        rng.normal(size=M) * 0.2,
        **options,
    )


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
