"""Prediction beside scikit-learn's MLP, ONNX Runtime and our own C export."""

import ctypes
import subprocess
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

from fastqnn import Network, export

from ..suite.workloads import PAPER, make_data, make_network, plain_model
from .timing import CORES, duration, heading, race, ratio, row


def _onnx_call(network: Network, X: NDArray) -> Callable:
    """The leanest graph that we export: no scaling, no softmax, and the network's own precision."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES if len(X) > 1 else 1
    with tempfile.TemporaryDirectory() as folder:
        export.to_onnx(network, path := Path(folder, "model.onnx"), network.dtype)
        session = onnxruntime.InferenceSession(path, options)
    return partial(session.run, ["outputs"], {"X": X})


def _onnx_in_best_blocks(network: Network, X: NDArray) -> Callable:
    """Cutting a batch keeps ONNX Runtime's intermediate results in cache."""
    run = _onnx_call(network, X).func

    def in_blocks(size: int) -> list:
        return [run(["outputs"], {"X": X[at : at + size]}) for at in range(0, len(X), size)]

    calls = [
        partial(in_blocks, size) for size in {min(n, len(X)) for n in (512, 2048, 8192, len(X))}
    ]
    return calls[np.argmin(race(*calls, rounds=1, budget=0.1))]


def _c_call(network: Network, X: NDArray) -> Callable:
    with tempfile.TemporaryDirectory() as folder:
        export.to_c(network, Path(folder, "net.c"))
        flags = ["-std=c99", "-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "net.c", "-o", "net.so"], cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "net.so")))
    batch = library.net_predict_batch_float if X.dtype == np.float32 else library.net_predict_batch
    out = np.empty((len(X), network.architecture.n_outputs), X.dtype)
    return lambda: batch(X.ctypes, ctypes.c_size_t(len(X)), out.ctypes)


def _classifiers(dtype: str, n_levels: int) -> tuple:
    X, y = make_data(PAPER)
    mlp = MLPClassifier(hidden_layer_sizes=(40,), activation="tanh", max_iter=1).fit(
        X.astype(dtype), y
    )
    return mlp, plain_model(PAPER, dtype, "cg", n_levels=n_levels, max_iter=1).fit(X, y)


def _compare(label: str, peer: Callable, ours: Callable, target: float | None) -> None:
    theirs, mine = race(peer, ours)
    row(label, duration(theirs), duration(mine), ratio(theirs, mine, target))


def one_row() -> None:
    mlp, model = _classifiers("float32", 3)
    x = make_data(PAPER)[0][:1].astype(np.float32)
    call = partial(model.network_, x)
    heading("One row at 28-40-10, 3 levels, float32", "calls", "peer", "fastqnn", "ratio")
    _compare("`MLPClassifier.predict` / `network_(x)`", partial(mlp.predict, x), call, 50)
    _compare("ONNX Runtime / `network_(x)`", _onnx_call(make_network(PAPER, "float32"), x), call, 2)
    _compare(
        "`MLPClassifier.predict` / `predict`",
        partial(mlp.predict, x),
        partial(model.predict, x),
        10,
    )


def batches() -> None:
    rng = np.random.default_rng(0)
    heading("100,000 rows at 28-40-10", "calls", "peer", "fastqnn", "ratio")
    for dtype, n_levels, over_onnx, over_mlp in [
        ("float32", 3, 2.5, None),
        ("float32", 1, 1, 4),
        ("float64", 3, None, None),
        ("float64", 1, None, 2),
    ]:
        (mlp, model), X = _classifiers(dtype, n_levels), rng.standard_normal((100_000, 28), dtype)
        network, case = make_network(PAPER, dtype, n_levels), f"{n_levels} level(s), {dtype}"
        _compare(
            f"ONNX Runtime / `network_`, {case}",
            _onnx_call(network, X),
            partial(network, X),
            over_onnx,
        )
        if n_levels == 1:
            _compare(
                f"`MLPClassifier.predict` / `predict`, {case}",
                partial(mlp.predict, X),
                partial(model.predict, X),
                over_mlp,
            )
        else:
            _compare(
                f"`network_` on one core / C export, {case}",
                partial(network, X, n_jobs=1),
                _c_call(network, X),
                0.5,
            )
    out = np.empty((len(X), 10))
    tracemalloc.start()
    network(X, out)
    print(
        f"\nWith `out=`, the call allocated {tracemalloc.get_traced_memory()[1]:,} bytes of arrays."
    )
    tracemalloc.stop()

    heading(
        "Against ONNX Runtime with its input cut into the blocks that suit it best",
        "rows, inputs, hidden, outputs",
        "levels",
        "float32",
        "float64",
    )
    for shape, n_levels in [
        ((100_000, *PAPER[1:]), 3),
        ((100_003, 1, 17, 1), 6),
        ((20_011, 200, 23, 2), 2),
        ((50_021, 13, 33, 50), 1),
        ((30_001, 16, 576, 26), 3),
        ((37, 9, 256, 1), 3),
        ((1_000_000, 28, 40, 10), 3),
    ]:
        cells = []
        for dtype in ("float32", "float64"):
            network, X = make_network(shape, dtype, n_levels), rng.standard_normal(shape[:2], dtype)
            theirs, mine = race(_onnx_in_best_blocks(network, X), partial(network, X), rounds=2)
            cells.append(f"{duration(mine)}, {ratio(theirs, mine)}")
        row(", ".join(map(str, shape)), n_levels, *cells)


def deep_prediction() -> None:
    rng = np.random.default_rng(0)
    heading(
        "Deep networks against ONNX Runtime", "rows, inputs, hidden, outputs", "levels",
        "precision", "fastqnn", "over one call", "over its best blocks", "C export, one core",
    )  # fmt: skip
    for shape, n_levels in [
        ((100_000, 28, (64, 64), 10), 3),
        ((1, 28, (64, 64), 10), 3),
        ((100_003, 8, (20, 10), 1), 3),
        ((50_021, 13, (33, 17, 9), 4), 2),
        ((20_011, 50, (128, 128), 2), 1),
    ]:
        for dtype in ("float32", "float64"):
            network, X = make_network(shape, dtype, n_levels), rng.standard_normal(shape[:2], dtype)
            blocks = _onnx_in_best_blocks(network, X) if len(X) > 1 else _onnx_call(network, X)
            whole, cut, mine, in_c = race(
                _onnx_call(network, X), blocks, partial(network, X), _c_call(network, X)
            )
            row(
                ", ".join(map(str, shape)), n_levels, dtype, duration(mine), ratio(whole, mine),
                ratio(cut, mine), duration(in_c) if len(X) > 1 else "",
            )  # fmt: skip
