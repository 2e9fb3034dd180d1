"""The gate, the binary QGA's table, and the searches as solvers."""

from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastqnn import BinaryQGA, BlochGA, QNNClassifier, QNNRegressor, core, presets
from fastqnn.datasets import make_trig_patterns
from fastqnn_kernels.search import binary, gate, loop

from . import twin
from .helpers import class_data, smooth_data

PI = np.pi


def sphere(phi, theta):
    return np.array([np.cos(phi) * np.sin(theta), np.sin(phi) * np.sin(theta), np.cos(theta)])


def twin_gate(phi, theta, best_phi, best_theta, step):
    (x, y, z), (x0, y0, z0) = sphere(phi, theta), sphere(best_phi, best_theta)
    return sphere(phi - step * np.sign(x0 * y - x * y0), theta - step * np.sign(z0 - z))


def new_search(solver, n_variables, dtype="float64", x0=None):
    low, high = np.full(n_variables, -10, dtype), np.full(n_variables, 10, dtype)
    return solver._search(low, high, x0, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("qubit", "best", "expected"),
    [
        ((1.0, 1.0), (2.0, 2.0), (1.1, 1.1)),
        ((2.0, 2.0), (1.0, 1.0), (1.9, 1.9)),
        ((0.05, 1.0), (6.0, 2.0), (2 * PI - 0.05, 1.1)),
        ((PI, 1.0), (3.0, 0.5), (PI - 0.1, 0.9)),
        ((1.0, 0.04), (2.0, 0.01), (1.1 + PI, 0.06)),
        ((5.0, PI - 0.04), (4.0, PI - 0.01), (4.9 - PI, PI - 0.06)),
    ],
)
def test_the_gate_on_hand_worked_qubits(qubit, best, expected):
    turned = core.bloch_rotate(*np.array([*qubit, *best])[:, None], 0.1)
    np.testing.assert_allclose(np.ravel(turned), expected)


@given(st.sampled_from([1, 7, 8, 17, 63, 65, 630]), st.integers(0, 99))
def test_the_gate_matches_its_twin(dtype, n_variables, seed):
    rng = np.random.default_rng(seed)
    phi, theta = (rng.random((2, 4, n_variables)) * [[[2 * PI]], [[PI]]]).astype(dtype)
    turned = core.bloch_rotate(phi[1:], theta[1:], phi[0], theta[0], 0.15)
    phi, theta = phi.astype(float), theta.astype(float)
    expected = twin_gate(phi[1:], theta[1:], phi[0], theta[0], 0.15)
    np.testing.assert_allclose(
        sphere(*turned), expected, atol=1e-5 if dtype == "float32" else 1e-14
    )
    assert 0 <= turned[1].min() <= turned[1].max() <= PI


def test_ties_go_either_way_independently():
    ones = np.ones(4000)
    phi, theta = core.bloch_rotate(ones, ones, ones, ones, 0.1, rng=0)
    np.testing.assert_allclose(np.abs([phi - 1, theta - 1]), 0.1)
    np.testing.assert_allclose(np.bincount(2 * (phi > 1) + (theta > 1)) / 4000, 0.25, atol=0.03)


def test_the_gate_checks_its_arrays():
    with pytest.raises(ValueError, match="shapes"):
        core.bloch_rotate(np.ones((2, 3)), np.ones((2, 3)), np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match=r"\[0, pi\]"):
        core.bloch_rotate([1.0], [4.0], [1.0], [1.0])


@pytest.mark.parametrize("n_variables", [1, 16, 70])
@pytest.mark.parametrize("reach", [15, 0.45, 1e-3, 1e-9])
def test_the_three_chains_gain_precision_as_the_turns_shrink(dtype, n_variables, reach):
    search, rng = new_search(BlochGA(5), n_variables, dtype), np.random.default_rng(0)
    centre = search.centre.angles
    centre[:] = rng.uniform(-7, 7, centre.shape)
    search.turns[:] = rng.uniform(-reach, reach, search.turns.shape)
    expected = 10 * sphere(*(centre[:, None].astype(float) + search.turns)).reshape(15, -1)
    loop.ask(search)
    np.testing.assert_allclose(
        search.scoreboard.candidates[:, :n_variables],
        expected[:, :n_variables],
        rtol=0,
        atol=2e-5 * min(reach, 2) + (2e-5 if dtype == "float32" else 1e-13),
    )


