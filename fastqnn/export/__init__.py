"""Models as dependency-free C99, and as ONNX."""

from ._c import to_c
from ._onnx import to_onnx

__all__ = ["to_c", "to_onnx"]
