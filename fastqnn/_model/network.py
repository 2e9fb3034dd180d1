"""The one network that every estimator trains, predicts with, saves and exports."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.memory import readable
from fastqnn_kernels.model.architecture import Architecture, Layer, Member, as_vector, side_by_side
from fastqnn_kernels.model.encoder import Encoder
from fastqnn_kernels.model.lookup import tabulate
from fastqnn_kernels.settings import Readout

from .._support.threads import count_threads

if TYPE_CHECKING:
    from fastqnn_kernels.network_api import Predictor

ACTIVATIONS = ("tanh", "logistic")
_READOUTS = {"identity": int(Readout.OUTPUTS), "exp": int(Readout.EXPONENTIAL)}


def _frozen(name: str, values: Any, shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray:
    array: NDArray = np.array(values, dtype, order="C")
    if array.ndim == 0:
        array = np.full(shape, array)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    array.flags.writeable = False
    return array


def _of_one_layer(layer: int, name: str) -> Any:
    def get(network: "Network") -> NDArray:
        if max(map(len, network.widths)) > 1 or network.encoder:
            raise AttributeError(
                "This network is deep or has an encoder. Use `layers` and `features`."
            )
        return getattr(network.layers[layer], name)

    return property(get)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Network:
    """Members, each a stack of layers of staircase units, whose outputs are averaged.

    With f the activation, the outputs for raw inputs `x` are::

        h = (x - input_offset) / input_scale
        for weights, bias, jumps in layers[:-1]:
            h = f(slope * ((h @ weights.T + bias)[..., None] - jumps)).mean(axis=-1)
        y = (h @ layers[-1].weights.T + layers[-1].bias) * output_scale + output_offset

    or exp(y), if `output_activation` is "exp". The constructor makes the papers' network, with one
    hidden layer, and such a network has its first five arguments as attributes. `from_layers`
    makes one of any depth.

    Parameters
    ----------
    hidden_weights : array (H, d)
        If it is float32, the network computes in float32; otherwise in float64.
    hidden_bias : array (H,)
    jumps : array (H, R)
    output_weights : array (M, H)
    output_bias : array (M,)
    slope : float
    activation : "tanh" or "logistic"
    input_offset, input_scale : float or array (d,)
    output_offset, output_scale : float or array (M,)
        The four are kept and applied in float64.
    output_activation : "identity" or "exp"
    """

    n_inputs: int
    #: For each member, the units of each hidden layer.
    widths: tuple[tuple[int, ...], ...]
    n_levels: int
    n_outputs: int
    #: The members' parameter vectors, one after another, before they are rounded to `dtype`.
    values: NDArray[np.float64]
    dtype: np.dtype
    slope: float
    activation: str
    input_offset: Any
    input_scale: Any
    output_offset: Any
    output_scale: Any
    output_activation: str
    #: The features that the first layers take, if not the scaled inputs; and each member's range.
    encoder: Encoder | None = None
    spans: Any = None
    #: True if a float32 network computes in float64 unless its input is float32.
    follows_input: bool | None = None

    def __init__(
        self,
        hidden_weights: Any,
        hidden_bias: Any,
        jumps: Any,
        output_weights: Any,
        output_bias: Any,
        slope: float = 1.0,
        activation: str = "tanh",
        input_offset: Any = 0.0,
        input_scale: Any = 1.0,
        output_offset: Any = 0.0,
        output_scale: Any = 1.0,
        output_activation: str = "identity",
    ) -> None:
        layers = Layer(hidden_weights, hidden_bias, jumps), Layer(output_weights, output_bias)
        self._set(**{**locals(), **_pack(layers, ("hidden", "output"))})

    @classmethod
    def from_layers(cls, layers: Sequence[Sequence], **options: Any) -> "Network":
        """From (weights, bias, jumps) for each hidden layer, and then (weights, bias).

        `options` are the constructor's arguments from `slope` on.
        """
        names = [f"layer_{number}" for number in range(len(layers))]
        rest = dict(zip(_OPTIONS, cls.__init__.__defaults__ or (), strict=True)) | options
        return cls._of(**_pack([Layer(*layer) for layer in layers], names), **rest)

    @classmethod
    def _of(cls, **given: Any) -> "Network":
        if unknown := given.keys() - cls.__dataclass_fields__.keys():
            raise TypeError(f"A Network has no {sorted(unknown)}.")
        network = cls.__new__(cls)
        network._set(**given)
        return network

    @classmethod
    def _trusted(cls, **given: Any) -> "Network":
        """From a fit's own arrays. Checking them would take as long as a small fit's iterations."""
        network = cls.__new__(cls)
        vars(network).update(given)
        for name in ("values", "input_offset", "input_scale", "output_offset", "output_scale"):
            vars(network)[name] = given[name].view()
            vars(network)[name].flags.writeable = False
        if not network.values @ network.values < 1e70:
            network._set(**given)
        return network

    def _set(self, /, **given: Any) -> None:
        own = vars(self)
        own.update({f.name: given.get(f.name, f.default) for f in fields(self)})
        own.update(widths=tuple(map(tuple, self.widths)), slope=float(self.slope))
        own["dtype"] = np.dtype(self.dtype)
        sizes = (self.n_inputs, self.n_levels, self.n_outputs, *sum(self.widths, ()))
        if not (self.widths and all(self.widths) and all(type(n) is int and n > 0 for n in sizes)):
            raise ValueError("A network needs a hidden layer, and every size must be at least 1.")
        if self.encoder is not None:
            own["spans"] = tuple(map(tuple, self.spans))
            if not (
                (len(self.encoder.has_gaps), len(self.spans)) == (self.n_inputs, len(self.widths))
                and all(
                    type(a) is type(b) is int and 0 <= a < b <= len(self.encoder)
                    for a, b in self.spans
                )
            ):
                raise ValueError("The encoder does not fit the network's inputs and members.")
        size = sum(architecture.n_parameters for architecture in self._architectures())
        own["values"] = _frozen("parameters", np.ravel(self.values), (size,))
        if self.dtype.char not in "fd" or np.abs(self.values).max() > np.finfo(self.dtype).max:
            raise ValueError("The parameters must be float32 or float64, and finite as such.")
        for side, size in (("input", self.n_inputs), ("output", self.n_outputs)):
            for name in (f"{side}_offset", f"{side}_scale"):
                own[name] = _frozen(name, own[name], (size,))
        if not self.input_scale.min() >= np.finfo(np.float64).tiny:
            raise ValueError("input_scale must be positive.")
        for name, known in (("activation", ACTIVATIONS), ("output_activation", (*_READOUTS,))):
            if own[name] not in known:
                raise ValueError(f"{name} must be one of {known}, got {own[name]!r}.")
        if not 0 < self.slope < 1e30:
            raise ValueError(f"slope must be positive and below 1e30, got {self.slope}.")

    @cached_property
    def _readout(self) -> int:
        return _READOUTS[self.output_activation]

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _changed(self, **changes: Any) -> "Network":
        return self._of(**self._fields() | changes)

    def _with(self, member: Member) -> "Network":
        shape, first = member.architecture, member.first_input
        spans = self.encoder and [(first, first + shape.n_inputs)]
        return self._changed(widths=(shape.widths,), values=member.parameters, spans=spans)

    def _architectures(self) -> list[Architecture]:
        rest = self.n_levels, self.n_outputs, self.slope, self.activation
        return [
            Architecture(b - a, w, *rest)
            for (a, b), w in zip(self._spans(), self.widths, strict=True)
        ]

    def _spans(self) -> Sequence[tuple[int, int]]:
        return self.spans if self.encoder else [(0, self.n_inputs)] * len(self.widths)

    @property
    def n_features(self) -> int:
        """The inputs of `layers[0]`."""
        return len(self.encoder) if self.encoder else self.n_inputs

    def _members(self) -> list[Member]:
        members, end = [], 0
        for shape, (first, _) in zip(self._architectures(), self._spans(), strict=True):
            members.append(
                Member(shape, self.values[end : (end := end + shape.n_parameters)], first)
            )
        return members

    @property
    def members(self) -> tuple["Network", ...]:
        """Each member as a network of its own."""
        return tuple(map(self._with, self._members()))

    @cached_property
    def _merged(self) -> Member:
        return side_by_side(self._members(), self.n_features).rounded(self.dtype)

    @property
    def architecture(self) -> Architecture:
        """The sizes of `layers`."""
        return self._merged.architecture

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The members' units side by side, with zero weights between members; the outputs last."""
        return self._merged.layers(self.dtype)

    hidden_weights, hidden_bias, jumps = map(partial(_of_one_layer, 0), Layer._fields)
    output_weights, output_bias = map(partial(_of_one_layer, 1), Layer._fields[:2])

    @property
    def parameters(self) -> NDArray[np.float64]:
        """`layers` as one vector, in the order of `fastqnn.core`'s columns.

        Each layer is (units, inputs + 1) with the bias last, from the output layer back to the
        first. Then come the jumps, (levels, hidden units), with the first layer's units first.
        """
        return self._merged.parameters.copy()

    def features(self, X: ArrayLike) -> NDArray[np.float64]:
        """What `layers[0]` takes for raw rows (K, d): scaled inputs, or the encoder's features."""
        rows = readable(np.asarray(X))
        if rows.shape[1:] != (self.n_inputs,):
            raise ValueError(f"Expected shape (rows, {self.n_inputs}), got {rows.shape}.")
        self(rows)
        scaled = (rows - self.input_offset) / self.input_scale
        return self.encoder.features(scaled) if self.encoder else scaled

    def with_parameters(self, parameters: ArrayLike) -> "Network":
        """A copy with another `parameters` vector; one without jumps keeps the present jumps."""
        given, architecture, whole = np.asarray(parameters), self.architecture, self.parameters
        if given.shape not in ((architecture.n_weights,), (architecture.n_parameters,)):
            raise ValueError(
                f"Expected {architecture.n_weights} weights, or {architecture.n_parameters} "
                f"parameters with the jumps; got shape {given.shape}."
            )
        whole[: len(given)] = given
        return self._with(Member(architecture, whole))

    def _terms(self) -> list[Member]:
        """Members whose outputs add up to the network's. With one layer, merging costs nothing."""
        if max(map(len, self.widths)) == 1 and {*self._spans()} == {(0, self.n_features)}:
            return [self._merged]
        share = 1 / len(self.widths)
        return [member.times(share).rounded(self.dtype) for member in self._members()]

    def _widened(self) -> "Network":
        """The same rounded weights, as a float64 network."""
        terms = self._terms()
        spans = [
            (term.first_input, term.first_input + term.architecture.n_inputs) for term in terms
        ]
        return self._changed(
            values=np.concatenate([term.times(len(terms)).parameters for term in terms]),
            widths=[term.architecture.widths for term in terms], spans=self.encoder and spans,
            dtype=np.float64, follows_input=None,
        )  # fmt: skip

    def _compile(self, dtype: Any, has_tables: bool = True) -> "Predictor":
        members, encoder, lookup = self._terms(), self.encoder, None
        if encoder and has_tables:
            members, encoder, lookup = tabulate(encoder, members)
        return kernels_for(dtype).Predictor(
            members,
            encoder,
            lookup,
            np.array([self.input_offset, self.input_scale]),
            np.array([self.output_offset, self.output_scale]),
            self._readout,
            count_threads,
        )

    @cached_property
    def _predictor(self) -> "Predictor":
        return self._compile(self.dtype)

    @cached_property
    def _wide_predictor(self) -> "Predictor":
        return self._compile(np.float64)

    def _predictor_for(self, x: Any) -> "Predictor":
        # Rounding to float32 would swamp the small steps of finite differences.
        is_wide = self.follows_input and getattr(getattr(x, "dtype", None), "char", "") != "f"
        return self._wide_predictor if is_wide else self._predictor

    @property
    def handle(self) -> NDArray[np.uintp]:
        """What Numba and Cython code passes to `forward`. It keeps the compiled network alive."""
        if not self.follows_input:
            return self._predictor.handle()
        return self._wide_predictor.handle(self._predictor.handle())

    def __call__(
        self, x: ArrayLike, out: NDArray | None = None, n_jobs: int | None = None
    ) -> NDArray:
        """The outputs for one row (d,) or many (K, d); a classifier's are the linear ones.

        The result is float32 if both the network and `x` are, and float64 otherwise. `out` may be
        of either type.
        """
        return self._predictor_for(x).run(x, out, self._readout, n_jobs, False)

    def input_gradients(self, x: ArrayLike, n_jobs: int | None = None) -> NDArray[np.float64]:
        """The outputs' slopes over the raw inputs: (M, d) for one row, or (K, M, d)."""
        return self._predictor_for(x).run(x, None, self._readout, n_jobs, True, True)

    def __reduce__(self) -> tuple[Any, tuple]:
        return partial(Network._of, **self._fields()), ()

    def __repr__(self) -> str:
        sizes = ["-".join(map(str, (self.n_inputs, *w, self.n_outputs))) for w in self.widths]
        counted = [f"{sizes.count(s)} x {s}".removeprefix("1 x ") for s in dict.fromkeys(sizes)]
        return (
            f"Network({' + '.join(counted)}, {self.n_levels} {self.activation} "
            f"level{'s' * (self.n_levels > 1)}, slope {self.slope:g}, {self.dtype}"
            f"{', exp' * (self.output_activation == 'exp')})"
        )


