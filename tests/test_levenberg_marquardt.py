import numpy as np
import pandas as pd
import pytest

from fastqnn import LevenbergMarquardt, QNNClassifier, QNNRegressor, presets

from . import twin
from .helpers import PLAIN, class_data, random_network, smooth_data


@pytest.mark.parametrize("linear_solver", ["cholesky", "dual"])
@pytest.mark.parametrize(
    ("task", "rules"),
    [
        ("squared", {}),
        ("squared", {"retries": 0}),
        ("squared", {"alpha": 0.3, "factor": None}),
        ("log", {"alpha": 0.3}),
        ("log", {"alpha": 0.3, "direction": "agreed"}),
        ("regression", {}),
        ("regression", {"alpha": 0.3, "factor": None}),
    ],
)
@pytest.mark.parametrize("widths", [5, (4, 3)])
def test_ten_iterations_agree_with_the_twin(level, widths, linear_solver, task, rules):
    rng = np.random.default_rng(1)
    X, y = class_data(90)
    if task == "regression":
        y = np.c_[smooth_data(90)[1], np.cos(X[:, 3])]
    w = rng.uniform(0.5, 2, len(X))
    network = random_network(rng, 4, widths, 3, 2 if task == "regression" else 3, slope=2.5)
    solver = LevenbergMarquardt(
        linear_solver,
        damping=1e-3,
        damping_factor=rules.get("factor", 10),
        jump_direction=rules.get("direction", "steepest"),
        jump_rate=0.1,
        jump_retries=rules.get("retries", 5),
    )
    loss = {} if task == "regression" else {"loss": task}
    model = (QNNClassifier if loss else QNNRegressor)(
        init=network, slope=2.5, solver=solver, alpha=rules.get("alpha", 0), max_iter=10, **loss
    ).fit(X, y, w)
    trainer = twin.Trainer(twin.Net.of(network), X, y, w, **loss, **rules)
    errors = [trainer.iterate() for _ in range(10)]
    np.testing.assert_allclose(model.history_["error"], errors, rtol=1e-6)
    np.testing.assert_allclose(model.network_.parameters, trainer.net.p, atol=1e-5)
    assert model.history_["damping"][-1] == pytest.approx(trainer.mu, rel=1e-4)
    if loss:
        assert model.history_["variance"][-1] == pytest.approx(trainer.variance(trainer.net))


@pytest.mark.parametrize("linear_solver", ["cholesky", "dual", "cg"])
@pytest.mark.parametrize("task", ["log", "squared", "regression"])
def test_the_error_never_rises(dtype, linear_solver, task):
    options = {"solver": LevenbergMarquardt(linear_solver), "dtype": dtype, "max_iter": 40, **PLAIN}
    if task == "regression":
        model = QNNRegressor(8, **options).fit(*smooth_data(120))
    else:
        model = QNNClassifier(8, loss=task, **options).fit(*class_data(120))
    errors = model.history_["error"]
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < 0.4 * errors[0]


def test_the_preset_moves_its_jumps_and_lowers_the_variance(data_folder):
    table = pd.read_csv(data_folder / "tables/pendigits.csv").to_numpy()[:7494]
    X, y = table[:, :-1], table[:, -1]
    learned = presets.speaker_qnn(max_iter=30, random_state=0).fit(X, y)
    frozen = presets.speaker_qnn(max_iter=30, random_state=0, solver__learn_jumps=False).fit(X, y)
    np.testing.assert_array_equal(frozen.network_.jumps, np.tile([-2.5, 0, 2.5], (40, 1)))
    assert np.abs(learned.network_.jumps - frozen.network_.jumps).max() > 0.05
    assert learned.history_["variance"][-1] < frozen.history_["variance"][-1]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"max_iter": 3}, "max_iter"),
        ({"tol": 1e-2}, "gradient"),
        ({"target_error": 5.0}, "target_error"),
        ({"tol": 0, "alpha": 5.0, "max_iter": 5000}, "no_descent"),
        ({"callback": lambda progress: progress.iteration == 4}, "callback"),
    ],
)
def test_every_stopping_rule_names_itself(options, reason):
    model = QNNRegressor(4, **{**PLAIN, **options}).fit(*smooth_data())
    assert model.stop_reason_ == reason
    assert {len(values) for values in model.history_.values()} == {model.n_iter_}


@pytest.mark.parametrize(
    ("measure", "target", "of"),
    [
        ("sum", 900, lambda e: (e**2).sum()),
        ("mean", 4, lambda e: (e**2).mean()),
        ("max", 6, np.max),
    ],
)
def test_the_target_error_is_in_the_targets_units(measure, target, of):
    X, y = smooth_data()
    seen = []
    QNNRegressor(
        8,
        target_error=target,
        error_measure=measure,
        random_state=0,
        callback=lambda progress: seen.append(of(np.abs(progress.network(X)[:, 0] - 20 * y))),
    ).fit(X, 20 * y)
    assert seen[-1] <= target < min(seen[:-1])


def test_xor_is_solved_for_nearly_every_seed():
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    for options in ({}, {"n_hidden": 4, "loss": "squared"}):
        models = (QNNClassifier(alpha=0, random_state=seed, **options) for seed in range(200))
        assert sum((model.fit(X, y).predict(X) == y).all() for model in models) >= 198


def test_a_problem_too_large_for_its_solver_is_refused():
    X, y = smooth_data(50, 5000)
    with pytest.raises(ValueError, match=r"would need [\d,.]+ GB.*linear_solver='cg'"):
        QNNRegressor(64, solver=LevenbergMarquardt("cholesky"), **PLAIN).fit(X, y)
    with pytest.raises(ValueError, match="Use fewer hidden units"):
        QNNRegressor(10**9).fit(X, y)
