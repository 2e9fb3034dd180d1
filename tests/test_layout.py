"""Imports and includes point one way, as docs/architecture.md describes."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name

import pytest

from .conftest import ROOT

KERNELS = ROOT / "kernels/fastqnn_kernels"
# Each may use itself and those before it.
INCLUDES = ["base", "model", "data", "steps", "solvers", "search", "signals"]
IMPORTS = [
    *(f"fastqnn_kernels.{name}" for name in ("memory", "settings", "network_api", "dispatch")),
    *(f"fastqnn_kernels.{name}" for name in ("model", "data", "steps", "signals")),
    "fastqnn_kernels.numba_forward",
    "fastqnn_kernels.numba_objective",
    *(f"fastqnn.{name}" for name in ("_support", "_io", "audio", "_model", "export", "embed")),
    *(f"fastqnn.{name}" for name in ("_fit", "_estimators", "_minimize", "core", "datasets")),
    *(f"fastqnn.{name}" for name in ("plots", "presets", "_reproduce", "_cli", "__main__")),
]


def imports():
    """Pairs of a module and a name that it imports, at any point in its code."""
    for root in (ROOT / "fastqnn", KERNELS):
        for path in root.rglob("*.py"):
            parts = path.relative_to(root.parent).with_suffix("").parts
            module, text = ".".join(parts), path.read_text("utf-8")
            for name in re.findall(r"require\(f?\"(\w+)", text):
                yield module, name
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Import):
                    yield from ((module, alias.name) for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    source = "." * node.level + (node.module or "")
                    source = resolve_name(source, ".".join(parts[:-1]))
                    yield from ((module, f"{source}.{alias.name}") for alias in node.names)


def rank(name):
    return IMPORTS.index(".".join(name.split(".")[:2]))


def is_ours(name):
    return name.startswith("fastqnn")


def test_imports_point_only_to_earlier_layers():
    ours = [
        (module, name)
        for module, name in imports()
        if is_ours(name) and name not in ("fastqnn", "fastqnn.__version__")
        if module != "fastqnn.__init__"
    ]
    assert len(ours) > 200
    assert [(module, name) for module, name in ours if rank(name) > rank(module)] == []


def test_models_and_exports_need_no_scikit_learn():
    users = {module for module, name in imports() if name.startswith("sklearn")}
    assert min(map(rank, users)) == rank("fastqnn._fit")


def test_libraries_are_declared_and_used_by_their_public_names():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [
        project["optional-dependencies"][e] for e in ("audio", "dask", "files", "onnx", "plot")
    ]
    declared = {re.match(r"[\w-]+", line)[0] for line in sum(extras, project["dependencies"])}
    names = {name for _, name in imports() if not is_ours(name)}
    libraries = {name.split(".")[0] for name in names} - sys.stdlib_module_names
    providers = packages_distributions()
    assert {name for name in libraries if not declared & set(providers[name])} == set()
    assert {name for name in names if "._" in name} == set()


def included_files():
    names = re.findall(r'include "(.+)"', (KERNELS / "variant.pyx.in").read_text())
    extras = re.findall(r'"((?:search|signals)/\w+)"', (ROOT / "setup.py").read_text())
    names += sorted((f"{name}.pxi" for name in extras), key=lambda name: "signals" in name)
    return [KERNELS / name for name in names]


def test_folders_are_included_in_order_and_whole():
    folders = [path.parent.name for path in included_files()]
    assert folders == sorted(folders, key=INCLUDES.index)
    assert set(included_files()) == set(KERNELS.rglob("*.pxi"))


def code_of(path):
    return re.sub(r'(?s)""".*?"""|#[^\n]*|"[^"\n]*"', "", path.read_text("utf-8"))


def definitions(code):
    """Functions, classes, structs, types and enumerators."""
    names = re.findall(r"(?m)^(?:cdef|ctypedef) (?:class|struct|enum|fused|union) (\w+)", code)
    names += re.findall(r"(?m)^c?def (?!class)[^\n(=]*?(\w+)\(", code)
    for body in re.findall(r"(?m)^cdef enum.*:\n((?: .*\n|\n)+)", code):
        names += re.findall(r"\b[A-Z_]{2,}\b", re.sub(r"=.*", "", body))
    return set(names)


@pytest.mark.parametrize("path", included_files(), ids=lambda path: path.stem)
def test_a_kernel_uses_nothing_that_is_included_after_it(path):
    files, code = included_files(), code_of(path)
    later = [definitions(code_of(other)) for other in files[files.index(path) + 1 :]]
    used = set(re.findall(r"(?<![.\w])(?:[A-Z]\w+|\w+(?=\())", re.sub(r"def [^\n(]*\(", "(", code)))
    assert definitions(code)
    assert used & set().union(*later) == set()


@pytest.mark.parametrize("folder", ["steps", "solvers"])
def test_steps_and_solvers_reach_the_rows_through_the_evaluator(folder):
    users = [path.name for path in (KERNELS / folder).glob("*.pxi") if "TileEval" in code_of(path)]
    # A population is scored through an address, which cannot take an error.
    assert set(users) <= {"population.pxi"}
