"""A small builder of ONNX graphs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._support.extras import require


class Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def type_of(self, dtype: DTypeLike) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def port(self, name: str, dtype: DTypeLike, *shape: int) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self.type_of(dtype), ["rows", *shape])

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Inputs are the names of earlier results, or arrays."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                label = f"constant{len(self.constants)}"
                self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), label))
            names.append(value if isinstance(value, str) else label)
        name = name or f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, value: str, source: DTypeLike, dtype: DTypeLike) -> str:
        return (
            value if np.dtype(source) == dtype else self.add("Cast", value, to=self.type_of(dtype))
        )
