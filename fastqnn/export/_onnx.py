"""Export to ONNX."""

import json
import os
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastqnn_kernels.model.architecture import Layer
from fastqnn_kernels.model.encoder import Encoder
from fastqnn_kernels.model.spread import BEND, FARTHEST, Spread

from .. import __version__
from .._io.atomic import replacing
from .._model.model import NO_ERROR_BARS
from .._model.network import Network
from ._graph import Graph
from ._onnx_curves import curve_inputs
from ._parts import Parts, parts_of

_OPSET, _IR_VERSION = 17, 8


def _scaled_inputs(
    graph: Graph, parts: Parts, given: np.dtype
) -> tuple[str, str, tuple[str, np.dtype]]:
    """With 0 in each gap; the gaps, or an empty name; the unscaled inputs and their type."""
    network, x = parts.network, "X"
    offset, scale = network.input_offset, network.input_scale
    # float32 will do where its rounding of the offset is lost in the spread of the data.
    harmless = (np.abs(offset) < 10 * scale).all() and 1e-20 < scale.min() <= scale.max() < 1e20
    narrow = (
        given == network.dtype == np.float32 and harmless and parts.basis is parts.sources is None
    )
    dtype = np.dtype(np.float32 if narrow else np.float64)
    x = graph.cast(x, given, dtype)
    if parts.basis is not None:
        x = curve_inputs(graph, parts, x, given)
    if parts.sources is not None:
        sources, periods = map(np.array, zip(*parts.sources, strict=True))
        x = graph.add("Gather", x, sources, axis=1)
        turns = graph.add("Floor", graph.add("Div", x, np.where(periods > 0, periods, 1)))
        x = graph.add("Sub", x, graph.add("Mul", turns, periods))
    gaps, unscaled = "", (x, dtype)
    if parts.takes_any_gap or parts.has_gaps.any():
        # ONNX Runtime's IsNaN takes float32 in every version, and a cast keeps NaN.
        gaps = graph.add("IsNaN", graph.cast(x, dtype, np.float32))
        x = graph.add("Where", gaps, offset.astype(dtype), x)
    if offset.any():
        x = graph.add("Sub", x, offset.astype(dtype))
    if (scale != 1).any():
        x = graph.add("Mul", x, (1 / scale).astype(dtype))
    if not narrow:
        x = graph.add("Clip", x, np.float64(-parts.limits.input), np.float64(parts.limits.input))
    return graph.cast(x, dtype, network.dtype), gaps, unscaled


def _sums_of_ramps(graph: Graph, encoder: Encoder, x: str, real: np.dtype) -> str:
    ramps = np.zeros((len(encoder), max(1, encoder.n_ramps.max()), 3), real)
    ramps[np.arange(ramps.shape[1]) < encoder.n_ramps[:, None]] = encoder.ramps
    low, high, slopes = np.moveaxis(ramps, 2, 0)
    u = graph.add("Gather", x, encoder.columns[:, None], axis=1)
    risen = graph.add(
        "Sub", graph.add("Min", graph.add("Max", u, low), high), np.clip(real.type(0), low, high)
    )
    return graph.add("ReduceSum", graph.add("Mul", risen, slopes), np.array([2]), keepdims=0)


def _features(graph: Graph, parts: Parts, x: str, gaps: str) -> str:
    encoder, real = parts.network.encoder, parts.network.dtype
    if encoder is None:
        return x
    # Most features have one ramp at most, and should not be padded to the longest.
    groups = [g for g in map(np.flatnonzero, (encoder.n_ramps < 2, encoder.n_ramps > 1)) if len(g)]
    sums = graph.add(
        "Concat", *(_sums_of_ramps(graph, encoder.take(g), x, real) for g in groups), axis=1
    )
    sums = graph.add("Gather", sums, np.concatenate(groups).argsort(), axis=1)
    features = graph.add("Add", sums, encoder.bases.astype(real))
    if len(encoder.entries):
        # Each feature's entries stand between two zeros, which any other value is clipped to.
        ends = encoder.n_entries.cumsum()
        table = np.insert(encoder.entries, np.r_[0, ends], 0).astype(real)
        codes = graph.add("Floor", graph.add("Gather", x, encoder.columns, axis=1))
        codes = graph.add(
            "Min", graph.add("Max", codes, real.type(-1)), encoder.n_entries.astype(real)
        )
        starts = ends - encoder.n_entries + np.arange(1, len(encoder) + 1)
        places = graph.add("Add", graph.cast(codes, real, np.int64), starts)
        features = graph.add("Add", features, graph.add("Gather", table, places))
    if not parts.has_gaps.any():
        return features
    gaps = graph.add("Gather", graph.add("And", gaps, parts.has_gaps), encoder.columns, axis=1)
    return graph.add("Where", gaps, encoder.fills.astype(real), features)


def _term(graph: Graph, network: Network, layers: tuple[Layer, ...], first: int, x: str) -> str:
    """Each layer's result is the sum of its levels; the next layer's weights make it their mean."""
    real, activation = network.dtype, "Tanh" if network.activation == "tanh" else "Sigmoid"
    share, end = 1.0, first + layers[0].weights.shape[1]
    if end - first < network.n_features:
        x = graph.add("Slice", x, np.array([first]), np.array([end]), np.array([1]))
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


