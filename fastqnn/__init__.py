"""Fast training of small quantum and process neural networks on a CPU.

Names are imported on first use, so that the command line and a loaded model start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "GradientDescent": "_solvers.descent",
    "LevenbergMarquardt": "_solvers.levenberg_marquardt",
    "Network": "_network",
    "PenaltyDescent": "_solvers.descent",
    "Progress": "_training.watch",
    "QNNClassifier": "_estimators.classifier",
    "QNNRegressor": "_estimators.regressor",
    "RejectionCurve": "_rejection",
    "rejection_curve": "_rejection",
}
_MODULES = ("core", "presets")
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
