"""Standard test functions of computer experiments, as Surjanovic and Bingham list most of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.stats import qmc


class Simulator(NamedTuple):
    function: Callable
    bounds: list[tuple[float, float]]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.function(*np.transpose(X))

    def sample(self, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        unit = qmc.LatinHypercube(len(self.bounds), seed=seed).random(n_rows)
        X = qmc.scale(unit, *np.transpose(self.bounds))
        return X, self(X)


def _borehole(rw, r, Tu, Hu, Tl, Hl, L, Kw):
    ratio = log(r / rw)
    return 2 * pi * Tu * (Hu - Hl) / ratio / (1 + 2 * L * Tu / (ratio * rw**2 * Kw) + Tu / Tl)


def _piston(M, S, V0, k, P0, Ta, T0):
    A, gas = P0 * S + 19.62 * M - k * V0 / S, P0 * V0 * Ta / T0
    V = S / (2 * k) * (sqrt(A**2 + 4 * k * gas) - A)
    return 2 * pi * sqrt(M / (k + S**2 * gas / V**2))


def _circuit(Rb1, Rb2, Rf, Rc1, Rc2, beta):
    gain = beta * (Rc2 + 9)
    base = 12 * Rb2 / (Rb1 + Rb2) + 0.74
    return (base * gain + 11.35 * Rf + 0.74 * Rf * gain / Rc1) / (gain + Rf)


def _wing(Sw, Wfw, A, sweep, q, taper, tc, Nz, Wdg, Wp):
    c = cos(np.radians(sweep))
    shape = (A / c**2) ** 0.6 * taper**0.04 * (100 * tc / c) ** -0.3
    return 0.036 * Sw**0.758 * Wfw**0.0035 * q**0.006 * shape * (Nz * Wdg) ** 0.49 + Sw * Wp


def _cantilever(E, X, Y, w, t):
    return 4e6 / (E * w * t) * np.hypot(Y / t**2, X / w**2)


SIMULATORS = {
    "borehole": Simulator(_borehole, [
        (0.05, 0.15), (100, 50000), (63070, 115600), (990, 1110), (63.1, 116), (700, 820),
        (1120, 1680), (9855, 12045),
    ]),
    "piston": Simulator(_piston, [
        (30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 1.1e5), (290, 296), (340, 360),
    ]),
    "OTL circuit": Simulator(
        _circuit, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]
    ),
    "wing weight": Simulator(_wing, [
        (150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6),
        (1700, 2500), (0.025, 0.08),
    ]),
    "nearly linear": Simulator(
        lambda a, b, c, d, e: 3 * a - 2 * b + c + d / 2 - e + 0.1 * a * b + 0.05 * sin(3 * c),
        [(0, 1)] * 5,
    ),
    "Ishigami": Simulator(
        lambda a, b, c: sin(a) * (1 + 0.1 * c**4) + 7 * sin(b) ** 2, [(-pi, pi)] * 3
    ),
    "Friedman": Simulator(
        lambda a, b, c, d, e: 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
        [(0, 1)] * 5,
    ),
    "cantilever": Simulator(
        _cantilever, [(2.5e7, 3.3e7), (200, 800), (700, 1300), (2, 4), (2, 4)]
    ),
    "Park": Simulator(lambda a, b, c, d: 2 / 3 * exp(a + b) - d * sin(c) + c, [(0, 1)] * 4),
}  # fmt: skip
#: No default was chosen on them.
SET_ASIDE = ("Friedman", "cantilever", "Park")
