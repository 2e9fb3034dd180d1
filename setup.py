"""Builds the network kernels once for each precision and instruction set."""

import os
import runpy
import sys
import sysconfig
from pathlib import Path
from string import Template

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("kernels/fastqnn_kernels")
CHECKED = os.environ.get("FASTQNN_CHECKED_BUILD") == "1"
BUILD = Path("build/checked" if CHECKED else "build")
LIMITS = runpy.run_path(str(PACKAGE / "model" / "limits.py"))["LIMITS"]

# Name: (C type, unsigned integer of its size, bytes, sources that only this precision needs).
PRECISIONS = {
    "float32": (
        "float",
        "unsigned int",
        4,
        ("signals/speech", "signals/cepstra", "signals/degrade", "signals/sliding"),
    ),
    "float64": (
        "double",
        "unsigned long long",
        8,
        ("search/line", "search/polish", "search/axes", "signals/pooling", "signals/expansion"),
    ),
}
# Name: (vector bytes, vectors in a register block, GCC and Clang flags, MSVC flags).
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mprefer-vector-width=512"]
LEVELS = {
    "portable": (16, 2, [], []),
    "avx2": (32, 2, AVX2, ["/arch:AVX2"]),
    "avx512": (64, 4, AVX512, ["/arch:AVX512"]),
}
# None of these lets the compiler reorder arithmetic or assume that numbers are finite.
UNIX_FLAGS = [
    "-O3",
    "-g0",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-fno-wrapv",
    "-ffp-contract=fast",
    "-Wno-unused-function",
]
SANITIZER = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g1", "-O1"] if CHECKED else []


def targets_x86() -> bool:
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    return "arm64" not in target and ("x86_64" in target or "amd64" in target)


def extension(name: str, source: Path) -> Extension:
    return Extension(
        f"fastqnn_kernels.{name}",
        [source.as_posix()],
        include_dirs=[np.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            ("_USE_MATH_DEFINES", "1"),
        ],
    )


def network_variant(level: str, precision: str) -> Extension:
    real, real_bits, item_size, extras = PRECISIONS[precision]
    vector_bytes, block_vectors, _, _ = LEVELS[level]
    lanes, quad = vector_bytes // item_size, 16 // item_size
    even = [
        source + start + lane
        for start in range(0, lanes, quad)
        for source in (0, lanes)
        for lane in range(0, quad, 2)
    ]
    text = Template((PACKAGE / "variant.pyx.in").read_text()).substitute(
        real=real,
        real_bits=real_bits,
        vector_bytes=vector_bytes,
        lanes=lanes,
        even_lanes=", ".join(map(str, even)),
        odd_lanes=", ".join(str(lane + 1) for lane in even),
        block_vectors=block_vectors,
        **LIMITS[precision]._asdict(),
        one_precision="\n".join(f'include "{name}.pxi"' for name in extras),
    )
    name = f"network_{precision}_{level}"
    source = BUILD / "variants" / f"{name}.pyx"
    source.parent.mkdir(parents=True, exist_ok=True)
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return extension(name, source)


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        for built in self.extensions:
            _, _, unix, msvc = LEVELS.get(built.name.rpartition("_")[2], LEVELS["portable"])
            if self.compiler.compiler_type == "msvc":
                built.extra_compile_args = ["/O2", *msvc]
            else:
                built.extra_compile_args = [*UNIX_FLAGS, *unix, *SANITIZER]
                built.extra_link_args = SANITIZER
        super().build_extensions()


levels = list(LEVELS) if targets_x86() else ["portable"]
setup(
    ext_modules=cythonize(
        [network_variant(level, precision) for level in levels for precision in PRECISIONS],
        include_path=[str(PACKAGE)],
        nthreads=os.cpu_count() if sys.platform == "linux" else 0,
        build_dir=str(BUILD / "c"),
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "cpow": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildKernels},
    options={"build": {"build_base": str(BUILD)}},
)
