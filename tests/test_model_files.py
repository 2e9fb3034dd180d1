import io
import json
import os
import pickle
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from fastqnn import ModelFileError, QNNClassifier, QNNRegressor, load
from fastqnn._model.file import FORMAT_VERSION, load_model

from . import models
from .helpers import class_data, mangled, run_python, smooth_data

pytestmark = pytest.mark.filterwarnings("ignore:Filled")
SAMPLE = models.SAMPLES / "version_1"
each_sample = pytest.mark.parametrize(
    "sample", sorted(models.SAMPLES.glob("*/*.fqnn")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(target, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return target


@pytest.mark.parametrize("kind", models.KINDS)
def test_every_model_survives_save_pickle_and_joblib(tmp_path, kind):
    model = models.make(kind)
    expected = models.results_of(model, kind)
    model.save(tmp_path / "model")
    joblib.dump(model, tmp_path / "dumped")
    loaded = load(tmp_path / "model")
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded) == repr(model)
    for copy in (loaded, pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "dumped", "r")):
        assert models.results_of(copy, kind) == expected


@each_sample
def test_files_of_every_format_version_still_open(tmp_path, sample):
    folder, kind = sample.parent, sample.stem
    labels, numbers = json.loads((folder / "results.json").read_text())[kind]
    found = models.results_of(load(folder / f"{kind}.fqnn"), kind)
    assert found[0] == labels
    np.testing.assert_allclose(
        found[1], numbers, rtol=1e-6, atol=1e-3 if kind.startswith("speakers") else 1e-5
    )
    load(sample).save(tmp_path / "again")
    assert models.results_of(load(tmp_path / "again"), kind) == found


def test_every_version_has_samples():
    for version in range(1, FORMAT_VERSION + 1):
        assert len(list(models.SAMPLES.glob(f"version_{version}/*.fqnn"))) >= 7


@pytest.mark.parametrize("kind", ["regressor", "classifier", "process_regressor"])
def test_a_version_1_model_opens_whole(kind):
    with zipfile.ZipFile(SAMPLE / f"{kind}.fqnn") as archive:
        fitted = json.loads(archive.read("fastqnn.json"))["model"]["fitted"]
        arrays = {
            name: np.load(archive.open(entry["array"]))
            for name, entry in fitted["network_"]["network"].items()
            if isinstance(entry, dict)
        }
    model = load(SAMPLE / f"{kind}.fqnn")
    assert [name for name in fitted if name[0] != "_" and not hasattr(model, name)] == []
    assert (model.n_iter_, model.alpha_) == (fitted["n_iter_"], fitted["alpha_"])
    assert len(arrays) == 9
    for name, array in arrays.items():
        np.testing.assert_array_equal(getattr(model.network_, name), array, strict=True)


@pytest.mark.parametrize("old", [b'"Numbers"', b'"is_flat"'])
def test_a_part_or_field_from_a_later_release_is_not_ignored(tmp_path, old):
    name, source = "fastqnn.json", models.SAMPLES / "version_2/regressor.fqnn"
    path = rewritten(
        source, tmp_path / "model", lambda e: e.update({name: e[name].replace(old, b'"new"')})
    )
    with pytest.raises(ModelFileError, match=r"\['new'\], from a newer fastqnn"):
        load(path)


def test_a_new_process_gets_the_same_bits_without_heavy_imports(tmp_path):
    X, y = class_data()
    frame = pd.DataFrame(X, columns=["a", "北京", "c", "d"])
    model = QNNClassifier(4, callback=print, random_state=np.random.default_rng(0)).fit(
        frame, models.LABELS[y]
    )
    model.save(tmp_path / "model")
    code = """
import sys, fastqnn
model = fastqnn.load(sys.argv[1])
arrays = model.network_([1, 2, 3, 4]), model.classes_, model.feature_names_in_
print(ascii([array.tolist() for array in arrays]))
assert not {"numba", "matplotlib", "soundfile"} & set(sys.modules)
"""
    expected = [model.network_([1, 2, 3, 4]).tolist(), sorted(models.LABELS.tolist()), list(frame)]
    assert run_python(code, tmp_path / "model").strip() == ascii(expected)


def test_a_loaded_model_can_go_on_training(tmp_path):
    model = QNNRegressor(4, alpha=0.1, max_iter=3, warm_start=True).fit(*smooth_data())
    model.save(tmp_path / "model")
    resumed = load(tmp_path / "model").fit(*smooth_data())
    np.testing.assert_array_equal(
        resumed.history_["error"], model.fit(*smooth_data()).history_["error"]
    )


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    (path := tmp_path / "model").write_bytes(b"earlier")
    with pytest.raises(NotFittedError):
        QNNRegressor().save(path)

    def full_disk(*_):
        raise OSError("no space left")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="no space"):
        load(SAMPLE / "regressor.fqnn").save(path)
    assert path.read_bytes() == b"earlier"
    assert os.listdir(tmp_path) == ["model"]


