"""The losses, as far as a fit must know them: how each scales and stores its targets."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ..settings import Curvature, Loss
from .samples import Scaling


class Squared:
    kernel: ClassVar[Loss] = Loss("Loss", Curvature.CONSTANT)
    link, output_activation = "values", "identity"

    def __init__(self, natural: Scaling) -> None:
        #: Its offset is the best constant, and its scale the targets' spread about that.
        self.natural = natural

    @staticmethod
    def measure(targets: NDArray, weights: NDArray) -> Scaling:
        return Scaling.measure(targets, weights, "standard")

    @staticmethod
    def check(targets: NDArray) -> None:
        """Refuse finite targets that the loss cannot take."""

    def constant(self) -> NDArray:
        """The best constant, in the targets' units."""
        return (
            np.exp(self.natural.offset) if self.output_activation == "exp" else self.natural.offset
        )

    def stored(self, targets: NDArray) -> NDArray:
        """What the tiles hold, before the outputs' scaling."""
        return targets

    def trained(self, outputs: Scaling) -> Loss:
        return self.kernel

    def held_out(self, outputs: Scaling) -> Loss:
        """What compares fits on held-out rows."""
        return self.trained(outputs)

    def units(self, outputs: Scaling, measure: str) -> NDArray:
        """The size of one scaled unit of error."""
        return outputs.scale


class OneHotSquared(Squared):
    kernel, link = Loss("Loss", Curvature.CONSTANT, has_classes=True), "shares"


class Log(Squared):
    kernel, link = Loss("LogLoss", Curvature.SOFTMAX, has_classes=True), "softmax"


class Huber(Squared):
    kernel = Loss("HuberLoss", Curvature.DIAGONAL)

    @staticmethod
    def measure(targets: NDArray, weights: NDArray) -> Scaling:
        """From the targets with their outer tenths pulled in, unless that leaves them constant."""
        low, high = np.quantile(targets, [0.1, 0.9], 0, method="inverted_cdf", weights=weights)
        inner = np.where(low < high, np.clip(targets, low, high), targets)
        offset, scale, varies = Squared.measure(inner, weights)
        # Pulling them in leaves 0.82 of a normal deviation.
        return Scaling(offset, scale / 0.82, varies)

    def stored(self, targets: NDArray) -> NDArray:
        """A target further out pulls no harder, but would leave no digits for the others."""
        centre, reach = self.natural.offset, 1e6 * self.natural.scale
        return np.clip(targets, centre - reach, centre + reach)

    def trained(self, outputs: Scaling) -> Loss:
        """Before anything is learned, the noise is the targets' whole spread."""
        return self.kernel._replace(scales=2 * self.natural.scale / outputs.scale)

    def held_out(self, outputs: Scaling) -> Loss:
        return Loss("CappedLoss", Curvature.CONSTANT, scales=self.trained(outputs).scales)

    def gross_errors(self, residuals: NDArray, weights: NDArray) -> NDArray[np.bool_]:
        """The targets that are missed by far more than the noise, and than any usual target."""
        noise = self.measure(residuals, weights).scale
        return np.abs(residuals) > np.maximum(5 * noise, 2 * self.natural.scale)


class Poisson(Squared):
    kernel, output_activation = Loss("PoissonLoss", Curvature.DIAGONAL), "exp"

    @staticmethod
    def measure(targets: NDArray, weights: NDArray) -> Scaling:
        """Of the logarithm of the mean, whose spread is about the targets' relative one."""
        mean, deviation, varies = Squared.measure(targets, weights)
        # Targets that are all zero get a mean too small to matter, yet positive in float32.
        mean = np.where(mean > 0, mean, 1e-30)
        return Scaling(np.log(mean), np.minimum(deviation, mean) / mean, varies)

    @staticmethod
    def check(targets: NDArray) -> None:
        if targets.min() < 0:
            row, output = np.argwhere(targets < 0)[0]
            raise ValueError(
                "loss='poisson' needs targets that are not negative, but "
                f"y[{row}{f', {output}' * (targets.shape[1] > 1)}] is {targets[row, output]:g}."
            )

    def stored(self, targets: NDArray) -> NDArray:
        """Logarithms. Zero is held as e^-45 of the mean."""
        with np.errstate(divide="ignore"):
            return np.maximum(np.log(targets, dtype=np.float64), self.natural.offset - 45)

    def trained(self, outputs: Scaling) -> Loss:
        return self.kernel._replace(scales=outputs.scale)

    def units(self, outputs: Scaling, measure: str) -> NDArray:
        return outputs.scale * np.exp(outputs.offset / (1 if measure == "max" else 2))


VALUE_LOSSES = {"squared": Squared, "huber": Huber, "poisson": Poisson}
CLASS_LOSSES = {"log": Log, "squared": OneHotSquared}
