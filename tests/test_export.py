import ctypes
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from fastqnn import (
    ProcessClassifier,
    ProcessRegressor,
    QNNClassifier,
    QNNRegressor,
    export,
    load,
    presets,
)
from fastqnn.datasets import make_trig_patterns

from . import models
from .helpers import (
    assert_close,
    changed,
    class_data,
    committee,
    mixed_table,
    random_network,
    shifted_bumps,
    smooth_data,
    wave_data,
)

COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def make_case(kind):
    """A model, rows for it, and its linear outputs."""
    rng, (X, y) = np.random.default_rng(0), smooth_data(131)
    if kind.startswith("network"):
        _, dtype, n_levels, slope = kind.split()
        activation = "logistic" if n_levels == "2" else "tanh"
        network = random_network(
            rng, 4, 7, int(n_levels), 3, dtype, slope=float(slope), activation=activation
        )
        return network, X, network(X)
    if kind.startswith("deep network"):
        members = [random_network(rng, 4, H, 2, 3) for H in [(5, 300, 2), 3, (9, 1)]]
        return (network := committee(*members) if "unlike" in kind else members[0]), X, network(X)
    if kind == "wide":
        network, X = random_network(rng, 600, 3, 3, 1, "float32"), rng.normal(size=(9, 600))
        return network, X, network(X)
    if kind == "offset":
        X[:, 0] += 1e9
        model = QNNRegressor(**models.SMALL).fit(X, y * 1e-8)
        X[0, 1], X[2, 0] = 1e300, X[2, 0] + 9
    elif kind == "simulator":
        model = QNNRegressor(random_state=0).fit(X, np.exp(X[:, 0] / 3) * (5 + X[:, 1]))
        X[2] = X.max(axis=0)
    elif kind == "numbered":
        model = QNNClassifier(**models.SMALL).fit(X, 10 * class_data(131)[1])
    elif kind == "gaps":
        X[::3, 1] = np.nan
        model = QNNRegressor(**models.SMALL).fit(X, y)
    elif kind.startswith("default"):
        table, y = mixed_table(600)
        model = QNNRegressor(random_state=0) if kind == "default" else QNNClassifier(random_state=0)
        inputs = model.fit(table, y if kind == "default" else y > 2).network_inputs(table)
        # An export takes a date once, and works out its periods.
        return model, inputs[:, :5].copy(), model.network_(inputs)
    elif kind.startswith("sliding"):
        X, y = shifted_bumps(60, 50, 2)
        model = (
            ProcessClassifier(random_state=0)
            if "classes" in kind
            else ProcessRegressor(random_state=0)
        )
        assert model.fit(
            X, y, times=None if "classes" in kind else -(np.arange(50) ** 2)
        )._model.front_end.sliding
    elif kind == "pnn":
        X, y = make_trig_patterns(64)
        model = presets.walsh_pnn("lm", random_state=0).fit(X, y)
    else:
        model, X = models.make(kind), np.array(models.inputs_for(kind))
    return model, X, model.network_(model._inputs(X))


KINDS = [
    *(
        "network float32 1 1",
        "network float64 2 1",
        "network float32 6 2.5",
        "network float64 3 900",
        "network float32 3 40",
    ),
    *(
        "wide",
        "offset",
        "simulator",
        "numbered",
        "gaps",
        "default",
        "default classes",
        "pnn",
        "sliding",
        "sliding classes",
        "deep network",
        "deep network of unlike members",
        "deep_counts",
        "deep_classifier",
        "regressor",
        "classifier",
        "process_regressor",
        "process_classifier",
    ),
]


def as_given(kind, X):
    return mixed_table(600)[0] if kind.startswith("default") else X


def assert_same(actual, expected, model):
    tolerance = 1e-4 if getattr(model, "network_", model).dtype == np.float32 else 1e-11
    assert (np.abs(actual - expected).max(axis=0) <= tolerance * np.ptp(expected, axis=0)).all()