def test_bad_files_say_which_kind_they_are(tmp_path):
    whole, path = (SAMPLE / "classifier.fqnn").read_bytes(), tmp_path / "model"
    np.savez(arrays := io.BytesIO(), a=[1])
    for data, message in [
        (b"", "empty"),
        (whole[:20], "truncated"),
        (whole[:-30], "truncated"),
        (pickle.dumps(QNNRegressor()), "not a fastqnn model"),
        (arrays.getvalue(), "not a fastqnn model"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ModelFileError, match=message):
            load(path)


def npy_header(descr, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return header.getvalue()


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("fastqnn.json", lambda text: text.replace(b'_version": 1', b'_version": 99'), "newer"),
        ("fastqnn.json", lambda text: text.replace(b"QNNClassifier", b"os.system"), "damaged"),
        ("fastqnn.json", lambda _: b"[" * 100_000, "damaged"),
        ("0.npy", lambda _: npy_header("<f8", (10**6, 10**6)), "declares"),
        ("0.npy", lambda _: npy_header("|O", (1,)) + pickle.dumps(1), "unsupported"),
    ],
)
def test_hostile_files_are_refused(tmp_path, name, edit, message):
    path = rewritten(
        SAMPLE / "classifier.fqnn", tmp_path / "model", lambda e: e.update({name: edit(e[name])})
    )
    with pytest.raises(ModelFileError, match=message):
        load(path)


@each_sample
def test_fuzzed_files_load_or_are_refused(tmp_path, sample):
    rng, source, path, refused = np.random.default_rng(0), sample, tmp_path / "model", 0
    junk = [None, -1, 10**30, "x", [], {}, 0.5, True, {"array": "1.npy"}, {"tuple": []}]

    def spoil_a_value(entries):
        node = document = json.loads(entries["fastqnn.json"])
        while True:
            keys = list(node) if isinstance(node, dict) else range(len(node))
            key = keys[rng.integers(len(keys))]
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.1:
                break
            node = node[key]
        node[key] = junk[rng.integers(len(junk))]
        entries["fastqnn.json"] = json.dumps(document)

    for attempt in range(300):
        if attempt % 3:
            rewritten(source, path, spoil_a_value)
        else:
            path.write_bytes(mangled(source.read_bytes(), rng))
        for read in (load, load_model):
            try:
                read(path)
            except ModelFileError:
                refused += 1
    assert refused > 200


@given(st.sampled_from(["default", "stream", "process_classifier"]), st.integers(0, 2**32))
@settings(max_examples=200)
def test_a_damaged_file_is_refused_or_whole(tmp_path, kind, seed):
    sample, path = models.SAMPLES / f"version_2/{kind}.fqnn", tmp_path / "model"
    path.write_bytes(mangled(sample.read_bytes(), np.random.default_rng(seed)))
    try:
        model = load(path)
    except ModelFileError:
        return
    assert models.results_of(model, kind) == models.results_of(load(sample), kind)


def test_column_names_must_be_text(tmp_path):
    X, y = smooth_data()
    QNNRegressor(2, max_iter=1).fit(pd.DataFrame(X).add_prefix("x"), y).save(tmp_path / "model")
    name = "fastqnn.json"
    path = rewritten(
        tmp_path / "model",
        tmp_path / "spoilt",
        lambda e: e.update({name: e[name].replace(b'"x0"', b"0")}),
    )
    with pytest.raises(ModelFileError, match="names"):
        load(path)
