"""The evaluator and the steps against their twins, for each loss and on every build."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fastqnn._fit.problem import Problem
from fastqnn_kernels.data.losses import CLASS_LOSSES, VALUE_LOSSES
from fastqnn_kernels.data.samples import Samples, Scaling
from fastqnn_kernels.settings import Goal
from fastqnn_kernels.steps.choice import create_step

from . import twin
from .cases import cases, make
from .helpers import assert_close

pytestmark = pytest.mark.usefixtures("level")
TASKS = [*((True, name) for name in CLASS_LOSSES), *((False, name) for name in VALUE_LOSSES)]
each_task = pytest.mark.parametrize(("has_classes", "loss"), TASKS)
ALPHA = 0.7


def prepare(dtype, case, has_classes, loss, output_bias=True, cached=True, check=None):
    network, X, T, classes, w = make(dtype, **case)
    net = twin.Net.of(network)
    net.p[net.output_biases] *= output_bias
    scale = np.linspace(0.8, 0.3, net.M)
    if loss == "poisson":
        T = np.floor(np.exp(T))
    outputs = Scaling.given(np.zeros(net.M), scale if loss == "poisson" else np.ones(net.M))
    unit = (CLASS_LOSSES if has_classes else VALUE_LOSSES)[loss](outputs)
    learned = 0 if has_classes else net.R - 1
    record = unit.trained(outputs)._replace(scales=scale)
    goal = Goal(record, ALPHA, np.zeros((net.R, net.H)), np.ones(net.M), "sum", learned)
    shape = network.architecture._replace(output_bias=output_bias)
    problem = Problem(shape, unit, goal, Scaling.identity(net.d), outputs, np.dtype(dtype))
    rows = problem.pack(Samples(X, classes if has_classes else T, w))[0]
    evaluator = problem.evaluator(rows, 2, check, cached)
    T = np.eye(net.M)[classes] if has_classes else T
    return SimpleNamespace(**locals())


@each_task
@pytest.mark.parametrize("method", ["cholesky", "dual", "cg"])
@given(cases, st.booleans(), st.booleans())
def test_steps_solve_the_damped_system(dtype, method, has_classes, loss, case, output_bias, cached):
    case["K"] = min(case["K"], 300 // case["M"] if method == "dual" else 600)
    it = prepare(dtype, case, has_classes, loss, output_bias, cached)
    net, n_free, data = it.net, it.evaluator.n_free, (it.X, it.T, it.w, loss, it.scale)
    if method == "cg":
        step = it.problem.kernels.ConjugateStep(it.evaluator, 1e-13, 400)
    else:
        step = create_step(method, it.problem, it.evaluator)
    A, g = net.normal_equations(*data)
    penalty = np.full(len(g), ALPHA)
    penalty[net.output_biases] = 0
    free = np.setdiff1d(np.arange(n_free), [] if output_bias else net.output_biases)
    expected = np.zeros(n_free)
    A = (A + np.diag(penalty + 2.0))[np.ix_(free, free)]
    expected[free] = np.linalg.solve(A, -(g + penalty * net.p)[free])
    assert_close(step.step_at(net.p, 2.0), expected, dtype, slack=100)
    assert_close(it.evaluator.score(net.p)[0], net.loss(*data) + penalty @ net.p**2, dtype)


def check_preconditioner(it, dtype):
    net, counted = it.net, it.w > 0
    work = counted.sum() * (net.n_weights + (10 * net.R + 20) * net.H)
    values = np.random.default_rng(0).normal(size=it.evaluator.n_free)
    curvatures = net.compare(it.X, it.T, it.loss, it.scale)[2]
    kind = it.goal.loss.curvature.name.lower()
    expected = twin.precondition(
        net, it.X, it.w, curvatures, kind, it.learned, 1.5, values, lambda n: n**3 > 16 * work + 1e6
    )
    preconditioner = it.problem.kernels.Preconditioner(it.evaluator)
    # The second time, it has the moments of the inputs already.
    for _ in range(2):
        assert_close(preconditioner.apply_at(net.p, 1.5, values), expected, dtype, slack=100)


@each_task
@given(cases)
def test_the_preconditioner(dtype, has_classes, loss, case):
    check_preconditioner(prepare(dtype, case, has_classes, loss), dtype)


@each_task
@pytest.mark.parametrize(("d", "H", "M"), [(130, (3, 2), 2), (2, (3, 130, 2), 2), (2, (2, 3), 130)])
def test_the_preconditioner_keeps_only_the_diagonal_of_a_large_factor(has_classes, loss, d, H, M):
    case = {"K": 5, "d": d, "H": H, "R": 2, "M": M, "seed": 0}
    check_preconditioner(prepare("float64", case, has_classes, loss), "float64")


@given(cases)
def test_the_gradient_of_the_variance_over_all_parameters(dtype, case):
    it = prepare(dtype, case, True, "log")
    gradient = it.evaluator.variance_and_gradient(it.net.p)[1]
    assert_close(gradient, it.net.variance_gradient(it.X, it.classes, it.w), dtype, slack=5)


def test_no_call_depends_on_what_the_evaluator_did_before():
    case = {"K": 700, "d": 3, "H": (4, 3), "R": 3, "M": 3, "seed": 0}
    it = prepare("float64", case, True, "log")
    other_jumps = it.net.moved(0.1, slice(it.net.n_weights, None)).p
    calls = [
        (name, p)
        for name in ("score", "gradient", "variance_and_gradient")
        for p in (it.net.p, other_jumps, 0.9 * it.net.p)
    ]

    def run(evaluator, call):
        return np.hstack(getattr(evaluator, call[0])(call[1]))

    for call in calls:
        expected = run(prepare("float64", case, True, "log", cached=False).evaluator, call)
        for earlier in calls:
            run(it.evaluator, earlier)
            np.testing.assert_array_equal(run(it.evaluator, call), expected)


@pytest.mark.parametrize("method", ["cholesky", "dual", "cg"])
def test_an_error_in_the_evaluator_reaches_the_caller_and_spoils_nothing(method):
    errors = []

    def check():
        if errors:
            raise errors.pop()

    case = {"K": 1500 if method == "dual" else 9000, "d": 20, "H": (25, 20), "R": 1, "M": 1}
    it = prepare("float32", case | {"seed": 0}, False, "squared", check=check)
    step = create_step(method, it.problem, it.evaluator)
    expected = step.step_at(it.net.p, 1.0)
    errors.append(OSError("the rows are gone"))
    with pytest.raises(OSError, match="rows are gone"):
        any(step.step_at(it.net.p, 1.0) is None for _ in range(1000))
    np.testing.assert_array_equal(step.step_at(it.net.p, 1.0), expected)


@each_task
@given(cases)
def test_a_batch_step_is_a_share_of_a_step_downhill(dtype, has_classes, loss, case):
    case["K"] = min(case["K"], 16)
    it = prepare(dtype, case, has_classes, loss, cached=False)
    evaluator = it.problem.with_goal(alpha=0.0).evaluator(it.rows, 1, cached=False)
    assume(evaluator.n_tiles == 1)
    start, n_free = it.net.p.astype(float), evaluator.n_free
    steps = it.problem.kernels.BatchSteps(evaluator, ALPHA, np.ones(it.net.d), 0.75, 0.9)
    move = (steps.run(start, np.zeros(1, np.intp), 1) - start)[:n_free]
    A, g = it.net.normal_equations(it.X, it.T, it.w, loss, it.scale)
    penalty = np.full(len(g), ALPHA)
    penalty[it.net.output_biases] = 0
    A, g = (A + np.diag(penalty))[:n_free, :n_free], (g + penalty * start)[:n_free]
    # The move over the one to the quadratic model's lowest point along it.
    assert 0 < -(move @ A @ move) / (g @ move) < 0.076