def _outputs(graph: Graph, parts: Parts, x: str, given: np.dtype) -> str:
    network, dtype = parts.network, parts.network.dtype
    y = reduce(
        partial(graph.add, "Add"),
        (
            _term(graph, network, *term, x)
            for term in zip(parts.terms, parts.first_inputs, strict=True)
        ),
    )
    is_exponential = network.output_activation == "exp"
    if is_exponential or network.output_offset.any() or (network.output_scale != 1).any():
        y, dtype = graph.cast(y, dtype, np.float64), np.dtype(np.float64)
        y = graph.add("Mul", y, network.output_scale)
        if is_exponential:
            limit = parts.limits.exponent * np.log(2)
            y = graph.add("Clip", y, -limit, limit)
        y = graph.add("Add", y, network.output_offset)
    return graph.cast(graph.add("Exp", y) if is_exponential else y, dtype, given)


def _class_outputs(graph: Graph, parts: Parts, labels: Any, dtype: np.dtype) -> list[Any]:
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


def _distance_outside(graph: Graph, spread: Spread, v: str, gaps: str) -> str:
    ends = np.array([0]), np.array([len(spread.is_bounded)]), np.array([1])
    counts = graph.add("And", graph.add("Not", graph.add("Slice", gaps, *ends)), spread.is_bounded)
    p = graph.add("Clip", graph.add("Slice", v, *ends), -FARTHEST, FARTHEST + 1)
    p = graph.add("Where", counts, graph.add("Sub", p, 0.5), 0.0)
    e = graph.add("Sub", graph.add("ReduceMax", graph.add("Abs", p), axes=[1]), 0.5)
    if len(spread.centres):
        offsets = graph.add("Sub", graph.add("Unsqueeze", p, np.array([1])), spread.centres)
        squares = graph.add("ReduceSumSquare", offsets, axes=[2], keepdims=0)
        nearest = graph.add("Sqrt", graph.add("ReduceMin", squares, axes=[1]))
        e = graph.add("Max", e, graph.add("Sub", nearest, spread.radius))
    return graph.add("Clip", e, 0.0, FARTHEST)


def _error_bars(graph: Graph, parts: Parts, x: str, level: float, given: np.dtype) -> list[Any]:
    spread, double = parts.spread, np.dtype(np.float64)
    if spread is None:
        raise ValueError(NO_ERROR_BARS)
    means = graph.cast("outputs", given, double)
    v = graph.add("Sub", graph.add("Concat", x, means, axis=1), spread.lows)
    v, encoder = graph.add("Div", v, spread.ranges), spread.encoder
    gaps = graph.add("IsNaN", graph.cast(v, double, np.float32))
    terms = graph.add("Add", _sums_of_ramps(graph, encoder, v, double), encoder.bases)
    terms = graph.add(
        "Where", graph.add("Gather", gaps, encoder.columns, axis=1), encoder.fills, terms
    )
    noise = graph.add("Exp", graph.add("MatMul", terms, np.eye(len(spread.units))[spread.outputs]))
    e = _distance_outside(graph, spread, v, gaps)
    far = graph.add("Div", graph.add("Mul", graph.add("Add", e, e), e), graph.add("Add", e, BEND))
    results = {"std": (std := graph.add("Mul", graph.add("Add", noise, far), spread.units))}
    for name, factors in zip(("low", "high"), spread.factors(level), strict=True):
        results[name] = graph.add("Add", means, graph.add("Mul", std, factors))
        if parts.network.output_activation == "exp":
            results[name] = graph.add("Max", results[name], 0.0)
    for name, value in results.items():
        graph.add("Identity", graph.cast(value, double, given), name=name)
    return [graph.port(name, given, len(spread.units)) for name in results]


def to_onnx(
    model: Any,
    path: str | os.PathLike,
    input_dtype: DTypeLike = "float64",
    interval: float | None = None,
) -> None:
    """Write a graph from `X` to `outputs` and, for a classifier, `probabilities` and `label`.

    `X` has the raw inputs, (rows, d) or (rows, channels, time). Outputs have the same type.
    float64 keeps a feature with a large offset intact; float32 is faster. With `interval`, a level
    such as 0.9, a regressor's graph also gives `std`, `low` and `high`.
    """
    parts, given, graph = parts_of(model), np.dtype(input_dtype), Graph()
    if given not in (np.float32, np.float64):
        raise ValueError(f"input_dtype must be float32 or float64, got {given}.")
    parts = parts.computing_in(
        np.float64 if parts.network.follows_input and given == np.float64 else None
    )
    network, helper = parts.network, graph.onnx.helper
    scaled, gaps, unscaled = _scaled_inputs(graph, parts, given)
    graph.add(
        "Identity",
        _outputs(graph, parts, _features(graph, parts, scaled, gaps), given),
        name="outputs",
    )
    outputs = [graph.port("outputs", given, network.n_outputs)]
    if interval is not None:
        outputs += _error_bars(graph, parts, graph.cast(*unscaled, np.float64), interval, given)
    if parts.link.classes is not None:
        outputs += _class_outputs(graph, parts, parts.link.classes, given)
    inputs = [graph.port("X", given, *parts.input_shape)]
    inputs += [graph.port("covariates", given, parts.n_covariates)] * (parts.n_covariates > 0)
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "fastqnn", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="fastqnn",
        producer_version=__version__,
    )
    if parts.input_names is not None:
        texts = {"input_names": parts.input_names, "categories": parts.categories}
        helper.set_model_props(proto, {name: json.dumps(v) for name, v in texts.items() if v})
    with replacing(path) as file:
        file.write(proto.SerializeToString())
