"""Each network kernel against its twin, on every build."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from fastqnn import Network, core
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.settings import Readout

from . import twin
from .cases import WIDTHS, cases, make
from .helpers import assert_close, changed, committee, random_network, run_python

pytestmark = pytest.mark.usefixtures("level")


@given(cases, st.sampled_from(["identity", "exp"]))
def test_forward(dtype, case, link):
    network, X, *_ = make(dtype, **case, output_activation=link)
    network = changed(network, input_offset=X[0], input_scale=2, output_offset=3, output_scale=0.5)
    assert_close(core.forward(network, X), twin.documented_outputs(network, X), dtype)


@given(cases)
def test_a_row_gets_the_same_bits_alone_and_in_a_batch(dtype, case):
    network, X, *_ = make(dtype, **case)
    np.testing.assert_array_equal([network(x) for x in X[-5:]], network(X)[-5:])


@given(cases, st.lists(st.lists(WIDTHS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_members_of_any_shapes_are_averaged(dtype, case, others):
    network, X, *_ = make(dtype, **case)
    rng = np.random.default_rng(case["seed"])
    members = [random_network(rng, case["d"], H, case["R"], case["M"], dtype) for H in others]
    network = committee(network, *members)
    assert_close(network(X), twin.documented_outputs(network, X), dtype)
    np.testing.assert_array_equal([network(x) for x in X[-5:]], network(X)[-5:])
    if {len(widths) for widths in network.widths} == {len(case["H"])}:
        assert_close(network(X), twin.Net.of(network).outputs(X), dtype)
    else:
        with pytest.raises(ValueError, match="differ in depth"):
            core.jacobian(network, X)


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
    hidden, output = network.layers
    network = Network.from_layers(
        [hidden._replace(jumps=hidden.jumps * spread), output], slope=slope
    )
    X = X * min(spread, 1e6)
    assert_close(network(X), twin.documented_outputs(network, X), dtype, slack=100)


@pytest.mark.parametrize("n_levels", [2, 3])
@pytest.mark.parametrize("middle", [-1, 0, 1])
def test_staircases_are_exact_far_out_however_wide_they_are(dtype, n_levels, middle):
    for span in np.geomspace(0.1, 200, 40):
        network = Network(
            np.ones((1, 1), dtype), [0], [[-span, span, middle * span][:n_levels]], [[1]], [0]
        )
        z = np.linspace(-span - 400, span + 400, 2001).astype(dtype)[:, None]
        error = network(z) - twin.documented_outputs(network, z)
        assert np.abs(error).max() < 4 * (1 + span) * np.finfo(dtype).eps


@given(cases)
def test_jacobian(dtype, case):
    network, X, *_ = make(dtype, **case)
    net = twin.Net.of(network)
    expected = net.jacobian(X).reshape(-1, len(net.p))
    assert_close(core.jacobian(network, X, with_jumps=True), expected, dtype)
    assert_close(core.jacobian(network, X), expected[:, : net.n_weights], dtype)


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
@pytest.mark.parametrize("widths", [5, (4, 3), (3, 2, 4, 2)])
def test_derivatives_match_finite_differences(activation, widths):
    network, X, _, classes, w = make("float64", 40, 3, widths, 3, 4, 0, activation=activation)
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


@pytest.mark.parametrize(
    ("loss", "jumps"), [("squared", False), ("squared", True), ("log", False), ("log", True)]
)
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
    assert_close(
        gradient,
        net.variance_gradient(X, classes, w)[net.n_weights :].reshape(net.R, -1).T,
        dtype,
        slack=5,
    )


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
