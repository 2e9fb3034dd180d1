"""Tables as they come: text, gaps and dates, from each library."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from fastqnn import QNNRegressor, load

from .helpers import mixed_table, smooth_data


@pytest.fixture(scope="module")
def model():
    return QNNRegressor(random_state=0).fit(*mixed_table(1200))


def test_every_kind_of_column_is_learned(model):
    assert model.score(*mixed_table(500, seed=1)) > 0.97


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda table: table.astype({"colour": "category", "shop": object}),
    ],
)
def test_each_library_gives_the_same_model(model, convert):
    table, y = mixed_table(1200)
    expected = model.predict(table)
    np.testing.assert_array_equal(model.predict(convert(table)), expected)
    np.testing.assert_array_equal(clone(model).fit(convert(table), y).predict(table), expected)


def test_one_row_is_as_in_a_batch():
    table, y = mixed_table(200)
    table = table.drop(columns="when")
    model = QNNRegressor(n_members=1, random_state=0).fit(table, y)
    singly = [model.predict(table[n : n + 1])[0] for n in range(20)]
    np.testing.assert_allclose(singly, model.predict(table)[:20], atol=1e-4)


def test_an_unseen_category_is_named_and_counts_as_typical(model):
    table, y = mixed_table(500, seed=1)
    with pytest.warns(UserWarning, match="'shop'.*'new'"):
        predicted = model.predict(table.assign(shop="new"))
    assert abs(predicted.mean() - y.mean()) < 0.5


def test_a_new_gap_is_named_and_filled():
    X, y = smooth_data()
    model = QNNRegressor(random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="x2"):
        predicted = model.predict([[0.5, 0.5, np.nan, 0.5]])
    assert predicted == pytest.approx(model.predict([[0.5, 0.5, X[:, 2].mean(), 0.5]]), abs=0.01)


def test_thousands_of_categories():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(2000, size=14_000), rng.normal(size=2000)
    table = pd.DataFrame({"town": codes.astype(str), "other": rng.permutation(codes)})
    table = table.assign(town="town " + table.town).astype({"other": "category"})
    y = effects[codes] + 0.3 * rng.normal(size=len(codes))
    model = QNNRegressor(random_state=0).fit(table[:12_000], y[:12_000])
    with pytest.warns(UserWarning, match="does not know"):
        assert model.score(table[12_000:], y[12_000:]) > 0.85


def test_saving_and_pickling_keep_the_front_end(model, tmp_path):
    table, _ = mixed_table(50, seed=1)
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(table), model.predict(table))


def test_a_model_from_the_command_line_is_an_estimator(command):
    table, y = mixed_table(1200)
    table.assign(y=y).to_csv("data.csv", index=False)
    assert command("fit", "data.csv", "-o", "model", "--quiet")[0] == 0
    assert load("model").score(table, y) > 0.97
    assert cross_val_score(load("model"), table, y, cv=2).min() > 0.9


def test_the_command_line_reads_a_file_for_a_model_from_python(command, model):
    table, _ = mixed_table(40, seed=1)
    table.to_csv("data.csv", index=False)
    model.save("model")
    assert command("predict", "model", "data.csv", "-o", "out.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, model.predict(table), atol=1e-5)


def test_features_follow_the_documented_formula(model, level):
    network, X = model.network_, model.network_inputs(mixed_table(70, seed=1)[0])
    encoder, scaled = network.encoder, (X - network.input_offset) / network.input_scale
    all_ramps = np.split(encoder.ramps, encoder.n_ramps.cumsum())
    all_entries = np.split(encoder.entries, encoder.n_entries.cumsum())
    expected = np.empty((len(X), len(encoder)))
    for k, f in np.ndindex(expected.shape):
        u, entries = scaled[k, encoder.columns[f]], all_entries[f]
        risen = [s * (np.clip(u, a, b) - np.clip(0, a, b)) for a, b, s in all_ramps[f]]
        entry = entries[int(u)] if 0 <= u < len(entries) else 0
        expected[k, f] = encoder.fills[f] if np.isnan(u) else encoder.bases[f] + sum(risen) + entry
    np.testing.assert_allclose(network.features(X), expected, atol=2e-3)
