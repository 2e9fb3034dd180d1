"""The compiled forward pass, callable from Numba code without the GIL. This imports Numba."""

from fastqnn_kernels.numba_forward import forward, input_gradients

__all__ = ["forward", "input_gradients"]
