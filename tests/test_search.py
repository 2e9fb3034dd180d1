"""Each step rule beside its twin, and the searches as solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastqnn import BinaryQGA, BlochGA, QNNClassifier, QNNRegressor, core, presets
from fastqnn.datasets import make_trig_patterns
from fastqnn_kernels.dispatch import kernels_for

from . import twin
from .helpers import class_data, smooth_data

PI = np.pi


def sphere(phi, theta):
    return np.array([np.cos(phi) * np.sin(theta), np.sin(phi) * np.sin(theta), np.cos(theta)])


def twin_gate(phi, theta, best_phi, best_theta, step):
    (x, y, z), (x0, y0, z0) = sphere(phi, theta), sphere(best_phi, best_theta)
    return sphere(phi - step * np.sign(x0 * y - x * y0), theta - step * np.sign(z0 - z))


def new_board(n_variables, dtype="float64", start=None):
    low, high = np.full(n_variables, -10, dtype), np.full(n_variables, 10, dtype)
    return kernels_for(dtype).Scoreboard(low, high, np.arange(n_variables), np.arange(0), start, 5)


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
def test_the_fixed_step_matches_its_twin(level, dtype, n_variables):
    rule = kernels_for(dtype).FixedStep(new_board(n_variables, dtype), 5, 0.1, 0)
    tolerance, rng = 3e-5 if dtype == "float32" else 1e-13, np.random.default_rng(0)
    chains, angles = rule.ask(), np.array(rule.angles, float)[:, :, :n_variables]
    np.testing.assert_allclose(chains, 10 * sphere(*angles).reshape(15, -1), 0, tolerance)
    rule.tell(values := rng.random(15))
    others = np.arange(5) != values.argmin() % 5
    expected = 10 * twin_gate(*angles[:, others], *angles[:, ~others], 0.1)
    np.testing.assert_allclose(rule.ask().reshape(3, 5, -1)[:, others], expected, 0, tolerance)


@pytest.mark.parametrize("step", [0.5, 1e-3, 1e-7])
@pytest.mark.parametrize("name", ["CovarianceRule", "LeaningRule"])
def test_no_candidate_crosses_a_bound(dtype, name, step):
    kind, rng, kernels = np.finfo(dtype), np.random.default_rng(0), kernels_for(dtype)
    odd = [(0.1, 0.3), (7, 7), (-kind.max, kind.max), (1, 1 + 3 * kind.eps), (0, kind.tiny / 8)]
    low, high = np.array(odd * 12, dtype).T.copy()
    board = kernels.Scoreboard(low, high, np.arange(60), np.arange(0), None, 0)
    rule = getattr(kernels, name)(board, 41, rng.choice([-1.0, 1.0], 60), step, 0.05)
    for _ in range(20):
        candidates = rule.ask()
        assert ((low <= candidates) & (candidates <= high)).all()
        rule.tell(rng.random(41))


def test_mutation_swaps_sines_and_cosines():
    rule = kernels_for("float64").FixedStep(new_board(5000), 2, 1e-9, 0.05)
    before, angles = rule.ask()[::2], np.array(rule.angles)[:, 0, :5000]
    rule.tell(np.arange(6.0))
    after = rule.ask()[::2]
    changed = np.abs(after - before).max(axis=0) > 1e-6
    assert changed.mean() == pytest.approx(0.05, abs=0.01)
    np.testing.assert_allclose(
        after[:, changed], 10 * sphere(*PI / 2 - angles[:, changed]), 0, 1e-7
    )
    still = kernels_for("float64").LeaningRule(new_board(5000), 2, np.full(5000, 0.6), 1e-9, 0.05)
    assert np.mean(np.isclose(still.ask(), 8)) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("size", [10, 34])
def test_the_leaning_rule_matches_its_twin(level, dtype, size):
    rule = kernels_for(dtype).LeaningRule(new_board(32, dtype), size, np.zeros(32), 0.01, 0)
    rng, n_parents, previous = np.random.default_rng(0), int(0.3 * size), None
    weights = np.log(n_parents + 0.5) - np.log(np.arange(1, n_parents + 1))
    weights /= weights.sum()
    effective, target, path, spreads, step = 1 / (weights @ weights), np.zeros(32), 0, 1, 0.01
    for _ in range(5):
        moves = (rule.ask() / 10 - target) / step
        noise = moves - np.outer(rule.leans, [1, -1]).reshape(-1, 1) * path
        np.testing.assert_allclose(moves[::2], -moves[1::2], atol=1e-3)
        assert (noise / spreads).std() == pytest.approx(1, abs=0.1)
        # Few distinct values, so that there are ties.
        rule.tell(values := rng.integers(9, size=size).astype(float))
        best = np.argsort(values, stable=True)[:n_parents]
        shift, surplus = (
            weights @ moves[best],
            np.minimum(weights @ (noise[best] / spreads) ** 2, 3) - 1,
        )
        target, path = target + step * shift, 0.75 * path + np.sqrt(0.4375 * effective) * shift
        spreads = spreads * (1 + min(0.15, effective / 52) * surplus)
        if previous is not None:
            step *= np.exp(0.4 * (np.sign(previous - values[:, None]).mean() - 0.25))
        previous = values
        for found, expected in zip(
            (rule.target, rule.path, rule.spreads, rule.step),
            (target, path, spreads, step),
            strict=True,
        ):
            np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(("n", "size"), [(3, 8), (11, 13), (21, 60)])
def test_the_covariance_rule_matches_its_twin(level, dtype, n, size):
    rule = kernels_for(dtype).CovarianceRule(new_board(n, dtype), size, np.zeros(n), 0.01, 0)
    half, rng = size // 2, np.random.default_rng(0)
    weights = np.log(half + 0.5) - np.log(np.arange(1, size + 1))
    weights /= weights[:half].sum()
    parents, worse = 1 / (weights[:half] ** 2).sum(), weights[half:]
    cs, cc = (parents + 2) / (n + parents + 3), (4 + parents / n) / (n + 4 + 2 * parents / n)
    c1 = 2.8 / ((n + 1.3) ** 2 + parents)
    cmu = min(1 - c1, 2.8 * (parents - 1.75 + 1 / parents) / ((n + 2) ** 2 + parents))
    limits = 1 + c1 / cmu, 1 + 2 * worse.sum() ** 2 / (worse @ worse) / (parents + 2)
    worse *= -min(*limits, (1 - c1 - cmu) / (n * cmu)) / worse.sum()
    damping = 1 + cs + 2 * max(0, np.sqrt((parents - 1) / (n + 1)) - 1)
    target, step, C, ps, pc, draws = np.zeros(n), 0.01, np.eye(n), 0, 0, []
    for generation in range(6):
        moves = (rule.ask() / 10 - target) / step
        rule.tell(values := moves @ np.arange(1.0, n + 1) + rng.normal(size=size))
        y = moves[values.argsort()]
        draws.append(z := np.linalg.solve(np.linalg.cholesky(C), y.T).T)
        target = target + step * weights[:half] @ y[:half]
        ps = (1 - cs) * ps + np.sqrt(cs * (2 - cs) * parents) * weights[:half] @ z[:half]
        length = np.linalg.norm(ps) / (np.sqrt(n) * (1 - 0.25 / n + 1 / (21 * n * n)))
        is_steady = length < (1.4 + 2 / (n + 1)) * np.sqrt(1 - (1 - cs) ** (2 * generation + 2))
        pc = (1 - cc) * pc + is_steady * np.sqrt(cc * (2 - cc) * parents) * weights[:half] @ y[
            :half
        ]
        active = np.where(weights < 0, weights * n / (z**2).sum(axis=1), weights)
        C = (1 - c1 - cmu * weights.sum()) * C + c1 * np.outer(pc, pc) + cmu * (y.T * active) @ y
        step *= np.exp(min(1, cs / damping * (length - 1)))
        np.testing.assert_allclose(np.asarray(rule.covariance)[:, :n], C, atol=2e-3)
        np.testing.assert_allclose([*rule.target[:n], rule.step], [*target, step], atol=1e-4)
    assert np.std(draws) == pytest.approx(1, abs=0.2)


def follow(rule, fun):
    while not rule.is_spent:
        rule.tell(np.array([fun(x) for x in rule.ask()]))


@pytest.mark.parametrize("n", [1, 7, 150])
def test_the_polish_finds_the_lowest_point_of_a_quadratic(level, n):
    rng, board = np.random.default_rng(0), new_board(n)
    matrix, lowest = np.eye(n) + rng.normal(size=(n, n)) / (2 * n**0.5), rng.uniform(-5, 5, n)
    rule = kernels_for("float64").Polish(board, np.ones(n), 400 * n, False)
    follow(rule, lambda x: np.sum((matrix @ (x - lowest)) ** 2))
    np.testing.assert_allclose(board.best_point, lowest, atol=1e-6)


def test_a_sweep_finds_each_variables_deepest_hollow(level):
    def rough(x):
        return np.sum((x - 1.3) ** 2 / 10 - 5 * np.cos(4 * (x - 1.3)))

    kernels, board = kernels_for("float64"), new_board(5)
    follow(kernels.Chains(board, 2), rough)
    follow(kernels.Axes(board, np.arange(5), 100, 3), rough)
    np.testing.assert_allclose(board.best_point, 1.3, atol=0.02)


def test_qubits_stay_on_the_sphere_for_100_000_generations():
    rule = kernels_for("float64").FixedStep(new_board(4), 3, 0.01 * PI, 0.01)
    for _ in range(100_000):
        chains = rule.ask()
        rule.tell(chains[:, 0] * chains[:, 1])
    np.testing.assert_allclose(((chains.reshape(3, -1) / 10) ** 2).sum(axis=0), 1, 1e-12)


def test_the_binary_rule_matches_its_table(level, dtype):
    # By the bit read and the best's: the turn of a worse chromosome, and of one at least as good.
    table = np.array([[[0, 0], [0, -0.05]], [[-0.01, 0.025], [0.005, 0.025]]])
    rule, rng = kernels_for(dtype).BinaryRule(new_board(200, dtype), 4), np.random.default_rng(0)
    rule.ask()
    rule.tell(np.ones(4))
    np.asarray(rule.angles)[:] = start = rng.integers(200, size=(4, 3000))
    best, _ = np.array(rule.best_bits), rule.ask()
    rule.tell(values := np.array([0.0, 1, 2, 3]))
    sizes = table[np.asarray(rule.observed), best, (values[:, None] <= 1).astype(int)] / 0.005
    direction = np.where(np.sin(2 * start * 0.005 * PI).round(9) >= 0, 1, -1)
    np.testing.assert_array_equal(rule.angles, (start + direction * sizes.round()) % 200)


def test_binary_observation_and_decoding():
    rule = kernels_for("float64").BinaryRule(new_board(3), 4000)
    np.asarray(rule.angles)[:, :3] = [0, 100, 20]
    candidates, bits = rule.ask(), np.reshape(rule.observed, (4000, 15, 3))
    np.testing.assert_allclose(
        bits.mean(axis=0).ravel()[:4], [0, 1, np.sin(0.1 * PI) ** 2, 0.5], atol=0.025
    )
    spelt = (1 - 2 * bits[:, 0]) * (2.0 ** np.arange(3, -11, -1) @ bits[:, 1:])
    np.testing.assert_allclose(candidates, spelt.clip(-10, 10))


def test_the_default_rule_solves_the_papers_task_for_30_seeds():
    curves, targets = make_trig_patterns()
    models = [presets.walsh_pnn(BlochGA(), random_state=s).fit(curves, targets) for s in range(30)]
    assert all(np.abs(model.predict(curves) - targets).max() <= 0.05 + 1e-9 for model in models)
    assert np.mean([model.n_iter_ for model in models]) <= 118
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
