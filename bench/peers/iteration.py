"""One exact Levenberg-Marquardt iteration, and Gram assembly against this machine's GEMM."""

from functools import partial

import numpy as np
from scipy.linalg.blas import get_blas_funcs

from fastqnn import core, presets
from fastqnn_kernels.data.losses import Squared
from fastqnn_kernels.data.samples import Samples
from fastqnn_kernels.dispatch import kernels_for

from ..suite.workloads import PAPER, Shape, make_data, make_network, plain_model
from .timing import duration, heading, race, ratio, row

SHAPES: list[Shape] = [
    PAPER,
    (8192, 8, 30, 1),
    (1000, 8, 10, 1),
    (150, 4, 6, 1),
    (150, 4, 6, 3),
    (2311, 25, 37, 9),
    (7001, 9, 27, 1),
    (1111, 7, 11, 1),
    (173, 5, 7, 4),
]
DEEP_SHAPES: list[Shape] = [
    (2000, 8, (20, 10), 1),
    (1000, 12, (16, 16), 4),
    (2311, 5, (13, 11, 7), 1),
    (301, 3, (7, 5), 1),
    (777, 9, (10, 9, 8, 7), 3),
]
ODD_SHAPES = [
    ((3001, 1, 17, 1), 6),
    ((1501, 200, 7, 2), 2),
    ((503, 13, 11, 50), 1),
    ((38, 5000, 20, 2), 3),
    ((81920, 8, 30, 1), 3),
]


def _against_both_peers(title: str, shapes: list[Shape]) -> None:
    from .jax_lm import JaxLM
    from .torch_lm import TorchLM

    heading(
        title, "rows, inputs, hidden, outputs", "precision", "torch-levenberg-marquardt", "JAX",
        "fastqnn", "over torch", "over JAX", "over the quicker, with the paper's solver settings",
    )  # fmt: skip
    for shape in shapes:
        X, y = make_data(shape)
        for dtype in ("float64", "float32"):
            start, n_steps = make_network(shape, dtype), 4 if shape[0] * shape[3] > 10_000 else 30
            models = (
                plain_model(shape, dtype),
                plain_model(shape, dtype, solver=presets.speaker_qnn().solver),
            )
            times = race(
                partial(TorchLM(start, X, y).train, n_steps),
                JaxLM(start, X, y, n_steps).train,
                *(partial(model.fit, X, y) for model in models),
            )
            counts = n_steps, n_steps, *(model.n_iter_ for model in models)
            torch, jax, ours, paper = np.divide(times, counts)
            row(
                ", ".join(map(str, shape)), dtype, *map(duration, (torch, jax, ours)),
                ratio(torch, ours), ratio(jax, ours), ratio(min(torch, jax), paper),
            )  # fmt: skip


def iteration() -> None:
    _against_both_peers("One exact LM iteration", SHAPES)


def deep_iteration() -> None:
    _against_both_peers("One exact LM iteration of a deep network", DEEP_SHAPES)


def odd_shapes() -> None:
    from .torch_lm import TorchLM

    heading(
        "One LM iteration on other shapes, with sample weights and the automatic linear solver",
        "rows, inputs, hidden, outputs",
        "levels",
        "float64",
        "float32",
    )
    for shape, n_levels in ODD_SHAPES:
        (X, y), ratios = make_data(shape), []
        for dtype in ("float64", "float32"):
            peer = TorchLM(make_network(shape, dtype, n_levels), X, y)
            ours = plain_model(shape, dtype, "auto", n_levels=n_levels, max_iter=10)
            theirs, fit = race(
                partial(peer.train, 3), partial(ours.fit, X, y, 1 + np.arange(len(y)) % 2), rounds=1
            )
            ratios.append(
                f"{duration(fit / ours.n_iter_)}, {ratio(theirs / 3, fit / ours.n_iter_)}"
            )
        row(", ".join(map(str, shape)), n_levels, *ratios)


def gram() -> None:
    heading("Gram assembly", "rows, inputs, hidden, outputs", "precision", "GFLOP/s", "of GEMM")
    for shape in (PAPER, (8192, 8, 30, 1), (2311, 25, 37, 9)):
        K, d, H, M = shape
        X, _ = make_data(shape)
        # Only the distinct entries count: pairs of units by pairs of inputs, and so on.
        entries = (
            H * (H + 1) * (d + 1) * (d + 2) / 4 + H * (d + 1) * (H + 1) + (H + 1) * (H + 2) / 2
        )
        for dtype in ("float64", "float32"):
            network = make_network(shape, dtype)
            samples = Samples(X, np.zeros((K, M)), np.ones(K))
            tables = kernels_for(dtype).FactoredGram(
                core._evaluator(network, samples, Squared, False, None)[1]
            )
            square = np.ones((2000, 2000), dtype, order="F")
            gemm = partial(get_blas_funcs("gemm", (square,)), 1, square, square)
            assembly, product = race(partial(tables.update, network.parameters), gemm)
            rate, best = 2e-9 * K * entries / assembly, 2e-9 * 2000**3 / product
            row(
                ", ".join(map(str, shape)), dtype, f"{rate:.0f}", f"{rate / best:.0%} of {best:.0f}"
            )
