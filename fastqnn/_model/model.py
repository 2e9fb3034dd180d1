"""Raw input -> front end -> network -> link -> answer."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.model.spread import BEND, FARTHEST, Spread
from fastqnn_kernels.settings import Readout

from .._support.threads import count_threads
from .memory import Memory
from .network import Network

_BEST = int(Readout.BEST)
_MANY_ROWS, _NEAR_TIE = 1000, 1e-3
NO_ERROR_BARS = (
    "This model has no error bars. Regressors have them, unless they come from a version 1 file: "
    "fit such a model again."
)
_PROBABILITIES = {"softmax": int(Readout.SOFTMAX), "shares": int(Readout.SHARES)}


def check_parts(**conditions: object) -> None:
    """For a model that may come from a file: each named part must agree with the rest."""
    if wrong := [name for name, holds in conditions.items() if not holds]:
        raise ValueError(f"these parts of the model do not fit the rest: {', '.join(wrong)}")


def are_texts(names: Any, count: int | None) -> bool:
    return names is None or (
        type(names) is list and [type(n) is str for n in names].count(True) == len(names) == count
    )


def margins(scores: NDArray) -> NDArray:
    """The gap between each row's two largest scores."""
    return kernels_for(np.float64).margins(scores)


def pool(scores: NDArray, group_of: NDArray, kept: NDArray | None = None) -> NDArray:
    """Each group's mean score over its kept rows, or over all its rows if none is kept."""
    kept = np.ones(len(scores), bool) if kept is None else kept
    return kernels_for(np.float64).group_means(scores, group_of, kept.view(np.uint8))


def _check_threshold(threshold: Any) -> float:
    if not isinstance(threshold, Real) or not float(threshold) >= 0:
        raise ValueError(f"threshold must be a number that is not negative, got {threshold!r}.")
    return float(threshold)


def fill_new_gaps(front_end: Any, network: Network, inputs: NDArray) -> NDArray:
    """A gap in a column that had none in training takes the column's typical value."""
    gaps = np.isnan(inputs)
    if network.encoder:
        gaps &= ~network.encoder.has_gaps
    if not gaps.any() or front_end.takes == "speakers":
        return inputs
    names = [front_end.input_names[a] for a in np.flatnonzero(gaps.any(axis=0))[:10]]
    warnings.warn(
        f"Filled {gaps.sum():,} missing value(s) in {names} with typical ones: "
        "training had none there.",
        stacklevel=2,
    )
    return np.where(gaps, network.input_offset, inputs)


class FrontEnd:
    """From raw input to a network's inputs. Subclasses are frozen dataclasses, saved by field."""

    #: "table", "curves" or "speakers".
    takes: ClassVar[str]
    #: The network's inputs.
    width: Any
    #: The number and the names of the columns of raw input, if it has them.
    n_columns: Any
    names: Any
    #: For tables: a name for each of the network's inputs.
    input_names: Any

    @property
    def n_categories(self) -> NDArray[np.intp]:
        """For each input; 0 for a number."""
        return np.zeros(self.width, np.intp)

    @property
    def n_narrow(self) -> int:
        """The first inputs, which hidden units take. Any others have only a linear readout."""
        return self.width

    def gradients_over_raw(self, gradients: NDArray) -> NDArray:
        """From slopes over the network's inputs, on the last axis."""
        return gradients

    def exported(self) -> dict[str, Any]:
        """Its part of an export: some fields of the exporters' `Parts`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Link:
    """What a network's outputs mean."""

    #: "values"; or for classes "softmax", or "shares" of the positive outputs.
    name: str = "values"
    classes: Any = None
    #: The one output is given as (K,).
    is_flat: bool = False
    #: The columns that the targets came from.
    targets: list[str] | None = None
    #: For speakers: `Voices` or `Voiceprints`.
    voices: Any = None


