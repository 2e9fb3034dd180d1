"""The Bloch search beside NumPy, differential evolution, pygmo and pycma: its speed."""

import time
from functools import partial

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import differential_evolution, rosen

from fastqnn import BasisExpansion, BlochGA, minimize, presets
from fastqnn.datasets import make_trig_patterns

from ..suite.workloads import rosenbrock
from .timing import duration, heading, race, ratio, row, seconds

_CURVES, _TARGETS = make_trig_patterns()
_INPUTS = np.c_[BasisExpansion("walsh", 20).fit_transform(_CURVES), np.ones(6)]


def _largest_errors(weights: NDArray) -> NDArray:
    """Of (networks, 630) weights, with one matrix product for the whole population."""
    sums = weights[:, :615].reshape(-1, 41) @ _INPUTS.T
    hidden = (0.5 + 0.5 * np.tanh(0.5 * sums)).reshape(len(weights), 15, 6)
    return np.abs((weights[:, None, 615:] @ hidden)[:, 0] - _TARGETS).max(axis=1)


def _numpy_search(n_generations: int) -> None:
    rng, record = np.random.default_rng(0), np.inf
    phi, theta = rng.uniform(0, 2 * np.pi, (30, 630)), rng.uniform(0, np.pi, (30, 630))
    for _ in range(n_generations):
        sines = np.sin(theta)
        x, y, z = chains = np.array([np.cos(phi) * sines, np.sin(phi) * sines, np.cos(theta)])
        errors = _largest_errors(10 * chains.reshape(90, 630))
        if errors.min() < record:
            record, (x0, y0, z0) = errors.min(), chains[:, errors.argmin() % 30]
        for angles, signs in ((phi, np.sign(x0 * y - x * y0)), (theta, np.sign(z0 - z))):
            ties = signs == 0
            signs[ties] = rng.integers(2, size=np.count_nonzero(ties)) * 2 - 1
            angles -= 0.01 * np.pi * signs
        crossed = (theta < 0) | (theta > np.pi)
        theta[crossed] = -theta[crossed] % (2 * np.pi)
        phi[crossed] += np.pi


def generation() -> None:
    heading("The Bloch paper's task", "what", "peer", "fastqnn", "ratio")
    for label, solver, n_jobs in [
        ("fixed step", "bqga", None),
        ("default step", BlochGA(), None),
        ("default step, one core", BlochGA(), 1),
    ]:
        model = presets.walsh_pnn(solver, target_error=None, random_state=0, n_jobs=n_jobs).fit(
            _CURVES, _TARGETS
        )
        theirs, ours = race(partial(_numpy_search, 200), partial(model.fit, _CURVES, _TARGETS))
        target = None if n_jobs else 25
        row(
            f"a generation in NumPy / {label}",
            duration(theirs / 200),
            duration(ours / 1000),
            ratio(theirs / 200, ours / 1000, target),
        )
    models = [presets.walsh_pnn(BlochGA(), random_state=seed) for seed in range(30)]

    def evolve(seed: int) -> float:
        """With the same stopping rule: a largest error of 0.05, or 1000 generations."""
        return differential_evolution(
            lambda weights: _largest_errors(weights.T), [(-10, 10)] * 630,
            init=np.random.default_rng(seed).uniform(-10, 10, (90, 630)), maxiter=1000, tol=0,
            polish=False, vectorized=True, updating="deferred", rng=seed,
            callback=lambda intermediate_result: intermediate_result.fun <= 0.05,
        ).fun  # fmt: skip

    errors: list[float] = []
    theirs = seconds(lambda: errors.extend(map(evolve, range(5)))) / 5
    ours = race(lambda: [m.fit(_CURVES, _TARGETS) for m in models], rounds=2)[0] / 30
    n_converged = sum(error <= 0.05 for error in errors)
    row(
        f"a whole run: `differential_evolution`, which converges for {n_converged} seeds of 5",
        duration(theirs), duration(ours), ratio(theirs, ours),
    )  # fmt: skip
    converged = sum(model.stop_reason_ == "target_error" for model in models)
    print(
        f"\n{converged} of 30 seeds converged, in {np.mean([m.n_iter_ for m in models]):.0f} "
        "generations on average."
    )


