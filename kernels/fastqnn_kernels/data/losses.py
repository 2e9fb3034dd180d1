"""The losses, as far as a fit must know them: how each scales and stores its targets."""

from typing import ClassVar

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


VALUE_LOSSES = {"squared": Squared}
CLASS_LOSSES = {"log": Log, "squared": OneHotSquared}
