"""Chooses, at import, the build of the network kernels that suits this processor."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from .network_api import Kernels

# Best first, each with the sets of NumPy's names, new and old, that cover what setup.py lets the
# compiler use. NumPy also checks that the operating system saves the registers.
_NEEDS: dict[str, list[set[str]]] = {
    "avx512": [{"X86_V4"}, {"AVX512_SKX"}],
    "avx2": [{"X86_V3"}, {"AVX2", "FMA3"}],
    "portable": [set()],
}


def _module_name(precision: str, level: str) -> str:
    return f"{__package__}.network_{precision}_{level}"


def usable_levels() -> list[str]:
    """The instruction sets that were built and that this machine can run, best first."""
    report = np.show_config(mode="dicts")["SIMD Extensions"]
    features = {*report.get("baseline", ()), *report.get("found", ())}
    return [
        level
        for level, choices in _NEEDS.items()
        if any(map(features.issuperset, choices)) and find_spec(_module_name("float64", level))
    ]


def _choose_level() -> str:
    usable = usable_levels()
    if not usable:
        raise ImportError(
            "fastqnn's kernels are not compiled. Run `pip install .` in the checkout."
        )
    level = os.environ.get("FASTQNN_SIMD", "").strip().lower() or usable[0]
    if level not in usable:
        raise ImportError(f"FASTQNN_SIMD={level} cannot run here. Choose from {', '.join(usable)}.")
    return level


level = _choose_level()


@cache
def _load(precision: np.dtype, level: str) -> "Kernels":
    return import_module(_module_name(precision.name, level))  # type: ignore[return-value]


def kernels_for(dtype: DTypeLike) -> "Kernels":
    return _load(np.dtype(dtype), level)
