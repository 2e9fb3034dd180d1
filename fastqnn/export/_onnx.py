"""Export to ONNX."""

import json
import os
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastqnn_kernels.model.architecture import Layer

from .. import __version__
from .._io.atomic import replacing
from .._model.network import Network
from .._support.extras import require
from ._parts import Parts, parts_of

_OPSET, _IR_VERSION = 17, 8


class _Graph:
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


def _scaled_inputs(graph: _Graph, parts: Parts, given: np.dtype) -> str:
    network, x = parts.network, "X"
    offset, scale = network.input_offset, network.input_scale
    # float32 will do where its rounding of the offset is lost in the spread of the data.
    harmless = (np.abs(offset) < 10 * scale).all() and 1e-20 < scale.min() <= scale.max() < 1e20
    narrow = given == network.dtype == np.float32 and harmless and parts.basis is None
    dtype = np.dtype(np.float32 if narrow else np.float64)
    x = graph.cast(x, given, dtype)
    if parts.basis is not None:
        x = graph.add("Flatten", graph.add("MatMul", x, parts.basis))
    if parts.fills is not None:
        # ONNX Runtime's IsNaN takes float32 in every version, and a cast keeps NaN.
        gaps = graph.add("IsNaN", graph.cast(x, dtype, np.float32))
        x = graph.add("Where", gaps, parts.fills.astype(dtype), x)
    if offset.any():
        x = graph.add("Sub", x, offset.astype(dtype))
    if (scale != 1).any():
        x = graph.add("Mul", x, (1 / scale).astype(dtype))
    if not narrow:
        x = graph.add("Clip", x, np.float64(-parts.limits.input), np.float64(parts.limits.input))
    return graph.cast(x, dtype, network.dtype)


def _term(graph: _Graph, network: Network, layers: tuple[Layer, ...], x: str) -> str:
    """Each layer's result is the sum of its levels; the next layer's weights make it their mean."""
    real, activation = network.dtype, "Tanh" if network.activation == "tanh" else "Sigmoid"
    share = 1.0
    for weights, bias, jumps in layers[:-1]:
        steep = (network.slope * share * weights.T).astype(real)
        shifts = (network.slope * (bias - jumps.T)).astype(real)
        # Levels share one product: on batches that takes half the time of a plain unit for each.
        if network.n_levels == 1:
            sums = [graph.add("Gemm", x, steep, shifts[0])]
        else:
            product = graph.add("MatMul", x, steep)
            sums = [graph.add("Add", product, shift) for shift in shifts]
        x = reduce(partial(graph.add, "Add"), (graph.add(activation, z) for z in sums))
        share = 1 / network.n_levels
    weights, bias, _ = layers[-1]
    return graph.add("Gemm", x, (share * weights.T).astype(real), bias.astype(real))


def _outputs(graph: _Graph, parts: Parts, x: str, given: np.dtype) -> str:
    network, dtype = parts.network, parts.network.dtype
    y = reduce(partial(graph.add, "Add"), (_term(graph, network, term, x) for term in parts.terms))
    is_exponential = network.output_activation == "exp"
    if is_exponential or network.output_offset.any() or (network.output_scale != 1).any():
        y, dtype = graph.cast(y, dtype, np.float64), np.dtype(np.float64)
        y = graph.add("Mul", y, network.output_scale)
        if is_exponential:
            limit = parts.limits.exponent * np.log(2)
            y = graph.add("Clip", y, -limit, limit)
        y = graph.add("Add", y, network.output_offset)
    return graph.cast(graph.add("Exp", y) if is_exponential else y, dtype, given)


def _class_outputs(graph: _Graph, parts: Parts, labels: Any, dtype: np.dtype) -> list[Any]:
    if parts.link.name == "softmax":
        graph.add("Softmax", "outputs", name="probabilities", axis=1)
    else:
        positive = graph.add("Max", "outputs", dtype.type(parts.limits.share))
        total = graph.add("ReduceSum", positive, np.array([1], np.int64))
        graph.add("Div", positive, total, name="probabilities")
    values = np.array(labels.tolist()) if labels.dtype == object else labels
    if values.dtype.kind not in "biuf":
        values = np.array([str(label) for label in labels], object)
    graph.add("Gather", values, graph.add("ArgMax", "outputs", axis=1, keepdims=0), name="label")
    return [graph.port("probabilities", dtype, len(labels)), graph.port("label", values.dtype)]


def to_onnx(model: Any, path: str | os.PathLike, input_dtype: DTypeLike = "float64") -> None:
    """Write a graph from `X` to `outputs` and, for a classifier, `probabilities` and `label`.

    `X` has the raw inputs, (rows, d) or (rows, channels, time). Outputs have the same type.
    float64 keeps a feature with a large offset intact; float32 is faster.
    """
    parts, given, graph = parts_of(model), np.dtype(input_dtype), _Graph()
    if given not in (np.float32, np.float64):
        raise ValueError(f"input_dtype must be float32 or float64, got {given}.")
    network, helper = parts.network, graph.onnx.helper
    graph.add(
        "Identity",
        _outputs(graph, parts, _scaled_inputs(graph, parts, given), given),
        name="outputs",
    )
    outputs = [graph.port("outputs", given, network.n_outputs)]
    if parts.link.classes is not None:
        outputs += _class_outputs(graph, parts, parts.link.classes, given)
    inputs = [graph.port("X", given, *parts.input_shape)]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "fastqnn", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="fastqnn",
        producer_version=__version__,
    )
    if parts.input_names is not None:
        helper.set_model_props(proto, {"input_names": json.dumps(parts.input_names)})
    with replacing(path) as file:
        file.write(proto.SerializeToString())