@pytest.mark.parametrize("reach", [3, 1e-3, 1e-7])
def test_no_candidate_crosses_a_bound_near_the_poles(dtype, reach):
    kind, rng = np.finfo(dtype), np.random.default_rng(0)
    odd = [(0.1, 0.3), (7, 7), (-kind.max, kind.max), (1, 1 + 3 * kind.eps), (0, kind.tiny / 8)]
    low, high = np.array(odd * 200, dtype).T
    search = BlochGA(40)._search(low, high, None, rng)
    poles = rng.integers(4, size=search.centre.angles.shape) * PI / 2
    search.centre.angles[:] = poles + rng.normal(size=poles.shape) * reach
    search.turns[:] = (poles - search.centre.angles)[:, None] * rng.uniform(0.999, 1.001, (40, 1))
    loop.ask(search)
    candidates = search.scoreboard.candidates[:, : len(low)]
    assert ((low <= candidates) & (candidates <= high)).all()


def test_mutation_swaps_sines_and_cosines():
    centre, turns = np.full((2, 5000), 0.25), np.repeat([[[0.05]], [[1.75]]], 5000, axis=2)
    gate.mutate(turns, centre, 0.05, np.array([1], np.uint64))
    changed = turns[0, 0] != 0.05
    assert changed.mean() == pytest.approx(0.05, abs=0.01)
    np.testing.assert_allclose(
        sphere(*0.25 + turns[:, 0, changed.argmax()]), sphere(PI / 2 - 0.3, PI / 2 - 2)
    )


@pytest.mark.parametrize("size", [10, 34])
def test_the_adaptive_rule_matches_its_twin(size):
    search, rng = new_search(BlochGA(size), 32), np.random.default_rng(0)
    strategy, close = search.strategy, partial(np.testing.assert_allclose, atol=1e-5)
    for generation in range(5):
        loop.ask(search)
        # Few distinct values, so that there are ties.
        search.scoreboard.values[:] = rng.integers(9, size=3 * size)
        target, turns, old = deepcopy((search.centre.angles, search.turns, strategy))
        loop.tell(search, 3 * size)
        if generation < 2:
            continue
        moves = turns / old.step
        noise = (moves - old.leans[:size, None] * old.path[:, None]) / old.spreads[:, None]
        close(moves[:, ::2], -moves[:, 1::2])
        chains = 10 * sphere(*(target[:, None] + turns)).reshape(3 * size, -1)
        close(search.scoreboard.candidates, chains, atol=1e-4)
        close(noise.std(), 1, atol=0.1)
        assert np.abs(np.corrcoef(noise[:, ::2].reshape(2, -1))[0, 1]) < 0.25
        values = search.scoreboard.values.reshape(3, size).min(axis=0)
        best, weights = np.argsort(values, stable=True)[: int(0.3 * size)], old.rank_weights
        shift, effective = weights @ moves[:, best], 1 / (weights @ weights)
        surplus = weights @ noise[:, best] ** 2 - 1
        lead = np.sign(old.previous[:size] - values[:, None]).mean()
        close(search.centre.angles, target + old.step * shift)
        close(strategy.path, 0.75 * old.path + np.sqrt(0.4375 * effective) * shift)
        close(strategy.spreads, old.spreads * (1 + effective / 148 * surplus))
        close(strategy.step, old.step * np.exp(0.4 * (lead - 0.25)))


