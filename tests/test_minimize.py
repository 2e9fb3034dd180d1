import numba
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeResult, rosen

from fastqnn import BlochGA, minimize

from .helpers import run_python

BOX = [(-2, 3)] * 4
METHODS = ["bqga", "qga", BlochGA(7, step="fixed", mutation=0.05)]


def bowl(x):
    return (x[0] - 1) ** 2 + x[1] ** 2 + (x[2] + 1) ** 2 + x[3] ** 2


def test_the_default_solves_rosenbrock_in_four_variables_for_every_seed():
    found = [minimize(rosen, [(-2, 2)] * 4, vectorized=True, rng=seed).x for seed in range(20)]
    np.testing.assert_allclose(found, 1, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_solves_rosenbrock(seed):
    result = minimize(
        rosen,
        Bounds([-2] * 8, [2] * 8),
        vectorized=True,
        target=1e-9,
        max_evaluations=300_000,
        rng=seed,
    )
    assert isinstance(result, OptimizeResult)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-3)
    assert result.fun == rosen(result.x) == result.history[-1]
    assert len(result.history) == result.nit


@pytest.mark.parametrize("method", METHODS)
def test_plain_vectorised_and_compiled_objectives_agree(method):
    options = {"method": method, "max_evaluations": 2000, "rng": 3}
    plain = minimize(bowl, BOX, **options)
    assert plain.fun < 0.5 * plain.history[0]
    for other in (
        minimize(bowl, BOX, vectorized=True, **options),
        minimize(numba.njit(bowl), BOX, **options),
    ):
        np.testing.assert_allclose(other.x, plain.x)
        assert (other.nfev, other.nit) == (plain.nfev, plain.nit)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [1, 101])
def test_the_budget_and_the_bounds_hold_whatever_the_objective_does(method, budget):
    seen, kept = [], []

    def vandal(x):
        seen.append(x.copy())
        kept.append(x)
        value = x[0] + x[1]
        for array in kept:
            array[:] = np.nan
        return value

    bounds = np.array([(0.1, 0.3), (7, 7), (-1e308, 1e308)])
    result = minimize(vandal, bounds, method=method, max_evaluations=budget, rng=0)
    assert result.nfev == len(seen) == budget
    assert ((bounds[:, 0] <= seen) & (seen <= bounds[:, 1])).all()
    assert result.fun == result.x[0] + 7 == min(x[0] + 7 for x in seen)


@pytest.mark.parametrize("method", METHODS)
def test_a_compiled_objective_may_change_its_point(method):
    @numba.njit
    def vandal(x):
        value = (x[0] - 1) ** 2 + x[1] ** 2 + (x[2] + 1) ** 2 + x[3] ** 2
        x[:] = np.nan
        return value

    for options in ({"max_evaluations": 900}, {"x0": [1, 0, -1, 0.1], "max_evaluations": 90}):
        found, plain = (minimize(f, BOX, method=method, rng=0, **options) for f in (vandal, bowl))
        np.testing.assert_array_equal(found.x, plain.x)


@pytest.mark.parametrize(
    "fun",
    [
        numba.njit(lambda x, centre=1.0: abs(x[0] - centre)),
        numba.njit("float64(float64[:])")(lambda x: abs(x[0] - 1)),
        numba.njit(lambda *given: abs(given[0][0] - 1)),
        numba.njit(lambda x, *_: abs(x[0] - 1)),
        numba.njit(lambda x: int(1e6 * abs(x[0] - 1))),
    ],
)
def test_compiled_objectives_of_other_signatures(fun):
    assert minimize(fun, BOX, rng=0).x[0] == pytest.approx(1, abs=1e-4)


def test_the_optimum_is_found_to_ten_digits_also_on_a_bound():
    result = minimize(
        numba.njit(bowl), [(-2, 3), (-2, 3), (0, 3), (-2, 3)], max_evaluations=30_000, rng=0
    )
    assert result.fun == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_nan_is_never_the_best(method):
    half = minimize(lambda x: np.nan if x[0] > 0.5 else bowl(x), BOX, method=method, rng=0)
    assert half.success
    assert 0.25 <= half.fun < 1.5
    nowhere = minimize(lambda x: np.nan, BOX, method=method, max_evaluations=500)
    assert not nowhere.success
    assert "NaN" in nowhere.message


