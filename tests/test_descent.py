"""The paper's two rivals, against steps made from finite differences."""

import numpy as np
import pytest

from fastqnn import GradientDescent, PenaltyDescent, QNNClassifier, QNNRegressor

from . import twin
from .helpers import class_data, random_network, smooth_data


@pytest.mark.parametrize("solver", [GradientDescent, PenaltyDescent])
@pytest.mark.parametrize("loss", ["squared", "log"])
@pytest.mark.parametrize("widths", [3, (3, 2, 2)])
def test_three_iterations_match_finite_differences(level, widths, solver, loss):
    rng = np.random.default_rng(0)
    (X, y), w = class_data(50), rng.uniform(0.5, 2, 50)
    network = random_network(rng, 4, widths, 3, 3, slope=2.0)
    net = twin.Net.of(network)
    mix, move = solver is PenaltyDescent, np.zeros(len(net.p))
    weights, jumps = np.split(np.arange(len(net.p)), [net.n_weights])

    def error(net):
        return net.loss(X, np.eye(3)[y], w, loss)

    def variance(net):
        return net.variance(X, y, w)

    for _ in range(3):
        ratio = error(net) / variance(net)
        for columns, rate, of_error, of_variance in [
            (weights, 0.2, 1, mix * ratio / 2),
            (jumps, 0.3, mix / ratio / 2, 1),
        ]:
            slope = of_error * twin.finite_differences(error, net, columns)
            slope += of_variance * twin.finite_differences(variance, net, columns)
            move[columns] = 0.1 * move[columns] - rate * slope / w.sum()
            net = net.moved(move[columns], columns)
    method = solver(0.2, momentum=0.1, jump_rate=0.3)
    model = QNNClassifier(init=network, solver=method, loss=loss, max_iter=3).fit(X, y, w)
    np.testing.assert_allclose(model.network_.parameters, net.p, atol=1e-7)


def test_gradient_descent_fits_a_regressor_and_its_jumps():
    X, y = smooth_data()
    model = QNNRegressor(solver="gd", random_state=0).fit(X, y)
    assert model.score(X, y) > 0.6
    assert np.ptp(model.network_.jumps, axis=0).astype(bool).tolist() == [True, False, True]


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        QNNRegressor(solver=GradientDescent(50.0)).fit(*smooth_data())
