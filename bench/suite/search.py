import numba
import numpy as np
from scipy.optimize import rosen

from fastqnn import BlochGA, core, minimize, presets
from fastqnn.datasets import make_trig_patterns

from .workloads import rosenbrock


class Gate:
    def setup(self):
        self.phi, self.theta = np.random.default_rng(0).uniform(0, np.pi, (2, 30, 630))
        self.time_bloch_rotate()

    def time_bloch_rotate(self):
        core.bloch_rotate(self.phi, self.theta, self.phi[0], self.theta[0], rng=0)


class Patterns:
    """300 generations on the paper's task."""

    params = (["adaptive", "bqga", "qga"],)
    param_names = ("solver",)

    def setup(self, solver):
        self.data = make_trig_patterns()
        method = BlochGA() if solver == "adaptive" else solver
        self.model = presets.walsh_pnn(method, max_iter=300, target_error=None, random_state=0)
        self.time_search()

    def time_search(self, *_):
        self.model.fit(*self.data)

    def peakmem_search(self, *_):
        self.time_search()

    def track_error(self, *_):
        return self.model.history_["max_error"][-1]


class Minimize:
    params = (["plain", "vectorised", "compiled"], [30, 630])
    param_names = ("objective", "variables")

    def setup(self, kind, n_variables):
        fun = numba.njit(rosenbrock) if kind == "compiled" else rosen
        options = {"vectorized": kind == "vectorised", "max_evaluations": 9000, "rng": 0}
        self.run = lambda: minimize(fun, [(-5, 10)] * n_variables, **options)
        self.result = self.run()

    def time_minimize(self, *_):
        self.run()

    def track_value(self, *_):
        return self.result.fun