def evaluations() -> None:
    import pygmo

    heading(
        "Time for each evaluation of Rosenbrock's function",
        "objective, variables",
        "peer",
        "its time",
        "fastqnn",
        "ratio",
    )
    compiled = numba.njit(rosenbrock)
    for size in (30, 630):
        bounds = [(-5, 10)] * size
        population = pygmo.population(pygmo.rosenbrock(size), 90, seed=0)
        sade = pygmo.algorithm(pygmo.sade(gen=500, ftol=0, xtol=0, seed=0))
        ours = partial(minimize, compiled, bounds, max_evaluations=45_000, rng=0)
        ours()
        theirs, mine = race(partial(sade.evolve, population), ours)
        row(
            f"compiled, {size}",
            "pygmo's sade",
            duration(theirs / 45_000),
            duration(mine / 45_000),
            ratio(theirs, mine, 2),
        )
    start = np.random.default_rng(0).uniform(-5, 10, (90, 30))
    for label, vectorized in (("vectorised", True), ("plain", False)):
        options = {"vectorized": vectorized, "rng": 0}
        theirs, mine = race(
            partial(
                differential_evolution,
                rosen,
                bounds[:30],
                init=start,
                maxiter=99,
                tol=0,
                polish=False,
                updating="deferred",
                **options,
            ),
            partial(minimize, rosen, bounds[:30], max_evaluations=9000, **options),
        )
        row(
            f"{label}, 30",
            "differential_evolution",
            duration(theirs / 9000),
            duration(mine / 9000),
            ratio(theirs, mine),
        )
    alone, mine = race(
        lambda: [rosen(point) for _ in range(100) for point in start],
        partial(minimize, rosen, bounds[:30], max_evaluations=9000, rng=0),
    )
    row(
        "plain, 30",
        "floor: the objective alone",
        duration(alone / 9000),
        duration(mine / 9000),
        ratio(alone, mine),
    )
    _against_pycma()
    _workers()


def _against_pycma() -> None:
    import cma
    import cocoex

    heading(
        "Own time for each evaluation of a Python objective",
        "variables",
        "pycma",
        "fastqnn",
        "ratio",
    )
    for size in (2, 10, 40):
        problem = cocoex.BareProblem("bbob", 15, size, 1)
        options = {"bounds": [-5, 5], "maxfevals": 1000 * size, "verbose": -9, "seed": 1}
        points, counts = np.random.default_rng(0).uniform(-5, 5, (1000 * size, size)), []

        def peer(problem=problem, options=options, counts=counts, start=0.8 * points[0]) -> None:
            counts.append(cma.fmin2(problem, start, 2.0, dict(options), restarts=9)[1].countevals)

        ours = partial(minimize, problem, [(-5, 5)] * size, max_evaluations=len(points), rng=0)
        alone, theirs, mine = race(lambda p=problem, x=points: [*map(p, x)], peer, ours, rounds=2)
        theirs, mine = theirs / counts[-1] - alone / len(points), (mine - alone) / len(points)
        row(size, duration(theirs), duration(mine), ratio(theirs, mine))


def _slow_bowl(x: NDArray) -> float:
    end = time.thread_time() + 0.01
    while time.thread_time() < end:
        pass
    return rosen(x)


def _workers() -> None:
    heading(
        "600 evaluations of 10 ms each", "variables", "one worker", "two", "ratio", "same result"
    )
    for size in (5, 12):
        run, found = partial(minimize, _slow_bowl, [(-2, 2)] * size, max_evaluations=600, rng=0), []
        one, two = (seconds(lambda n=n, r=run, f=found: f.append(r(workers=n).x)) for n in (1, 2))
        row(size, duration(one), duration(two), f"{one / two:.2f}x", np.array_equal(*found))