_OPTIONS = [field.name for field in fields(Network)][6:-3]


def _pack(layers: Sequence[Layer], names: Sequence[str]) -> dict[str, Any]:
    """The first fields of a `Network` with one member."""
    shapes = [np.shape(layer.weights) for layer in layers]
    if len(layers) < 2 or any(len(s) != 2 or 0 in s for s in [*shapes, np.shape(layers[0].jumps)]):
        raise ValueError("A network needs a hidden and an output layer; weights and jumps are 2-D.")
    dtype = np.float32 if np.asarray(layers[0].weights).dtype == np.float32 else np.float64
    sizes, n_levels = [shapes[0][1], *(shape[0] for shape in shapes)], np.shape(layers[0].jumps)[1]
    checked = [
        Layer(
            _frozen(f"{name}_weights", weights, (units, inputs), dtype),
            _frozen(f"{name}_bias", bias, (units,)),
            None if name == names[-1] else _frozen("jumps", jumps, (units, n_levels)),
        )
        for name, (weights, bias, jumps), inputs, units in zip(
            names, layers, sizes, sizes[1:], strict=False
        )
    ]
    found = sizes[0], [sizes[1:-1]], n_levels, sizes[-1], as_vector(checked), dtype
    return dict(zip(Network.__dataclass_fields__, found, strict=False))