@pytest.mark.parametrize("wrap", [lambda f: f, numba.njit, numba.cfunc("float64(float64[::1])")])
def test_the_objectives_exception_reaches_the_caller(wrap):
    def failing(x):
        if x[0] > 2:
            raise ZeroDivisionError("from the objective")
        return 1.0

    with pytest.raises(ZeroDivisionError, match="from the objective"):
        minimize(wrap(failing), BOX, rng=0)


def test_an_objective_may_reuse_its_result():
    buffer = np.zeros(1)
    reusing = minimize(lambda x: np.sum(x**2, keepdims=True, out=buffer), BOX, rng=0)
    assert reusing.fun == minimize(lambda x: np.sum(x**2), BOX, rng=0).fun


def test_arguments_reach_a_compiled_objective():
    shifted = numba.njit(lambda x, centre: ((x - centre) ** 2).sum())
    for centre in (np.full(4, 0.5), np.full(4, 2.0)):
        np.testing.assert_allclose(
            minimize(shifted, BOX, args=(centre,), rng=0).x, centre, atol=1e-7
        )


@pytest.mark.parametrize("method", METHODS)
def test_the_starting_point_is_tried_exactly(method):
    result = minimize(bowl, BOX, method=method, x0=[1, 0, -1, 0], target=0)
    assert (result.fun, result.nit, result.success) == (0, 1, True)