@pytest.mark.parametrize("solver", [BlochGA(3, step="fixed", mutation=0.01), BlochGA(4)])
def test_qubits_stay_on_the_sphere_for_100_000_generations(solver):
    from numba import njit

    search, objective = new_search(solver, 4), njit("float64(float64[::1])")(lambda x: x[0] * x[1])
    done, _ = loop.evolve_points(search)(search, objective, 2**62, -np.inf, np.empty(100_000))
    assert done == 100_000
    # One reading is good to float32's precision, and nothing builds up.
    chains = search.scoreboard.candidates[:, :4].reshape(3, -1) / 10
    np.testing.assert_allclose((chains**2).sum(axis=0), 1, 2e-6)


@pytest.mark.parametrize(
    ("observed", "best", "worse", "as_good"),
    [(0, 0, 0, 0), (0, 1, 0, -0.05), (1, 0, -0.01, 0.025), (1, 1, 0.005, 0.025)],
)
def test_the_binary_table(observed, best, worse, as_good):
    start = np.arange(200, dtype=np.int16)
    direction = np.where(np.sin(2 * start * 0.005 * PI).round(9) >= 0, 1, -1)
    for is_worse, size in ((True, worse), (False, as_good)):
        angles = start.copy()
        binary.turn(angles, np.full(200, observed, np.int8), np.full(200, best, np.int8), is_worse)
        np.testing.assert_array_equal(angles, (start + direction * round(size / 0.005)) % 200)


def test_binary_observation_and_decoding():
    search = new_search(BinaryQGA(4000), 3)
    search.angles[:, :3] = [0, 100, 20]
    loop.ask(search)
    np.testing.assert_allclose(
        search.observed.mean(axis=0)[:4], [0, 1, np.sin(0.1 * PI) ** 2, 0.5], atol=0.025
    )
    bits = search.observed.reshape(4000, 15, 3)
    spelt = (1 - 2 * bits[:, 0]) * (2.0 ** np.arange(3, -11, -1) @ bits[:, 1:])
    np.testing.assert_allclose(search.scoreboard.candidates[:, :3], spelt.clip(-10, 10))


def test_the_default_rule_solves_the_papers_task_for_30_seeds():
    curves, targets = make_trig_patterns()
    models = [presets.walsh_pnn(BlochGA(), random_state=s).fit(curves, targets) for s in range(30)]
    assert all(np.abs(model.predict(curves) - targets).max() <= 0.05 + 1e-9 for model in models)
    assert np.mean([model.n_iter_ for model in models]) <= 300
    network = models[0].network_
    assert network.architecture.n_weights - 1 == 630
    assert not network.output_bias.any()
    assert np.abs(network.parameters).max() <= 10


@pytest.mark.parametrize("solver", ["bqga", "qga", BlochGA(step="fixed")])
@pytest.mark.parametrize("n_levels", [1, 3])
def test_a_search_reports_its_best_networks_error(level, solver, n_levels):
    X, y = class_data(70)
    options = {"solver": solver, "n_levels": n_levels, "max_iter": 60, "random_state": 0}
    model = QNNClassifier(3, scaling=None, **options).fit(X, y)
    errors, net = model.history_["error"], twin.Net.of(model.network_)
    assert (np.diff(errors) <= 0).all()
    assert errors[-1] < errors[0]
    assert errors[-1] == pytest.approx(net.loss(X, np.eye(3)[y], np.ones(70), "log"))
    assert model.history_["variance"][-1] == pytest.approx(net.variance(X, y, np.ones(70)))


@pytest.mark.parametrize("solver", [BlochGA, BinaryQGA])
def test_polish_and_warm_start_only_improve(solver):
    X, y = smooth_data()
    plain = QNNRegressor(6, solver=solver(), max_iter=20, warm_start=True, random_state=0).fit(X, y)
    polished = QNNRegressor(6, solver=solver(polish=True), max_iter=20, random_state=0).fit(X, y)
    before = plain.history_["error"]
    np.testing.assert_array_equal(polished.history_["error"][:20], before)
    assert polished.score(X, y) > 0.95
    assert plain.fit(X, y).history_["error"][0] <= before[-1] * (1 + 1e-6)