def error_bars(model, kind, X):
    rows = as_given(kind, X)
    found = model.predict(rows, return_std=True)[1], *model.predict_interval(rows, 0.8)
    return np.reshape(found, (3, len(X), -1))


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("kind", KINDS)
def test_c_reproduces_the_model(tmp_path, compiler, kind):
    model, X, expected = make_case(kind)
    export.to_c(model, tmp_path / "my model.c", prefix="net")
    speed = [["-O0"], ["-O2"], ["-O3", "-march=native"]][KINDS.index(kind) % 3]
    subprocess.run(
        [compiler, *STRICT, *speed, "-shared", "-fPIC", "my model.c", "-o", "net.so"],
        cwd=tmp_path,
        check=True,
    )
    library, outputs, row = (
        ctypes.CDLL(str(tmp_path / "net.so")),
        np.empty(expected.shape),
        np.empty(expected.shape[1]),
    )
    assert library.net_predict_batch(address(X), ctypes.c_size_t(len(X)), address(outputs)) == 0
    assert_same(outputs, expected, model)
    assert library.net_predict(address(X[1]), address(row)) == 0
    np.testing.assert_allclose(row, outputs[1], rtol=1e-4)
    assert (
        library.net_predict(address(infinite := np.full_like(X[0], np.inf)), address(row)) == 1
    ), infinite
    if not kind.startswith("sliding"):
        slopes = np.empty((len(row), X[0].size))
        assert library.net_input_gradients(address(X[1]), address(slopes)) == 0
        assert_close(
            slopes, model.input_gradients(as_given(kind, X))[1].reshape(slopes.shape), "float32", 9
        )
    for k in (1, 2) if hasattr(model, "predict_interval") else ():
        found = np.empty((3, len(row)))
        assert library.net_predict_std(address(X[k]), address(row), address(found[0])) == 0
        library.net_predict_interval(address(X[k]), ctypes.c_double(0.8), *map(address, found[1:]))
        # An end may lie near zero by cancellation, so its distance from the prediction is compared.
        wanted = error_bars(model, kind, X)[:, k]
        found[1:], wanted[1:] = found[1:] - row, wanted[1:] - expected[k]
        np.testing.assert_allclose(found, wanted, rtol=2e-4, atol=1e-12)
    if hasattr(model, "classes_"):
        labels = (ctypes.c_char_p * len(row)).in_dll(library, "net_labels")
        assert [labels[library.net_best_class(address(y))].decode() for y in outputs] == list(
            map(str, model.predict(as_given(kind, X)))
        )
        library.net_probabilities(address(outputs[1]), address(row))
        np.testing.assert_allclose(row, model.predict_proba(as_given(kind, X))[1], atol=1e-5)


@pytest.mark.skipif(not (COMPILERS and shutil.which("nm")), reason="needs a C toolchain")
def test_two_c_models_link_together_with_no_state_and_no_imports(tmp_path):
    for name in ("regressor", "classifier"):
        export.to_c(models.make(name), tmp_path / f"{name}.c")
    (tmp_path / "main.c").write_text(
        '#include "regressor.h"\n#include "classifier.h"\n'
        "int main(void) { float x[4] = {0}, y[3];\n"
        "return regressor_predict_batch_float(x, 1, y) + classifier_predict_batch_float(x, 1, y); "
        "}\n"
    )
    run = {"cwd": tmp_path, "check": True, "capture_output": True, "text": True}
    subprocess.run([COMPILERS[0], *STRICT, "-O2", "main.c", "regressor.c", "classifier.c"], **run)
    subprocess.run(["./a.out"], **run)
    subprocess.run(
        [COMPILERS[0], "-O2", "-fno-pic", "-fno-stack-protector", "-c", "classifier.c"], **run
    )
    symbols = [
        line.split()[-2:]
        for line in subprocess.run(["nm", "classifier.o"], **run).stdout.splitlines()
    ]
    assert all(kind in "TtRr" or name.startswith("mem") for kind, name in symbols)


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_runtime_reproduces_the_model(tmp_path, kind):
    model, X, expected = make_case(kind)
    has_bars = hasattr(model, "predict_interval")
    export.to_onnx(model, path := tmp_path / "model.onnx", interval=0.8 if has_bars else None)
    onnx.checker.check_model(path, full_check=True)
    outputs, *others = onnxruntime.InferenceSession(path).run(None, {"X": X})
    assert_same(outputs, expected, model)
    if has_bars:
        np.testing.assert_allclose(
            others, error_bars(model, kind, X), rtol=2e-4, atol=1e-5 * np.ptp(expected)
        )
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(others[0], model.predict_proba(as_given(kind, X)), atol=1e-5)
        assert others[1].tolist() == model.predict(as_given(kind, X)).tolist()


