"""Fast training of small quantum and process neural networks on a CPU.

Names are imported on first use, so that the command line and a loaded model start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._curves.expansion import BasisExpansion as BasisExpansion
    from ._estimators.classifier import QNNClassifier as QNNClassifier
    from ._estimators.process import ProcessClassifier as ProcessClassifier
    from ._estimators.process import ProcessRegressor as ProcessRegressor
    from ._estimators.regressor import QNNRegressor as QNNRegressor
    from ._files.archive import ModelFileError as ModelFileError
    from ._files.models import load as load
    from ._files.models import load_network as load_network
    from ._minimize import minimize as minimize
    from ._network import Network as Network
    from ._rejection import RejectionCurve as RejectionCurve
    from ._rejection import rejection_curve as rejection_curve
    from ._solvers.descent import GradientDescent as GradientDescent
    from ._solvers.descent import PenaltyDescent as PenaltyDescent
    from ._solvers.genetic import BinaryQGA as BinaryQGA
    from ._solvers.genetic import BlochGA as BlochGA
    from ._solvers.levenberg_marquardt import LevenbergMarquardt as LevenbergMarquardt
    from ._speakers.identifier import Identification as Identification
    from ._speakers.identifier import SpeakerIdentifier as SpeakerIdentifier
    from ._tables.model import TableModel as TableModel
    from ._training.watch import Progress as Progress

__version__ = "0.1.0"

_HOMES = {
    "BasisExpansion": "_curves.expansion",
    "BinaryQGA": "_solvers.genetic",
    "BlochGA": "_solvers.genetic",
    "GradientDescent": "_solvers.descent",
    "Identification": "_speakers.identifier",
    "LevenbergMarquardt": "_solvers.levenberg_marquardt",
    "ModelFileError": "_files.archive",
    "Network": "_network",
    "PenaltyDescent": "_solvers.descent",
    "ProcessClassifier": "_estimators.process",
    "ProcessRegressor": "_estimators.process",
    "Progress": "_training.watch",
    "QNNClassifier": "_estimators.classifier",
    "QNNRegressor": "_estimators.regressor",
    "RejectionCurve": "_rejection",
    "SpeakerIdentifier": "_speakers.identifier",
    "TableModel": "_tables.model",
    "load": "_files.models",
    "load_network": "_files.models",
    "minimize": "_minimize",
    "rejection_curve": "_rejection",
}
_MODULES = ("audio", "core", "datasets", "embed", "export", "plots", "presets")
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