@dataclass(frozen=True, eq=False)
class Model:
    """Its methods take the network's inputs, as the front end gives them."""

    front_end: Any
    network: Network
    link: Link
    #: For values: a `Spread`, or until its first use a call that makes one.
    spread: Any = None
    #: The same for a `Memory`.
    memory: Any = None

    def __post_init__(self) -> None:
        network, link, labels = self.network, self.link, self.link.classes
        check_parts(
            front_end=isinstance(self.front_end, FrontEnd), network=type(network) is Network
        )
        if labels is None:
            check_parts(
                link=link.name == "values", shape=network.n_outputs == 1 or not link.is_flat
            )
        else:
            check_parts(
                link=link.name in _PROBABILITIES and network.output_activation == "identity",
                classes=len({*labels.tolist()}) == len(labels) == network.n_outputs > 1,
            )
        check_parts(
            spread=self.spread is None
            or callable(self.spread)
            or (len(self.spread.is_bounded), len(self.spread.units))
            == (network.n_inputs, network.n_outputs),
            memory=self.memory is None
            or callable(self.memory)
            or self.memory.inputs.shape[1] == network.n_inputs,
            inputs=self.front_end.width == network.n_inputs,
            targets=are_texts(link.targets, network.n_outputs if labels is None else 1),
            voices=link.voices.suits(network)
            if self.front_end.takes == "speakers"
            else link.voices is None,
        )

    def finished(self) -> "Model":
        """Itself, once it holds none of the rows that it was trained on."""
        if callable(spread := self.spread):
            vars(self)["spread"] = spread()
        self.recalled()
        return self

    def recalled(self) -> Memory | None:
        if callable(memory := self.memory):
            vars(self)["memory"] = memory()
        return self.memory

    def __reduce__(self) -> tuple:
        return Model, (self.front_end, self.network, self.link, self.finished().spread, self.memory)

    def error_bars(self) -> Spread:
        if self.spread is None:
            raise ValueError(NO_ERROR_BARS)
        return self.finished().spread

    @cached_property
    def _spread_predictor(self) -> Any:
        kernels = kernels_for(np.float64)
        return kernels.SpreadPredictor(self.error_bars(), BEND, FARTHEST, count_threads)

    def _run(
        self,
        inputs: NDArray,
        readout: int,
        n_jobs: int | None,
        slopes: bool = False,
        is_rough: bool = False,
    ) -> NDArray:
        predictor = self.network._predictor if is_rough else self.network._predictor_for(inputs)
        try:
            return predictor.run(inputs, None, readout, n_jobs, True, slopes)
        except ValueError:
            if (filled := fill_new_gaps(self.front_end, self.network, inputs)) is inputs:
                raise
        return predictor.run(filled.astype(inputs.dtype), None, readout, n_jobs, True, slopes)

    def gradients(self, inputs: NDArray, n_jobs: int | None) -> NDArray[np.float64]:
        """Of the values, or of the classes' probabilities."""
        readout = _PROBABILITIES.get(self.link.name, self.network._readout)
        found = self._run(inputs, readout, n_jobs, True)
        return self.front_end.gradients_over_raw(found[:, 0] if self.link.is_flat else found)

    def with_std(self, inputs: NDArray, n_jobs: int | None) -> tuple[NDArray, NDArray]:
        predictor, means = self._spread_predictor, self.outputs(inputs, n_jobs)
        stds = predictor.run(inputs, means, n_jobs)
        return (means.ravel(), stds.ravel()) if self.link.is_flat else (means, stds)

    def interval(self, means: NDArray, stds: NDArray, level: float) -> tuple[NDArray, NDArray]:
        low, high = (means + factors * stds for factors in self.error_bars().factors(level))
        if self.network.output_activation == "exp":
            return np.maximum(low, 0), np.maximum(high, 0)
        return low, high

    def outputs(self, inputs: NDArray, n_jobs: int | None) -> NDArray[np.float64]:
        return self._run(inputs, self.network._readout, n_jobs)

    def _winners(self, inputs: NDArray, n_jobs: int | None) -> NDArray[np.intp]:
        if len(inputs) < _MANY_ROWS or not self.network.follows_input:
            return self._run(inputs, _BEST, n_jobs)
        # float32 settles all but the near ties, in half the time.
        outputs = self._run(inputs, self.network._readout, n_jobs, is_rough=True)
        winners, is_close = outputs.argmax(axis=1), margins(outputs) < _NEAR_TIE
        if is_close.any():
            winners[is_close] = self._run(inputs[is_close], _BEST, n_jobs)
        return winners

    def predict(self, inputs: NDArray, n_jobs: int | None) -> NDArray:
        if self.link.classes is not None:
            return self.link.classes[self._winners(inputs, n_jobs)]
        outputs = self.outputs(inputs, n_jobs)
        return outputs.ravel() if self.link.is_flat else outputs

    def probabilities(self, inputs: NDArray, n_jobs: int | None) -> NDArray[np.float64]:
        return self._run(inputs, _PROBABILITIES[self.link.name], n_jobs)

    def decisions(self, inputs: NDArray, n_jobs: int | None) -> NDArray[np.float64]:
        outputs = self.outputs(inputs, n_jobs)
        return outputs[:, 1] - outputs[:, 0] if outputs.shape[1] == 2 else outputs

    def margins(self, inputs: NDArray, n_jobs: int | None) -> NDArray[np.float64]:
        scores = self.probabilities if self.link.name == "softmax" else self.outputs
        return margins(scores(inputs, n_jobs))

    def predict_or_reject(
        self, inputs: NDArray, threshold: float, n_jobs: int | None
    ) -> tuple[NDArray, NDArray[np.bool_]]:
        threshold = _check_threshold(threshold)
        return self.predict(inputs, n_jobs), self.margins(inputs, n_jobs) >= threshold

    def predict_groups(
        self, inputs: NDArray, groups: NDArray, threshold: float, n_jobs: int | None
    ) -> tuple[NDArray, NDArray]:
        names, group_of = np.unique(groups, return_inverse=True)
        kept = self.margins(inputs, n_jobs) >= threshold if _check_threshold(threshold) else None
        # Log-probabilities differ from the outputs by one number a row, which changes no winner.
        winners = pool(self.outputs(inputs, n_jobs), group_of, kept).argmax(axis=1)
        return names, self.link.classes[winners]
