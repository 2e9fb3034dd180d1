"""Each network kernel against its twin, on every build."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from fastqnn import core
from fastqnn._problem.problem import Problem
from fastqnn._problem.samples import Samples, Scaling
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.settings import Goal, Readout

from . import twin
from .helpers import assert_close, random_network, run_python

pytestmark = pytest.mark.usefixtures("level")

# On both sides of the vector widths, the register blocks and the tiles.
ROWS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 63, 65, 127, 129, 255, 256, 257, 511, 513, 1025]
cases = st.fixed_dictionaries(
    {
        "K": st.sampled_from(ROWS),
        "d": st.sampled_from([1, 2, 3, 5, 8, 17]),
        "H": st.sampled_from([1, 2, 5, 6, 7, 8, 13, 17]),
        "R": st.sampled_from([3, 1, 2, 4, 6, 7]),
        "M": st.sampled_from([1, 2, 3, 7]),
        "activation": st.sampled_from(["tanh", "logistic"]),
        "slope": st.sampled_from([1.0, 0.3, 2.5]),
        "seed": st.integers(0, 1000),
    }
)


def make(dtype, K, d, H, R, M, seed, **options):
    rng = np.random.default_rng(seed)
    network = random_network(rng, d, H, R, M, dtype, **options)
    weights = rng.uniform(0.2, 2, K) * (np.arange(K) % 11 != 5)
    return (
        network,
        rng.normal(size=(K, d)),
        rng.normal(size=(K, M)),
        rng.integers(M, size=K),
        weights,
    )


@given(cases)
def test_forward(dtype, case):
    network, X, *_ = make(dtype, **case)
    network = replace(network, input_offset=X[0], input_scale=2, output_offset=3, output_scale=0.5)
    assert_close(core.forward(network, X), twin.documented_outputs(network, X), dtype)


@given(cases)
def test_a_row_gets_the_same_bits_alone_and_in_a_batch(dtype, case):
    network, X, *_ = make(dtype, **case)
    np.testing.assert_array_equal([network(x) for x in X[-5:]], network(X)[-5:])


@given(cases)
def test_readouts(dtype, case):
    network, X, *_ = make(dtype, **case)
    outputs = network(X)
    shares = outputs.clip(1e-9)
    for readout, expected in [
        (Readout.BEST, outputs.argmax(axis=1)),
        (Readout.SOFTMAX, softmax(outputs, axis=1)),
        (Readout.SHARES, shares / shares.sum(axis=1, keepdims=True)),
    ]:
        assert_close(network._predictor.run(X, None, readout, 1, True), expected, dtype)


@pytest.mark.parametrize(("slope", "spread"), [(1e3, 1), (1, 1e3), (30, 5), (1e-3, 1e6), (5, 1e30)])
def test_forward_with_steep_slopes_and_distant_jumps(dtype, slope, spread):
    network, X, *_ = make(dtype, 100, 3, 9, 4, 2, 0, slope=slope)
    network = replace(network, jumps=network.jumps * spread)
    X = X * min(spread, 1e6)
    assert_close(network(X), twin.documented_outputs(network, X), dtype, slack=100)


@given(cases)
def test_jacobian(dtype, case):
    network, X, *_ = make(dtype, **case)
    net = twin.Net.of(network)
    expected = net.jacobian(X).reshape(-1, len(net.p))
    assert_close(core.jacobian(network, X, with_jumps=True), expected, dtype)
    assert_close(core.jacobian(network, X), expected[:, : net.n_weights], dtype)


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_derivatives_match_finite_differences(activation):
    network, X, _, classes, w = make("float64", 40, 3, 5, 3, 4, 0, activation=activation)
    net, one_hot = twin.Net.of(network), np.eye(4)[classes]
    everything, jumps = range(len(net.p)), range(net.n_weights, len(net.p))
    numeric = twin.finite_differences(lambda n: n.outputs(X).ravel(), net, everything)
    np.testing.assert_allclose(core.jacobian(network, X, with_jumps=True), numeric.T, atol=1e-8)
    numeric = twin.finite_differences(lambda n: n.variance(X, classes, w), net, jumps)
    _, gradient = core.interval_gradient(network, X, classes, sample_weight=w)
    np.testing.assert_allclose(gradient.T.ravel(), numeric, atol=1e-7)
    numeric = twin.finite_differences(lambda n: n.loss(X, one_hot, w, "log"), net, everything)
    _, gradient = core.normal_equations(network, X, classes, sample_weight=w, loss="log")
    np.testing.assert_allclose(2 * gradient, numeric[: net.n_weights], atol=1e-6)


@pytest.mark.parametrize(("loss", "jumps"), [("squared", False), ("squared", True), ("log", False)])
@given(cases)
def test_normal_equations(dtype, loss, jumps, case):
    network, X, T, classes, w = make(dtype, **case)
    net = twin.Net.of(network)
    n = len(net.p) if jumps else net.n_weights
    A, g = net.normal_equations(X, np.eye(net.M)[classes] if loss == "log" else T, w, loss)
    gram, gradient = core.normal_equations(
        network, X, classes if loss == "log" else T, sample_weight=w, loss=loss, with_jumps=jumps
    )
    assert_close(gram, A[:n, :n], dtype)
    assert_close(gradient, g[:n], dtype)


@given(cases)
def test_interval_gradient(dtype, case):
    network, X, _, classes, w = make(dtype, **case)
    variance, gradient = core.interval_gradient(network, X, classes, sample_weight=w)
    net = twin.Net.of(network)
    assert_close(variance, net.variance(X, classes, w), dtype, slack=5)
    assert_close(gradient, net.variance_gradient(X, classes, w).T, dtype, slack=5)


@pytest.mark.parametrize("order", [1, 2, 15, 47, 48, 49, 97, 145, 353, 600])
def test_cholesky_step(dtype, order):
    rng = np.random.default_rng(order)
    root, gradient = rng.normal(size=(order, order)), rng.normal(size=order)
    gram = root @ root.T / order
    expected = np.linalg.solve(gram + 0.5 * np.eye(order), -gradient)
    step = core.cholesky_step(np.triu(gram).astype(dtype), gradient, 0.5, n_jobs=1)
    assert_close(step, expected, dtype)
    np.testing.assert_array_equal(core.cholesky_step(gram.astype(dtype), gradient, 0.5, 2), step)
    gram[-1, -1] = -1
    with pytest.raises(np.linalg.LinAlgError):
        core.cholesky_step(gram.astype(dtype), gradient, 0.5)


@pytest.mark.parametrize("method", ["cholesky", "dual", "cg"])
@given(cases, st.sampled_from(["log", "squared", "regression"]), st.booleans(), st.booleans())
def test_steps_solve_the_damped_system(dtype, method, case, task, output_bias, cached):
    case["K"] = min(case["K"], 300 // case["M"] if method == "dual" else 600)
    network, X, T, classes, w = make(dtype, **case)
    network = replace(network, output_bias=network.output_bias * output_bias)
    net, has_classes, loss = (
        twin.Net.of(network),
        task != "regression",
        task.replace("regression", "squared"),
    )
    learned = 0 if has_classes else net.R - 1
    goal = Goal(loss, has_classes, 0.7, np.zeros((net.R, net.H)), np.ones(net.M), "sum", learned)
    architecture = network.architecture._replace(output_bias=output_bias)
    scalings = Scaling.identity(net.d), Scaling.identity(net.M)
    problem = Problem(architecture, goal, *scalings, np.dtype(dtype))
    rows = problem.pack(Samples(X, classes if has_classes else T, w))[0]
    objective, kernels = problem.objective(rows, 2, cached), kernels_for(dtype)
    if method == "cg":
        step = kernels.ConjugateStep(objective, 1e-13, 400)
    elif method == "dual":
        step = kernels.DualStep(objective)
    else:
        step = (kernels.WholeStep if loss == "log" else kernels.SchurStep)(objective)

    T = np.eye(net.M)[classes] if has_classes else T
    A, g = net.normal_equations(X, T, w, loss)
    biases = np.arange(net.H, net.W.size, net.H + 1)
    penalty = np.full(len(g), 0.7)
    penalty[biases] = 0
    free = np.setdiff1d(np.arange(objective.n_free), [] if output_bias else biases)
    expected = np.zeros(objective.n_free)
    A = (A + np.diag(penalty + 2.0))[np.ix_(free, free)]
    expected[free] = np.linalg.solve(A, -(g + penalty * net.p)[free])
    assert_close(step.step_at(net.p, 2.0), expected, dtype, slack=100)
    assert_close(objective.score(net.p)[0], net.loss(X, T, w, loss) + penalty @ net.p**2, dtype)


def test_column_statistics(dtype):
    rng = np.random.default_rng(0)
    base, w = rng.normal(size=300), rng.uniform(size=300)
    X = np.c_[base, base + 1e9, base * 1e300, base * 1e-200, np.full(300, 0.1)]
    mean, deviation = kernels_for(dtype).column_statistics(X, w)
    centre = np.average(base, weights=w)
    spread = np.sqrt(np.average((base - centre) ** 2, weights=w))
    np.testing.assert_allclose(mean, [centre, centre + 1e9, centre * 1e300, centre * 1e-200, 0.1])
    np.testing.assert_allclose(deviation, spread * np.array([1, 1, 1e300, 1e-200, 0]))


def test_the_environment_forces_a_level(level):
    code = "from fastqnn_kernels import dispatch; print(dispatch.kernels_for('f4').__name__)"
    assert run_python(code, FASTQNN_SIMD=level).strip().endswith(f"float32_{level}")
