import numpy as np

from fastqnn import core
from fastqnn_kernels import dispatch

from .workloads import PAPER, make_data, make_network


class Kernels:
    """At the paper's size, on every build that this machine can run."""

    params = (["avx512", "avx2", "portable"], ["float32", "float64"])
    param_names = ("level", "dtype")

    def setup(self, level, dtype):
        if level not in dispatch.usable_levels():
            raise NotImplementedError
        dispatch.level = level
        self.X, self.classes = make_data(PAPER)
        self.network, self.targets = make_network(PAPER, dtype), np.eye(10)[self.classes]
        self.gram, self.gradient = core.normal_equations(self.network, self.X, self.targets)

    def time_forward(self, *_):
        core.forward(self.network, self.X)

    def time_jacobian(self, *_):
        core.jacobian(self.network, self.X[:256])

    def time_normal_equations(self, *_):
        core.normal_equations(self.network, self.X, self.targets)

    def time_cholesky_step(self, *_):
        core.cholesky_step(self.gram, self.gradient, 1.0)

    def time_interval_gradient(self, *_):
        core.interval_gradient(self.network, self.X, self.classes)

    def peakmem_all_kernels(self, *_):
        for name in (
            "forward",
            "jacobian",
            "normal_equations",
            "cholesky_step",
            "interval_gradient",
        ):
            getattr(self, f"time_{name}")()

    def track_step_residual(self, *_):
        step = core.cholesky_step(self.gram, self.gradient, 1.0).astype(float)
        residual = self.gram @ step + step + self.gradient
        # Rounding differs between builds, so only the order of magnitude is tracked.
        return 10 ** np.ceil(np.log10(np.linalg.norm(residual) / np.linalg.norm(self.gradient)))
