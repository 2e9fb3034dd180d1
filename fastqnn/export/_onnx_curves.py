"""The front end for curves, as ONNX."""

import numpy as np

from fastqnn_kernels.signals.sliding import FILTERS, LIMIT, N_LEVELS, TAPS, Sliding

from ._graph import Graph
from ._parts import Parts


def _sliced(graph: Graph, x: str, start: int, end: int, axis: int, step: int = 1) -> str:
    return graph.add("Slice", x, *(np.array([value]) for value in (start, end, axis, step)))


def _slid(graph: Graph, sliding: Sliding, x: str, length: int) -> str:
    x = graph.add("Div", graph.add("Sub", x, sliding.offsets[:, None]), sliding.scales[:, None])
    x = graph.cast(graph.add("Clip", x, -LIMIT, LIMIT), np.float64, np.float32)
    steps = graph.add("Sub", _sliced(graph, x, 1, length, 2), _sliced(graph, x, 0, length - 1, 2))
    signals, features = (x, graph.add("Pad", steps, np.array([0, 0, 0, 0, 0, 1]))), []
    one, time_axis = np.float32(1), np.array([3])
    parts = sliding.groups.tolist(), sliding.weights, sliding.levels, sliding.times_of(length)
    for (order, dilation, _, *channels), weights, levels, times in zip(*parts, strict=True):
        used = np.array(channels) >= 0
        responses = graph.add(
            "Conv", graph.add("Gather", signals[order], np.array(channels)[used], axis=1),
            weights[used].transpose(2, 0, 1), dilations=[dilation],
            pads=[dilation * (TAPS // 2)] * 2,
        )  # fmt: skip
        responses = graph.add(
            "Unsqueeze", _sliced(graph, responses, times.start, times.stop, 2), np.array([1])
        )
        excess = graph.add(
            "Relu", graph.add("Sub", responses, levels.reshape(N_LEVELS, FILTERS, 1))
        )
        share, places = (
            graph.add("Min", excess, one),
            (np.arange(len(times)) + 0.5) / len(times) - 0.5,
        )
        total, above, moment = (
            graph.add("ReduceSum", values, time_axis, keepdims=0)
            for values in (share, excess, graph.add("Mul", share, places.astype(np.float32)))
        )
        count = graph.add("Add", total, one)
        pairs = (total, np.float32(len(times))), (above, count), (moment, count)
        features.append(graph.add("Concat", *(graph.add("Div", *pair) for pair in pairs), axis=2))
    return graph.cast(
        graph.add("Flatten", graph.add("Concat", *features, axis=1)), np.float32, np.float64
    )


def curve_inputs(graph: Graph, parts: Parts, x: str, given: np.dtype) -> str:
    """From float64 curves to the network's inputs."""
    front_end, (n_channels, length) = parts.curves, parts.input_shape
    x = _sliced(graph, x, -1, -length - 1, 2, -1) if front_end.is_falling else x
    inputs = [graph.add("Flatten", graph.add("MatMul", x, parts.basis))]
    if parts.n_covariates:
        inputs.append(graph.cast("covariates", given, np.float64))
    if size := front_end.cell_size:
        whole = _sliced(graph, x, 0, length // size * size, 2)
        runs = graph.add("Reshape", whole, np.array([0, n_channels * (length // size), size]))
        inputs.append(graph.add("ReduceMean", runs, axes=[2], keepdims=0))
    if front_end.sliding:
        inputs.append(_slid(graph, front_end.sliding, x, length))
    return graph.add("Concat", *inputs, axis=1)
