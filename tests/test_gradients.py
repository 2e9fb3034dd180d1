import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from fastqnn import ProcessRegressor, QNNClassifier, QNNRegressor, embed

from . import models
from .helpers import (
    assert_close,
    class_data,
    committee,
    mixed_table,
    random_network,
    smooth_data,
    wave_data,
)


def twin_gradients(network, X):
    """Carries each input's change forward through the documented formula."""
    h = (X - network.input_offset) / network.input_scale
    changes = np.tile(np.diag(1 / network.input_scale), (len(X), 1, 1))
    if encoder := network.encoder:
        columns, slopes = encoder.columns, np.zeros((len(X), len(encoder)))
        for f, (low, high, slope) in zip(
            np.arange(len(encoder)).repeat(encoder.n_ramps), encoder.ramps, strict=True
        ):
            slopes[:, f] += slope * ((low <= h[:, columns[f]]) & (h[:, columns[f]] < high))
        h, changes = network.features(X), slopes[:, :, None] * changes[:, columns]
    *hidden, last = network.layers
    for weights, bias, jumps in hidden:
        levels = np.tanh(network.slope * ((h @ weights.T + bias)[..., None] - jumps))
        rates = network.slope * (1 - levels**2).mean(axis=-1)
        h, changes = levels.mean(axis=-1), rates[:, :, None] * (weights @ changes)
    return network.output_scale[:, None] * (last.weights @ changes)


@given(st.integers(0, 2**32))
def test_gradients_agree_with_the_twin(level, dtype, seed):
    rng = np.random.default_rng(seed)
    d, R, M, depth, n_rows = rng.integers(1, [20, 6, 5, 4, 150])
    members = [
        random_network(
            rng, d, rng.integers(1, 20, depth), R, M, dtype, input_scale=0.7, output_scale=3.0
        )
        for _ in range(rng.integers(1, 4))
    ]
    network, X = committee(*members), rng.normal(size=(n_rows, d))
    assert_close(network.input_gradients(X), twin_gradients(network, X), dtype)
    assert_close(network.input_gradients(X[0]), twin_gradients(network, X)[0], dtype)


@pytest.fixture(scope="module")
def on_a_table():
    return QNNRegressor(random_state=0).fit(*mixed_table(800))


def test_tabled_inputs_have_the_twins_gradients(on_a_table, level):
    table = mixed_table(131, seed=1)[0]
    network, X = on_a_table.network_._changed(), on_a_table.network_inputs(table)
    X[::9, 0] *= 50
    assert_close(network.input_gradients(X), twin_gradients(network, X), "float32")
    found = on_a_table.input_gradients(table)
    assert found.shape == table.shape
    assert not found[:, 1:3].any()
    assert not found[table["size"].isna(), 0].any()
    later = table.assign(when=table["when"] + pd.Timedelta(seconds=1))
    steps = on_a_table.predict(later) - on_a_table.predict(table)
    assert np.median(np.abs(found[:, 4] / steps - 1)) < 1e-3


@pytest.mark.parametrize(
    "model",
    [
        QNNRegressor(), QNNRegressor(5), QNNRegressor(loss="poisson"), QNNClassifier(),
        QNNClassifier(4, loss="squared", alpha=1.0),
    ],
    ids=repr,
)  # fmt: skip
def test_scipys_finite_differences_agree(model):
    X, y = class_data(300)
    model.set_params(random_state=0).fit(X * [1, 30, 0.1, 1] + 5, y)
    call = getattr(model, "predict_proba", model.predict)
    for x in smooth_data(5, seed=1)[0] * [1, 30, 0.1, 1] + 5:
        expected = approx_fprime(x, lambda x: call(x[None])[0])
        np.testing.assert_allclose(model.input_gradients(x[None])[0], expected, 1e-4, 1e-4)


def test_float32_rows_are_predicted_in_float32_by_every_call():
    X, y = smooth_data()
    network, single = QNNRegressor(5, random_state=0).fit(X, y).network_, X.astype(np.float32)
    narrow = network._changed(follows_input=None)
    assert np.array_equal(network(single), narrow(single))
    assert 0 < np.abs(network(X) - narrow(X)).max() < 1e-5
    for rows in (X, single):
        out, slopes = np.empty((len(X), 1), rows.dtype), np.empty((len(X), 1, 4), rows.dtype)
        embed.forward(network.handle, rows, out)
        numba.njit(lambda *a: embed.input_gradients(*a))(network.handle, rows, slopes)
        assert np.array_equal(out, network(rows))
        assert np.array_equal(slopes, network.input_gradients(rows).astype(rows.dtype))
    with pytest.raises(ValueError, match="row of outputs"):
        embed.input_gradients(network.handle, X, np.empty((3, 4)))


def test_a_class_is_the_likeliest_even_at_a_near_tie():
    X, y = class_data(n_classes=2)
    model = QNNClassifier(5, random_state=0).fit(X, y)
    line = X[:1]
    for _ in range(20):
        chance, slope = model.predict_proba(line)[0, 1], model.input_gradients(line)[0, 1]
        line = line - np.clip((chance - 0.5) * slope / (slope @ slope), -0.3, 0.3)
    rows = line + 1e-8 * np.random.default_rng(0).normal(size=(2000, 4))
    assert 0.3 < (labels := model.predict(rows)).mean() < 0.7
    assert np.array_equal(labels, model.predict_proba(rows).argmax(axis=1))


def test_a_process_network_has_a_slope_for_each_sample():
    curves, y = wave_data([16] * 24)
    model, X = ProcessRegressor(n_basis=4, **models.SMALL).fit(curves, y), np.array(curves[:1])
    expected = approx_fprime(X.ravel(), lambda x: model.predict(x.reshape(X.shape))[0])
    np.testing.assert_allclose(model.input_gradients(X), expected.reshape(X.shape), atol=1e-6)
    with pytest.raises(ValueError, match="one grid"):
        model.input_gradients(wave_data([16, 17])[0], [range(16), range(17)])