def test_the_other_ways_to_stop():
    assert not minimize(bowl, BOX, target=-1, max_evaluations=200).success
    assert "time" in minimize(bowl, BOX, max_time=0.01).message
    stopped = minimize(bowl, BOX, callback=lambda intermediate_result: intermediate_result.nit == 3)
    assert (stopped.nit, stopped.success) == (3, False)
    fixed = minimize(
        rosen,
        BOX,
        method=BlochGA(step="fixed"),
        callback=lambda intermediate_result: intermediate_result.nit == 3,
    )
    assert (fixed.nit, fixed.nfev, fixed.success) == (3, 270, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": [(0, 1), (2, 1)]}, "variable 1 are reversed"),
        ({"bounds": [(0, np.inf)]}, "variable 0 are not finite"),
        ({"bounds": [(0, None)]}, "variable 0 are not finite"),
        ({"bounds": (0, 1)}, "pair for each"),
        ({"x0": [0, 0, 9, 0]}, "variable 2"),
        ({"max_evaluations": 0}, "positive"),
        ({"method": "cma"}, "method"),
        ({"method": BlochGA(polish=True)}, "polish"),
        ({"method": BlochGA(step=1e-9)}, "step"),
        ({"workers": 0}, "workers"),
        ({"integrality": [1, 0]}, "each of the 4"),
        ({"bounds": [(0.2, 0.8)], "integrality": True}, "no whole number.*variable 0"),
        ({"fun": lambda x: x}, "one real number"),
        ({"fun": lambda x: None}, "one real number"),
        ({"fun": lambda x: 1.0, "vectorized": True}, "one real number"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": bowl, "bounds": BOX, **options})


@pytest.mark.parametrize("seed", range(10))
def test_a_search_goes_on_from_a_start_in_a_small_island(seed):
    def island(x):
        return np.abs(x - 3.2).sum() if np.linalg.norm(x - 3) < 1 else np.inf

    result = minimize(island, [(-10, 10)] * 5, x0=np.full(5, 2.6), rng=seed)
    np.testing.assert_allclose(result.x, 3.2, atol=1e-6)


def test_a_narrow_oblique_valley_with_creases_is_followed():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    result = minimize(lambda x: np.abs(turn @ (x - 1)) @ np.logspace(0, 3, 6), [(-5, 5)] * 6, rng=0)
    assert result.fun < 1e-8


@pytest.mark.parametrize(("power", "tolerance"), [(2, 1e-3), (1, 0.5)])
def test_hundreds_of_variables_of_which_some_are_fixed_or_at_a_bound(power, tolerance):
    bounds, lowest = [(-1, 1)] * 300 + [(2, 2)] * 20, np.linspace(-1.2, 1.2, 320)
    distance = numba.njit(lambda x: (np.abs(x - lowest) ** power).sum())
    found = minimize(distance, bounds, max_evaluations=400_000, rng=0).x
    # A random point is about 200 away. On creases, where it ends depends on the rounding.
    assert np.abs(found - np.clip(lowest, *np.transpose(bounds))).sum() < tolerance


@pytest.mark.parametrize("method", METHODS)
def test_whole_variables_are_whole_and_constraints_hold_at_every_call(method):
    seen = []
    limits = [NonlinearConstraint(lambda x: x[0] * x[1], -np.inf, -0.5), Bounds(-1.5, 2.5)]
    result = minimize(
        lambda x: seen.append(x) or bowl(x), BOX, method=method, integrality=[1, 0, 1, 0],
        constraints=limits, rng=0,
    )  # fmt: skip
    points = np.array(seen)
    assert (result.success, result.maxcv, result.nfev) == (True, 0, len(points))
    assert not (points[:, [0, 2]] % 1).any()
    assert (points[:, 0] * points[:, 1] <= -0.5).all()
    assert points.min() >= -1.5
    assert result.fun == pytest.approx(0.25, abs=1e-8 if method == "bqga" else 1)


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_optimum_on_a_curved_edge(vectorized):
    limits = (
        NonlinearConstraint(lambda x: (x**2).sum(axis=0), 0, 1),
        LinearConstraint([1, 0, 0, 0], ub=0.5),
    )
    found = minimize(bowl, BOX, constraints=limits, vectorized=vectorized, rng=0)
    np.testing.assert_allclose(found.x, [0.5, 0, -(0.75**0.5), 0], atol=1e-4)


def test_constraints_that_cannot_be_met():
    result = minimize(bowl, BOX, constraints=LinearConstraint(np.ones(4), lb=13), rng=0)
    assert (result.success, result.nfev) == (False, 0)
    assert "constraints" in result.message
    assert result.maxcv == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("workers", [2, map])
def test_workers_change_no_result(workers):
    alone, shared = (
        minimize(rosen, BOX, max_evaluations=300, workers=n, rng=0) for n in (1, workers)
    )
    np.testing.assert_array_equal([*alone.x, *alone.history], [*shared.x, *shared.history])


def test_the_best_point_outlives_ctrl_c(capsys):
    values = []

    def interrupted(x):
        if len(values) == 45:
            raise KeyboardInterrupt
        values.append(bowl(x))
        return values[-1]

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(interrupted, BOX, verbose=True, rng=0)
    result = caught.value.result
    assert (result.nfev, result.fun, bowl(result.x)) == (45, min(values), min(values))
    assert "Searching" in capsys.readouterr().err


def test_scipys_other_conventions():
    calls = []
    for callback in (
        lambda xk: calls.append([*xk]),
        lambda xk, convergence: calls.append(convergence),
    ):
        result = minimize(
            lambda x, a, b: bowl(x) * a + b, Bounds(-2, 3), x0=np.zeros(4), args=[2, 5],
            callback=callback, max_evaluations=1, rng=0,
        )  # fmt: skip
    assert (calls, result.fun) == ([[0, 0, 0, 0], 1], 9)


def scratched(x, scratch):
    scratch[0] += 1
    return abs(x[0] - 1)


@pytest.mark.parametrize(
    ("compile_it", "make_argument"),
    [
        (numba.njit, lambda: np.zeros(1)),
        (numba.njit("float64(float64[:], float64[:])"), lambda: np.zeros(1)),
        (numba.njit, lambda: numba.typed.List([0.0])),
        (numba.jit(forceobj=True), lambda: {0: 0}),
    ],
)
def test_a_compiled_objective_may_write_to_its_arguments(compile_it, make_argument):
    result = minimize(compile_it(scratched), BOX, args=(scratch := make_argument(),), rng=0)
    assert (result.x[0], result.nfev) == (pytest.approx(1), scratch[0])


def test_a_compiled_objective_may_take_a_generator():
    noisy = numba.njit(lambda x, rng: (x[0] - 1) ** 2 + 1e-6 * rng.random())
    assert minimize(noisy, BOX, args=(np.random.default_rng(0),), rng=0).x[0] == pytest.approx(
        1, abs=1e-2
    )


def test_a_search_works_with_numba_switched_off_and_registers_nothing():
    code = """
import os, sys
from fastqnn import minimize
minimize(sum, [(0, 1)])
print("numba" in sys.modules)
os.environ["NUMBA_DISABLE_JIT"] = "1"
import numba
print(round(minimize(numba.njit(lambda x, a: abs(x[0] - a)), [(0, 1)], args=(0.5,)).x[0], 6))
"""
    assert run_python(code).split() == ["False", "0.5"]
