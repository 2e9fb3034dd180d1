"""The sizes of one member, and the layout of its parameter vector.

The vector holds each layer's weights as (units, inputs + 1) with the bias last, from the output
layer back to the first. Then come the jumps, (levels, all hidden units), first layer first.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_MERGED_PARAMETERS = 100_000_000
# Balances a tanh's bend against float32's rounding: both stay near 1e-5 for outputs near 1.
_FAINT = 0.004


class Place(NamedTuple):
    inputs: int
    units: int
    #: Where the layer's weights start and end in the vector.
    start: int
    end: int


@lru_cache(maxsize=256)
def _places(sizes: tuple[int, ...]) -> tuple[Place, ...]:
    places, start = [], 0
    for units, inputs in pairwise(reversed(sizes)):
        places.append(Place(inputs, units, start, start := start + units * (inputs + 1)))
    return tuple(reversed(places))


class Architecture(NamedTuple):
    n_inputs: int
    #: The units of each hidden layer.
    widths: tuple[int, ...]
    n_levels: int
    n_outputs: int
    slope: float
    activation: str
    output_bias: bool = True

    @property
    def places(self) -> tuple[Place, ...]:
        """For each hidden layer, and then for the output layer."""
        return _places((self.n_inputs, *self.widths, self.n_outputs))

    @property
    def n_hidden(self) -> int:
        return sum(self.widths)

    @property
    def n_weights(self) -> int:
        return self.places[0].end

    @property
    def n_parameters(self) -> int:
        return self.n_weights + self.n_levels * self.n_hidden

    def weights(self, parameters: NDArray) -> list[NDArray]:
        """A view of each layer's weights and biases, first layer first."""
        return [parameters[start:end].reshape(units, -1) for _, units, start, end in self.places]

    def jumps(self, parameters: NDArray) -> NDArray:
        """A view of the jumps."""
        return parameters[self.n_weights :].reshape(self.n_levels, self.n_hidden)


class Layer(NamedTuple):
    #: (units, inputs).
    weights: NDArray
    #: (units,).
    bias: NDArray
    #: (units, levels); None for the output layer.
    jumps: Any = None


class Member(NamedTuple):
    architecture: Architecture
    parameters: NDArray[np.float64]
    #: Where its inputs start among the network's features.
    first_input: int = 0

    def layers(self, dtype: np.dtype) -> tuple[Layer, ...]:
        """As read-only arrays."""
        shape, parameters = self.architecture, self.parameters.astype(dtype)
        parameters.flags.writeable = False
        jumps = np.split(shape.jumps(parameters).T, np.cumsum(shape.widths, dtype=int))[:-1]
        blocks = zip(shape.weights(parameters), [*jumps, None], strict=True)
        return tuple(Layer(block[:, :-1], block[:, -1], of_layer) for block, of_layer in blocks)

    def times(self, factors: Any, shifts: Any = 0.0) -> "Member":
        """With its linear outputs multiplied by `factors`, and then shifted."""
        parameters = self.parameters.copy()
        output = self.architecture.weights(parameters)[-1]
        output *= np.reshape(factors, (-1, 1))
        output[:, -1] += shifts
        return self._replace(parameters=parameters)

    def deepened(self, depth: int) -> "Member":
        """Nearly the same function with `depth` hidden layers, by almost linear tanh units."""
        shape, M = self.architecture, self.architecture.n_outputs
        if len(shape.widths) >= depth:
            return self
        *hidden, (weights, bias, _) = self.layers(np.dtype(np.float64))
        added = Layer(weights * _FAINT / shape.slope, np.zeros(M), np.zeros((M, shape.n_levels)))
        parameters = as_vector([*hidden, added, Layer(np.eye(M) / _FAINT, bias)])
        deeper = shape._replace(widths=(*shape.widths, M))
        return Member(deeper, parameters, self.first_input).deepened(depth)

    def on_all(self, n_inputs: int) -> "Member":
        """With zero weights on the inputs that it does not take."""
        return side_by_side([self], n_inputs)

    def rounded(self, dtype: np.dtype) -> "Member":
        parameters = self.parameters.astype(dtype, copy=False).astype(np.float64, copy=False)
        return self._replace(parameters=parameters)


def as_vector(layers: Sequence[Layer]) -> NDArray:
    blocks = [np.column_stack([layer.weights, layer.bias]) for layer in reversed(layers)]
    return np.concatenate([*blocks, np.vstack([layer.jumps for layer in layers[:-1]]).T], axis=None)


def side_by_side(members: Sequence[Member], n_inputs: int) -> Member:
    """One member whose outputs are the mean of these, with zero weights between their units."""
    if len(members) == 1 and members[0].architecture.n_inputs == n_inputs:
        return members[0]
    widths = [member.architecture.widths for member in members]
    merged = members[0].architecture._replace(
        n_inputs=n_inputs, widths=tuple(map(sum, zip(*widths, strict=False)))
    )
    if len(set(map(len, widths))) > 1 or merged.n_parameters > MAX_MERGED_PARAMETERS:
        raise ValueError(
            "These members differ in depth, or are too large to be seen side by side. Take them "
            "one at a time, from `members`."
        )
    parameters = np.zeros(merged.n_parameters)
    *hidden, output = merged.weights(parameters)
    first_units = [0] * len(hidden)
    for architecture, own, first_input in members:
        *own_hidden, own_output = architecture.weights(own)
        columns, jumps = (
            slice(first_input, first_input + architecture.n_inputs),
            architecture.jumps(own),
        )
        for layer, (block, own_block) in enumerate(zip(hidden, own_hidden, strict=True)):
            first, count = first_units[layer], len(own_block)
            rows, at = slice(first, first + count), sum(merged.widths[:layer]) + first
            block[rows, columns], block[rows, -1] = own_block[:, :-1], own_block[:, -1]
            merged.jumps(parameters)[:, at : at + count], jumps = jumps[:, :count], jumps[:, count:]
            columns, first_units[layer] = rows, first + count
        output[:, columns] = own_output[:, :-1]
        output[:, -1] += own_output[:, -1]
    output /= len(members)
    return Member(merged, parameters)
