"""Generated data and networks for the benchmarks."""

import numpy as np
from numpy.typing import NDArray

import fastqnn

#: Rows, inputs, hidden units (a number, or one for each layer), outputs.
Shape = tuple[int, int, int | tuple[int, ...], int]
PAPER: Shape = (2500, 28, 40, 10)


def make_data(shape: Shape, seed: int = 0) -> tuple[NDArray, NDArray]:
    """Noisy outputs of a random network: values for one output, and otherwise classes."""
    n_rows, n_inputs, _, n_outputs = shape
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_inputs))
    hidden = np.tanh(X @ rng.normal(size=(n_inputs, 24)) * (1.5 / np.sqrt(n_inputs)))
    scores = hidden @ rng.normal(size=(24, n_outputs)) + rng.normal(size=(n_rows, n_outputs))
    if n_outputs == 1:
        return X, (scores[:, 0] - scores.mean()) / scores.std()
    classes = (scores - scores.mean(axis=0)).argmax(axis=1)
    classes[:n_outputs] = np.arange(n_outputs)
    return X, classes


def make_network(shape: Shape, dtype: str, n_levels: int = 3, seed: int = 0) -> fastqnn.Network:
    """The paper's starting point."""
    _, n_inputs, n_hidden, n_outputs = shape
    rng = np.random.default_rng(seed)
    layers, levels = [], np.linspace(-2.5, 2.5, n_levels) * (n_levels > 1)
    for units in (*np.atleast_1d(n_hidden), n_outputs):
        block = (rng.uniform(-1, 1, (units, n_inputs + 1)) / np.sqrt(n_inputs)).astype(dtype)
        layers.append((block[:, :-1], block[:, -1], np.tile(levels, (units, 1))))
        n_inputs = units
    *hidden, output = layers
    if len(hidden) == 1:
        return fastqnn.Network(*hidden[0], *output[:2], slope=2.5)
    return fastqnn.Network.from_layers([*hidden, output[:2]], slope=2.5)


def plain_model(shape: Shape, dtype: str, linear_solver: str = "cholesky", **overrides: object):
    """One run of 30 iterations on the paper's kind of network, with no penalty."""
    model = fastqnn.QNNRegressor() if shape[3] == 1 else fastqnn.QNNClassifier(loss="squared")
    return model.set_params(
        n_hidden=shape[2],
        slope=2.5,
        jump_span=2.5,
        solver=fastqnn.LevenbergMarquardt(linear_solver),
        alpha=0.0,
        n_members=1,
        max_iter=30,
        tol=0.0,
        dtype=dtype,
        random_state=0,
    ).set_params(**overrides)


def make_curves(n_cases: int, length: int, ragged: bool = False) -> tuple[list | NDArray, NDArray]:
    """Three-channel random walks, whose class is the sign of one weighted integral."""
    rng = np.random.default_rng(0)
    curves = rng.normal(size=(n_cases, 3, length)).cumsum(axis=2)
    classes = (curves[:, 0] @ np.cos(np.linspace(0, 6, length)) > 0).astype(int)
    if ragged:
        return [curve[:, : rng.integers(length // 2, length)] for curve in curves], classes
    return curves, classes


def make_voice(pitch: float, seconds: float, seed: int = 0) -> tuple[NDArray, int]:
    """A buzz with a wandering pitch, at 16 kHz."""
    t = np.arange(int(16_000 * seconds)) / 16_000
    phase = np.cumsum(pitch * (1 + 0.1 * np.sin(3 * t + seed))) / 16_000
    return 0.3 * (phase % 1 - 0.5) + 0.003 * np.random.default_rng(seed).normal(size=len(t)), 16_000


def rosenbrock(x: NDArray) -> float:
    total = 0.0
    for i in range(len(x) - 1):
        total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total
