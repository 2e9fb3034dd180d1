"""The forward pass from Numba and Cython, and the examples."""

import gc
import re
import shutil
import subprocess
import sys
import tracemalloc

import numba
import numpy as np
import pytest

from fastqnn.embed import forward

from .conftest import ROOT
from .helpers import random_network

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def run(*command, folder):
    done = subprocess.run(
        list(map(str, command)), cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@numba.njit(nogil=True)
def row_by_row(handle, X, out):
    for k in range(len(X)):
        forward(handle, X[k], out[k])


@pytest.mark.parametrize(("widths", "link"), [(9, "identity"), ((9, 4, 5), "exp")])
def test_numba_gets_the_networks_own_bits(dtype, widths, link):
    rng = np.random.default_rng(0)
    network = random_network(rng, 5, widths, 3, 2, "float32", output_activation=link)
    X = rng.normal(size=(40, 5)).astype(dtype)
    handle, expected, (singly, together) = network.handle, network(X), np.empty((2, 40, 2), dtype)
    del network
    gc.collect()
    row_by_row(handle, X, singly)
    forward(handle, X, together)
    np.testing.assert_array_equal([singly, together], [expected, expected])


def test_numba_calls_are_checked():
    handle = random_network(np.random.default_rng(0), 5, 9, 3, 2).handle
    for x, out, message in [
        (np.ones((3, 4)), np.empty((3, 2)), "number of inputs"),
        (np.ones((3, 5)), np.empty((2, 2)), "row of outputs"),
        (np.ones((3, 10))[:, ::2], np.empty((3, 2)), "contiguous"),
        (np.full((3, 5), np.nan), np.empty((3, 2)), "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            forward(handle, x, out)


def test_prediction_allocates_only_its_result():
    network, X = (
        random_network(np.random.default_rng(0), 5, 200, 3, 1),
        np.ones((100_000, 5), np.float32),
    )
    network(X)
    tracemalloc.start()
    result = network(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + 100_000


@needs_compiler
def test_the_documented_cython_host(tmp_path):
    guide = (ROOT / "docs/embedding.md").read_text("utf-8")
    (tmp_path / "host.pyx").write_text(re.search(r"```cython\n(.*?)```", guide, re.DOTALL)[1])
    run(sys.executable, "-m", "Cython.Build.Cythonize", "-i", "host.pyx", folder=tmp_path)
    code = """
import numpy as np, fastqnn, host
layers = [([[1.0, 2]], [0], [[0]]), ([[2]], [0], [[0]]), ([[3]], [1])]
network = fastqnn.Network.from_layers(layers, output_activation="exp")
host.predict(network.handle, np.array([[0.1, 0.2]]), out := np.empty((1, 1)))
print(out[0, 0])
"""
    assert float(run(sys.executable, "-c", code, folder=tmp_path)) == pytest.approx(
        np.exp(3 * np.tanh(2 * np.tanh(0.5)) + 1)
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("from_matlab.py", r"like trainlm: R2 0\.9.*validation\ndefaults: R2 0\.9"),
        ("numba_host.py", r"angle after 3 s: -0\.[67]"),
        ("dask_sweep.py", r"best accuracy 0\.9"),
    ],
)
def test_the_python_examples(tmp_path, name, expected):
    assert re.match(expected, run(sys.executable, ROOT / "examples" / name, folder=tmp_path))


@needs_compiler
def test_the_c_example(tmp_path):
    run(sys.executable, ROOT / "examples/c_host_export.py", folder=tmp_path)
    run(
        "cc",
        "-std=c99",
        "-O3",
        "-I.",
        ROOT / "examples/c_host.c",
        "iris.c",
        "-o",
        "c_host",
        folder=tmp_path,
    )
    assert run("./c_host", folder=tmp_path).split() == ["setosa", "virginica"]
