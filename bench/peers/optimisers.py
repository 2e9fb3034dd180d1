"""What `minimize` finds, beside CMA-ES and differential evolution."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import differential_evolution

from fastqnn import minimize

from .design_problems import DESIGNS
from .timing import CORES, heading, row

_TARGETS = np.logspace(2, -8, 51)


def _targets_reached(function: int, size: int, instance: int) -> list[float]:
    import cma
    import cocoex

    problem, budget, values = cocoex.BareProblem("bbob", function, size, instance), 1000 * size, []
    last, rng = problem.best_value() + _TARGETS[-1], np.random.default_rng(instance)
    ours = minimize(problem, [(-5, 5)] * size, max_evaluations=budget, target=last, rng=instance)

    def recorded(x: np.ndarray) -> float:
        values.append(problem(x))
        return values[-1]

    options = {
        "bounds": [-5, 5],
        "maxfevals": budget,
        "ftarget": last,
        "verbose": -9,
        "seed": instance,
    }
    # Its own result is that of its last restart only.
    cma.fmin2(recorded, lambda: rng.uniform(-4, 4, size), 2.0, options, restarts=9)
    return [
        np.mean(best <= problem.best_value() + _TARGETS)
        for best in (ours.fun, min(values[:budget]))
    ]


def bbob() -> None:
    """The rule was tuned in 3, 7, 15 and 30 variables, on instances from 20 up."""
    heading(
        "BBOB, 1000 evaluations a variable: the share of 51 targets reached",
        "variables", "instances", "fastqnn", "pycma, with restarts", "ratio",
    )  # fmt: skip
    shares = []
    for size, count in ((2, 15), (5, 10), (10, 5), (20, 3), (40, 2)):
        runs = (
            delayed(_targets_reached)(f, size, n + 1) for f in range(1, 25) for n in range(count)
        )
        shares.append(np.mean(Parallel(CORES)(runs), axis=0))
        row(size, count, *(f"{v:.1%}" for v in shares[-1]), f"{np.divide(*shares[-1]):.2f}")
    mean = np.mean(shares, axis=0)
    row("**mean**", "", *(f"{v:.1%}" for v in mean), f"{np.divide(*mean):.2f}")


def _designed(name: str, budget: int, seed: int) -> list[float]:
    fun, bounds, options = DESIGNS[name]
    ours = minimize(fun, bounds, max_evaluations=budget, rng=seed, **options)
    with warnings.catch_warnings(action="ignore"):
        generations = round(budget / (15 * len(bounds))) - 1
        peer = differential_evolution(
            fun, bounds, maxiter=generations, tol=0, polish=False, rng=seed, **options
        )
    return [ours.fun, peer.fun, ours.get("maxcv", 0)]


def designs() -> None:
    heading(
        "Design problems: the median of ten seeds, with equally many candidates",
        "problem", "candidates", "fastqnn", "`differential_evolution`", "ours feasible",
    )  # fmt: skip
    for name in DESIGNS:
        for budget in (3000, 10_000, 30_000):
            found = np.array(
                Parallel(CORES)(delayed(_designed)(name, budget, seed) for seed in range(10))
            )
            row(
                name,
                f"{budget:,}",
                *(f"{v:.9g}" for v in np.median(found[:, :2], axis=0)),
                f"{sum(found[:, 2] == 0)} of 10",
            )
