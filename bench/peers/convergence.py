"""The time to reach a peer's training error."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

from fastqnn import QNNRegressor

from ..suite.workloads import PAPER, make_network, plain_model
from .real_data import read_table
from .speech_data import paper_frames
from .timing import duration, heading, race, ratio, row


def _time_to_target(model, X, y) -> float:
    (taken,) = race(partial(model.fit, X, y), rounds=1, budget=0.05)
    return taken if model.stop_reason_ == "target_error" else np.inf


def _against_torch(label: str, X, y) -> None:
    from .torch_lm import TorchLM

    for dtype in ("float64", "float32"):
        start = make_network(PAPER, dtype)
        peer = TorchLM(start, X, y)
        began = time.perf_counter()
        trained = peer.train(30)
        theirs = time.perf_counter() - began
        model = plain_model(
            PAPER, dtype, "auto", init=start, max_iter=2000, target_error=peer.error(trained)
        )
        ours = _time_to_target(model, X, y)
        row(
            f"{label}, {dtype}",
            "torch-levenberg-marquardt, 30 steps",
            duration(theirs),
            duration(ours),
            ratio(theirs, ours, 100),
        )


def _against_lbfgs(name: str, widths: tuple[int, ...], X, y) -> None:
    times = []
    for seed in range(15 if len(X) < 5000 else 5):
        peer = MLPRegressor(
            hidden_layer_sizes=widths,
            activation="tanh",
            solver="lbfgs",
            alpha=0,
            tol=0,
            max_iter=2000,
            max_fun=10**6,
            random_state=seed,
        )
        (theirs,) = race(partial(peer.fit, X, y), rounds=1, budget=0)
        error = float(((peer.predict(X) - y) ** 2).sum())
        model = QNNRegressor(
            widths,
            n_levels=1,
            slope=1.0,
            alpha=0.0,
            tol=0,
            max_iter=2000,
            target_error=error,
            random_state=seed,
        )
        times.append((theirs, _time_to_target(model, X, y)))
    theirs, ours = sorted(times, key=lambda pair: pair[0] / pair[1])[len(times) // 2]
    reached = sum(np.isfinite(pair[1]) for pair in times)
    row(
        f"{name} (reached by {reached} of {len(times)} seeds)",
        "L-BFGS, 2000 iterations",
        duration(theirs),
        duration(ours),
        ratio(theirs, ours, 10),
    )


def convergence(data: Path) -> None:
    heading("Time to a peer's training error", "problem", "peer", "its time", "fastqnn", "ratio")
    X, y = paper_frames(data / "speech")
    _against_torch("speech at the paper's size", scale(X), y)
    for name in ("airfoil", "energy", "kin8nm"):
        _against_lbfgs(name, (20,), *map(scale, read_table(data, name)))


def deep_convergence(data: Path) -> None:
    heading("The same with (20, 10) units", "problem", "peer", "its time", "fastqnn", "ratio")
    for name in ("airfoil", "energy", "kin8nm"):
        _against_lbfgs(name, (20, 10), *map(scale, read_table(data, name)))
