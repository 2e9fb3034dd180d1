"""Fast training of small quantum and process neural networks on a CPU.

Names are imported on first use, so that the command line and a loaded model start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimators.classifier import QNNClassifier as QNNClassifier
    from ._estimators.expansion import BasisExpansion as BasisExpansion
    from ._estimators.expansion import CurveFeatures as CurveFeatures
    from ._estimators.many import FitManyError as FitManyError
    from ._estimators.many import fit_many as fit_many
    from ._estimators.process import ProcessClassifier as ProcessClassifier
    from ._estimators.process import ProcessRegressor as ProcessRegressor
    from ._estimators.regressor import QNNRegressor as QNNRegressor
    from ._estimators.rejection import RejectionCurve as RejectionCurve
    from ._estimators.rejection import rejection_curve as rejection_curve
    from ._estimators.saving import load as load
    from ._estimators.speakers import SpeakerIdentifier as SpeakerIdentifier
    from ._fit.reporting import Progress as Progress
    from ._fit.solvers.descent import GradientDescent as GradientDescent
    from ._fit.solvers.descent import PenaltyDescent as PenaltyDescent
    from ._fit.solvers.genetic import BinaryQGA as BinaryQGA
    from ._fit.solvers.genetic import BlochGA as BlochGA
    from ._fit.solvers.levenberg_marquardt import LevenbergMarquardt as LevenbergMarquardt
    from ._io.archive import ModelFileError as ModelFileError
    from ._minimize import minimize as minimize
    from ._model.file import load_network as load_network
    from ._model.network import Layer as Layer
    from ._model.network import Network as Network
    from ._model.voices import Identification as Identification

__version__ = "0.2.0"

_HOMES = {
    "BasisExpansion": "_estimators.expansion",
    "BinaryQGA": "_fit.solvers.genetic",
    "BlochGA": "_fit.solvers.genetic",
    "CurveFeatures": "_estimators.expansion",
    "FitManyError": "_estimators.many",
    "GradientDescent": "_fit.solvers.descent",
    "Identification": "_model.voices",
    "Layer": "_model.network",
    "LevenbergMarquardt": "_fit.solvers.levenberg_marquardt",
    "ModelFileError": "_io.archive",
    "Network": "_model.network",
    "PenaltyDescent": "_fit.solvers.descent",
    "ProcessClassifier": "_estimators.process",
    "ProcessRegressor": "_estimators.process",
    "Progress": "_fit.reporting",
    "QNNClassifier": "_estimators.classifier",
    "QNNRegressor": "_estimators.regressor",
    "RejectionCurve": "_estimators.rejection",
    "SpeakerIdentifier": "_estimators.speakers",
    "fit_many": "_estimators.many",
    "load": "_estimators.saving",
    "load_network": "_model.file",
    "minimize": "_minimize",
    "rejection_curve": "_estimators.rejection",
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