@pytest.mark.parametrize("offset", [0.3, 1e4 + 1e-4])
def test_onnx_with_float32_input(tmp_path, offset):
    network, X, _ = make_case("network float32 3 1")
    network, X = (
        changed(network, input_offset=offset, input_scale=0.1),
        (X / 10 + offset).astype(np.float32),
    )
    export.to_onnx(network, path := tmp_path / "model.onnx", "float32")
    assert_same(onnxruntime.InferenceSession(path).run(None, {"X": X})[0], network(X), network)


@pytest.mark.parametrize(
    ("write", "name"), [(export.to_c, "model.c"), (export.to_onnx, "model.onnx")]
)
def test_what_cannot_be_exported_is_refused_by_name(tmp_path, write, name):
    for model, message in [
        (load(models.SAMPLES / "version_1/speakers.fqnn"), "SpeakerIdentifier"),
        (ProcessClassifier(**models.SMALL).fit(*wave_data([5, 9] * 6)), "unequal lengths"),
    ]:
        with pytest.raises(ValueError, match=message):
            write(model, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not COMPILERS, reason="needs a C compiler")
def test_c_looks_up_categories_by_their_text(tmp_path):
    table, y = mixed_table(200)
    model = QNNRegressor(**models.SMALL).fit(table, y)
    export.to_c(model, tmp_path / "net.c")
    build = [COMPILERS[0], *STRICT, "-shared", "-fPIC", "net.c", "-o", "net.so"]
    subprocess.run(build, cwd=tmp_path, check=True)
    category = ctypes.CDLL(str(tmp_path / "net.so")).net_category
    category.restype = ctypes.c_double
    codes = [category(1, text.encode()) for text in table.colour]
    assert codes == model.network_inputs(table)[:, 1].tolist()
    assert np.isnan([category(1, b"shop 1"), category(0, b""), category(99, b"")]).all()


@pytest.mark.skipif(not COMPILERS, reason="needs a C compiler")
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-mfpmath=387"])
def test_c_refuses_flags_that_would_spoil_it(tmp_path, flag):
    export.to_c(make_case("network float32 1 1")[0], tmp_path / "net.c")
    done = subprocess.run([COMPILERS[0], flag, "-c", "net.c"], cwd=tmp_path, capture_output=True)
    assert b"#error" in done.stderr or b"unrecognized" in done.stderr


@pytest.mark.skipif(not COMPILERS, reason="needs a C compiler")
def test_covariates_and_cells_are_exported(tmp_path):
    rng = np.random.default_rng(0)
    X, table = rng.normal(size=(200, 1, 40)), mixed_table(200)[0][["size", "colour"]]
    model = ProcessRegressor(random_state=0).fit(
        X, X[:, 0, 7] + table["size"].fillna(2), covariates=table
    )
    covariates, expected = (
        model.network_inputs(X, covariates=table)[:, 20:22],
        model.predict(X, covariates=table),
    )
    export.to_onnx(model, path := tmp_path / "model.onnx")
    found = onnxruntime.InferenceSession(path).run(None, {"X": X, "covariates": covariates})[0]
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)
    export.to_c(model, tmp_path / "net.c")
    subprocess.run(
        [COMPILERS[0], *STRICT, "-shared", "-fPIC", "net.c", "-o", "net.so"],
        cwd=tmp_path,
        check=True,
    )
    library, rows = ctypes.CDLL(str(tmp_path / "net.so")), np.c_[X[:, 0], covariates]
    library.net_predict_batch(address(rows), ctypes.c_size_t(len(X)), address(found))
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-4)
