import numba
import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult, rosen

from fastqnn import BlochGA, minimize

BOX = [(-2, 3)] * 4
METHODS = ["bqga", "qga", BlochGA(7, step="fixed", mutation=0.05)]


def bowl(x):
    return (x[0] - 1) ** 2 + x[1] ** 2 + (x[2] + 1) ** 2 + x[3] ** 2


def test_the_default_solves_rosenbrock_in_four_variables_for_most_seeds():
    found = [
        minimize(rosen, [(-2, 2)] * 4, vectorized=True, max_evaluations=50_000, rng=seed).x
        for seed in range(20)
    ]
    assert (np.abs(np.array(found) - 1).max(axis=1) <= 1e-3).sum() >= 16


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
            minimize(shifted, BOX, args=(centre,), rng=0).x, centre, atol=1e-2
        )


@pytest.mark.parametrize("method", METHODS)
def test_the_starting_point_is_tried_exactly(method):
    result = minimize(bowl, BOX, method=method, x0=[1, 0, -1, 0], target=0)
    assert (result.fun, result.nit, result.success) == (0, 1, True)


def test_the_other_ways_to_stop():
    assert not minimize(bowl, BOX, target=-1, max_evaluations=200).success
    assert "time" in minimize(bowl, BOX, max_time=0.01).message
    stopped = minimize(bowl, BOX, callback=lambda intermediate_result: intermediate_result.nit == 3)
    assert (stopped.nit, stopped.nfev, stopped.success) == (3, 270, False)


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
        ({"fun": lambda x: x}, "one real number"),
        ({"fun": lambda x: None}, "one real number"),
        ({"fun": lambda x: 1.0, "vectorized": True}, "one real number"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(**{"fun": bowl, "bounds": BOX, **options})
