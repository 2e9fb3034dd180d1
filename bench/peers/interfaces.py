"""The remaining public calls, each on a small and a large input, beside a peer or a floor."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastqnn import BasisExpansion, Network, QNNClassifier, audio, core, load
from fastqnn.datasets import read_curves

from ..suite.workloads import make_curves, make_data, make_network, make_voice
from .timing import COMMAND, duration, heading, in_new_process, race, ratio, row

#: What we call, the peer's name, the peer's call and ours.
Pair = tuple[str, str, Callable[[], object], Callable[[], object]]
_INPUTS, _HIDDEN, _CLASSES = 19, 35, 7


def _mlp(**options: object) -> MLPClassifier:
    return MLPClassifier(hidden_layer_sizes=(_HIDDEN,), activation="tanh", **options)


def _score_population(weights: NDArray, X: NDArray, y: NDArray) -> NDArray:
    """The log loss of (networks, weights) in float32, with one product for the first layer."""
    first, second = np.split(weights, [_HIDDEN * _INPUTS], axis=1)
    hidden = np.tanh(first.reshape(-1, _INPUTS) @ X.T).reshape(len(weights), _HIDDEN, -1)
    outputs = second.reshape(-1, _CLASSES, _HIDDEN) @ hidden
    return (np.log(np.exp(outputs).sum(axis=1)) - outputs[:, y, np.arange(len(y))]).sum(axis=1)


def _solvers(n_rows: int) -> Iterator[Pair]:
    X, y = make_data((n_rows, _INPUTS, 0, _CLASSES))
    ours = partial(QNNClassifier, _HIDDEN, n_levels=1, random_state=0)
    descent = _mlp(solver="sgd", batch_size=n_rows, shuffle=False, max_iter=40, n_iter_no_change=99)
    for solver in ("gd", "penalty"):
        model = ours(solver=solver, max_iter=40)
        yield (
            f'40 steps of `"{solver}"`',
            "MLP, full batch",
            *(partial(m.fit, X, y) for m in (descent, model)),
        )
    for solver, count in (("bqga", 90), ("qga", 30)):
        weights = np.random.default_rng(0).uniform(-1, 1, (count, _HIDDEN * (_INPUTS + _CLASSES)))
        score = partial(_score_population, weights.astype("f"), X.astype("f"), y)
        model = ours(solver=solver, max_iter=10, dtype="float32").fit(X, y)
        yield (
            f'10 generations of `"{solver}"`', "NumPy, scoring alone",
            lambda score=score: [score() for _ in range(10)], partial(model.fit, X, y),
        )  # fmt: skip


def _answers(n_rows: int) -> Iterator[Pair]:
    X, y = make_data((n_rows, _INPUTS, 0, _CLASSES))
    frame, groups = pd.DataFrame(X).add_prefix("x"), np.arange(n_rows) // 50
    quick = partial(QNNClassifier, _HIDDEN, n_levels=1, alpha=1.0, max_iter=1)
    peer, model = _mlp(max_iter=1).fit(X, y), quick().fit(X, y)
    chances = partial(peer.predict_proba, X)
    yield "`predict_proba`", "MLP", chances, partial(model.predict_proba, X)
    yield (
        "`predict_or_reject`", "MLP and a sort",
        lambda: (chances().argmax(axis=1), np.diff(np.sort(chances())[:, -2:]) > 0.1),
        partial(model.predict_or_reject, X, 0.1),
    )  # fmt: skip
    yield (
        "`predict_groups`", "MLP and pandas",
        lambda: pd.DataFrame(np.log(chances())).groupby(groups).sum().to_numpy().argmax(axis=1),
        partial(model.predict_groups, X, groups),
    )  # fmt: skip
    named = (m.fit(frame, y) for m in (_mlp(max_iter=1), quick()))
    yield "`predict` on a DataFrame", "MLP", *(partial(m.predict, frame) for m in named)
    table = frame.assign(x0=np.array(list("abcde"))[groups % 5])
    with tempfile.TemporaryDirectory() as folder:
        table.assign(y=y)[:999].to_csv(path := Path(folder, "data.csv"), index=False)
        settings = ("--hidden", _HIDDEN, "--levels", 1, "--alpha", 1, "--max-iter", 1)
        in_new_process(COMMAND, "fit", path, "-o", Path(folder, "model"), *settings)
        saved = load(Path(folder, "model"))
    columns = make_column_transformer((OneHotEncoder(), ["x0"]), remainder=SimpleImputer())
    pipeline = make_pipeline(columns, _mlp(max_iter=1)).fit(table, y)
    yield (
        "`predict` with a text column",
        "MLP in a pipeline",
        *(partial(m.predict, table) for m in (pipeline, saved)),
    )


def _levels(network: Network, X: NDArray) -> tuple[NDArray, NDArray]:
    """Each unit's output, and each level's slope."""
    z = X @ network.hidden_weights.T + network.hidden_bias
    levels = np.tanh(network.slope * (z - network.jumps.T[:, None]))
    return levels.mean(axis=0), network.slope / len(levels) * (1 - levels**2)


def _numpy_jacobian(network: Network, X: NDArray) -> NDArray:
    (hidden, slopes), ones = _levels(network, X), np.ones((len(X), 1))
    of_outputs = np.eye(_CLASSES)[:, :, None] * np.hstack([hidden, ones])[:, None, None]
    sums = slopes.sum(axis=0)[:, None] * network.output_weights
    of_hidden = sums[..., None] * np.hstack([X, ones])[:, None, None]
    return np.hstack([part.reshape(len(X) * _CLASSES, -1) for part in (of_outputs, of_hidden)])


def _numpy_interval_gradient(network: Network, X: NDArray, one_hot: NDArray) -> NDArray:
    hidden, slopes = _levels(network, X)
    gaps = hidden - one_hot @ ((one_hot / one_hot.sum(axis=0)).T @ hidden)
    return -np.einsum("kj,rkj->jr", gaps, slopes)


def _kernels(n_rows: int) -> Iterator[Pair]:
    shape = (n_rows // 10, _INPUTS, _HIDDEN, _CLASSES)
    (X, y), network = make_data(shape), make_network(shape, "float64")
    one_hot, jacobian = np.eye(_CLASSES)[y], partial(_numpy_jacobian, network, X)
    yield (
        "`core.jacobian`, a tenth of the rows",
        "NumPy",
        jacobian,
        partial(core.jacobian, network, X),
    )
    equations = partial(core.normal_equations, network, X, one_hot)
    yield "`core.normal_equations`, the same", "NumPy", lambda: (J := jacobian()).T @ J, equations
    yield (
        "`core.interval_gradient`, the same", "NumPy",
        partial(_numpy_interval_gradient, network, X, one_hot),
        partial(core.interval_gradient, network, X, y),
    )  # fmt: skip
    root = np.random.default_rng(0).normal(size=(int(10 * n_rows**0.5), 50))
    gram, identity = root @ root.T, np.eye(len(root))
    yield (
        "`core.cholesky_step`, order 10 sqrt(rows)", "SciPy",
        lambda: cho_solve(cho_factor((gram + identity).T, overwrite_a=True), root[:, 0]),
        partial(core.cholesky_step, gram, root[:, 0], 1.0),
    )  # fmt: skip


def _signals(n_rows: int) -> Iterator[Pair]:
    curves, classes = make_curves(n_rows // 10, 150)
    expansion = BasisExpansion().fit(curves)
    coefficients, table = expansion.transform(curves), np.ones((20, 150))
    yield (
        "`inverse_transform`, a tenth as many curves",
        "floor: one product",
        lambda: coefficients.reshape(-1, 20) @ table,
        partial(expansion.inverse_transform, coefficients),
    )
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(text := Path(folder, "curves.tsv"), np.c_[classes, curves[:, 0]], "%.7g", "\t")
        yield (
            "`read_curves`, the same",
            "`np.loadtxt`",
            partial(np.loadtxt, text),
            partial(read_curves, text),
        )
        voice = make_voice(130, n_rows / 100)[0]
        soundfile.write(sound := Path(folder, "voice.wav"), np.c_[voice, voice / 2], 44_100)
        yield (
            "`audio.read`, 160 stereo samples a row at 44.1 kHz", "librosa",
            partial(librosa.load, sound, sr=audio.RATE), partial(audio.read, sound),
        )  # fmt: skip


def interfaces() -> None:
    sizes = (331, 50_021)
    heading(
        f"Other calls, at {_INPUTS}-{_HIDDEN}-{_CLASSES}: our time, and the ratio",
        "call", "peer", *(f"{size:,} rows" for size in sizes),
    )  # fmt: skip
    for group in (_solvers, _answers, _kernels, _signals):
        for pairs in zip(*map(group, sizes), strict=True):
            times = [race(*pair[2:], rounds=2) for pair in pairs]
            row(*pairs[0][:2], *(f"{duration(ours)}, {ratio(peer, ours)}" for peer, ours in times))
