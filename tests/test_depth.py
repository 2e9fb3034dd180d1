"""Several hidden layers, through the public interface."""

import matplotlib
import numpy as np
import pytest

import fastqnn
from fastqnn import LevenbergMarquardt, Network, QNNClassifier, QNNRegressor, core, plots

from . import twin
from .helpers import PLAIN, class_data, random_network, smooth_data, wave_data

matplotlib.use("Agg")
SOLVERS = [*map(LevenbergMarquardt, ("cholesky", "dual", "cg")), "gd", "penalty", "bqga", "qga"]


@pytest.mark.parametrize("solver", SOLVERS, ids=str)
@pytest.mark.parametrize(
    "name", ["QNNRegressor", "QNNClassifier", "ProcessRegressor", "ProcessClassifier"]
)
def test_every_solver_trains_every_layer_and_its_jumps(name, solver):
    X, y = wave_data([12] * 60) if name.startswith("Process") else class_data(60)
    if solver == "penalty" and name.endswith("Regressor"):
        pytest.skip("needs classes")
    model = getattr(fastqnn, name)((4, 3, 2), solver=solver, max_iter=30, tol=0, **PLAIN).fit(X, y)
    *hidden, _ = model.network_.layers
    assert [layer.jumps.shape for layer in hidden] == [(4, 3), (3, 3), (2, 3)]
    assert model.history_["error"][-1] < model.history_["error"][0]
    assert all((layer.jumps != [-0.5, 0, 0.5]).any() for layer in hidden)


@pytest.mark.parametrize("widths", [(20, 10), [8, 8, 8], (6, 6, 6, 6)])
def test_the_automatic_penalty_serves_deep_networks(widths):
    regressor = QNNRegressor(widths, n_members=3, random_state=0).fit(*smooth_data(400))
    assert regressor.score(*smooth_data(seed=1)) > 0.95
    assert regressor.network_.widths == (tuple(widths),) * 3
    classifier = QNNClassifier(widths, random_state=0).fit(*class_data(600))
    assert classifier.score(*class_data(600, seed=1)) > 0.75


def test_a_tuple_of_one_width_is_that_number():
    one, other = (QNNRegressor(n, max_iter=5, **PLAIN).fit(*smooth_data()) for n in (5, (5,)))
    np.testing.assert_array_equal(one.network_.parameters, other.network_.parameters)


@pytest.mark.parametrize("widths", [(), (3, 0), (3, 2.5), ((3, 2),), "20,10", (10**5, 10**5)])
def test_bad_widths_are_named(widths):
    with pytest.raises(ValueError, match=r"n_hidden|fewer hidden units"):
        QNNRegressor(widths).fit(*smooth_data(20))


def test_a_deep_network_goes_on_training():
    X, y = smooth_data()
    model = QNNRegressor((5, 3), warm_start=True, max_iter=4, **PLAIN).fit(X, y)
    before = model.history_["error"][-1]
    assert QNNRegressor(init=model.network_, **PLAIN).fit(X, y).history_["error"][0] < before
    assert model.fit(X, y).history_["error"][0] < before
    with pytest.raises(ValueError, match=r"n_hidden=\(5, 3\).*n_hidden=8"):
        model.set_params(n_hidden=8).fit(X, y)


@pytest.mark.parametrize("widths", [4, (4, 3)])
def test_a_committee_is_its_members_and_also_one_wide_member(widths):
    X, y = smooth_data()
    network = (
        QNNRegressor(widths, n_members=3, dtype="float64", max_iter=9, random_state=0)
        .fit(X, y)
        .network_
    )
    np.testing.assert_allclose(np.mean([m(X) for m in network.members], 0), network(X), atol=1e-12)
    np.testing.assert_allclose(network.with_parameters(network.parameters)(X), network(X), 0, 1e-12)
    gram, gradient = core.normal_equations(network, X, y)
    step = core.cholesky_step(gram, gradient, 100.0)
    better = network.with_parameters(network.parameters[: len(step)] + step)
    assert np.linalg.norm(better(X)[:, 0] - y) < np.linalg.norm(network(X)[:, 0] - y)


def test_only_one_layer_has_the_papers_attributes():
    network = random_network(np.random.default_rng(0), 3, (4, 2), 3, 1)
    with pytest.raises(AttributeError, match="layers"):
        _ = network.hidden_weights
    first, second, output = network.layers
    for layers, message in [
        ([first, output], r"layer_1_weights must have shape \(1, 4\)"),
        ([first, second._replace(jumps=np.zeros((2, 2))), output], "jumps must have shape"),
        ([output], "hidden and an output layer"),
    ]:
        with pytest.raises(ValueError, match=message):
            Network.from_layers(layers)


def test_the_plots_show_any_layer():
    curves, classes = wave_data([20] * 30)
    model = fastqnn.ProcessClassifier((4, 3), n_members=2, random_state=0).fit(curves, classes)
    network = model.network_
    scaled = (model.expansion_.transform(curves) - network.input_offset) / network.input_scale
    weights, bias, jumps = network.layers[1]
    sums = twin.Net.of(network).passes(scaled)[0][1] @ weights[4] + bias[4]
    np.testing.assert_allclose(
        plots._sums(network, 1, [4], model.expansion_.transform(curves))[:, 0], sums, atol=1e-5
    )
    z, h = plots.staircases(model, curves, classes, [4], layer=1).axes[0].lines[0].get_data()
    np.testing.assert_allclose(h, np.tanh(2 * (z[:, None] - jumps[4])).mean(axis=1), atol=1e-6)
    assert len(plots.weight_functions(model).axes[0].lines) == 5
    assert model.weight_functions().shape == (8, 2, 20)
    with pytest.raises(ValueError, match="layer must be from 0 to 1"):
        plots.staircases(model, curves, layer=2)
