"""Models as JSON and arrays. docs/file-format.md describes the result.

Loading builds only the classes named here, and never runs anything that the file supplies.
"""

import math
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._network import Network
from .archive import ModelFileError, read_archive, write_archive

_COLUMNS = ("n_features_in_", "feature_names_in_")
_TRAINED = (
    *_COLUMNS,
    "network_",
    "history_",
    "n_iter_",
    "stop_reason_",
    "alpha_",
    "n_members_",
    "_start_jumps",
)
_REGRESSOR = (*_TRAINED, "n_outputs_", "_flat_output")
_CLASSIFIER = (*_TRAINED, "classes_", "_fitted_loss")
_EXPANSION = (
    *_COLUMNS,
    "n_basis_",
    "n_channels_",
    "length_",
    "times_",
    "_typical_length",
    "_was_timed",
    "_was_flat",
)
# Class: (its module, the attributes that `fit` sets). The names are part of the format.
_CLASSES: dict[str, tuple[str, tuple[str, ...]]] = {
    "QNNRegressor": ("_estimators.regressor", _REGRESSOR),
    "QNNClassifier": ("_estimators.classifier", _CLASSIFIER),
    "ProcessRegressor": ("_estimators.process", (*_REGRESSOR, "expansion_")),
    "ProcessClassifier": ("_estimators.process", (*_CLASSIFIER, "expansion_")),
    "BasisExpansion": ("_curves.expansion", _EXPANSION),
    "SpeakerIdentifier": (
        "_speakers.identifier",
        ("classes_", "classifier_", "_features", "_voiceprints"),
    ),
    "TableModel": ("_tables.model", ("columns_", "targets_", "estimator_")),
    "LevenbergMarquardt": ("_solvers.levenberg_marquardt", ()),
    "GradientDescent": ("_solvers.descent", ()),
    "PenaltyDescent": ("_solvers.descent", ()),
    "BlochGA": ("_solvers.genetic", ()),
    "BinaryQGA": ("_solvers.genetic", ()),
}
# The parts of these classes that predict, which load without scikit-learn.
_PREDICTORS = {
    "QNNRegressor": ("_estimators.fitted", "FittedRegressor"),
    "QNNClassifier": ("_estimators.fitted", "FittedClassifier"),
    "TableModel": ("_tables.fitted", "FittedTable"),
}
#: Makes an unfitted model from the name of its class and its settings.
Maker = Callable[[str, dict[str, Any]], Any]


def _find(module: str, name: str) -> Any:
    return getattr(import_module(f"fastqnn.{module}"), name)


def _class_named(name: str) -> Any:
    return _find(_CLASSES[name][0], name)


def _make_estimator(name: str, settings: dict[str, Any]) -> Any:
    from .._checks import check_settings

    model = _class_named(name)(**settings)
    check_settings(model)
    return model


def _make_predictor(name: str, _: dict[str, Any]) -> Any:
    """None for a solver, which predictions do not depend on."""
    return _find(*_PREDICTORS[name])() if _CLASSES[name][1] else None


def _encode_model(model: Any, arrays: dict[str, NDArray]) -> dict[str, Any]:
    name = type(model).__name__
    if name not in _CLASSES or type(model) is not _class_named(name):
        raise ValueError(f"A {name} cannot be saved in a model file. Use pickle or joblib for it.")
    settings = model.get_params(deep=False)
    # Neither can be written as data, and predictions depend on neither.
    if "callback" in settings:
        settings["callback"] = None
    if isinstance(settings.get("random_state"), np.random.Generator | np.random.RandomState):
        settings["random_state"] = None
    fitted = {key: vars(model)[key] for key in _CLASSES[name][1] if key in vars(model)}
    return {
        "class": name,
        "settings": {key: _encode(value, arrays) for key, value in settings.items()},
        "fitted": {key: _encode(value, arrays) for key, value in fitted.items()},
    }


def _encode(value: Any, arrays: dict[str, NDArray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.dtype) or value is np.float32 or value is np.float64:
        return np.dtype(value).name
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray):
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"array": name}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode(list(item), arrays) for item in value.items()]}
    if isinstance(value, Network):
        return {"network": {key: _encode(item, arrays) for key, item in value.as_dict().items()}}
    return _encode_model(value, arrays)


def _decode_model(node: dict[str, Any], arrays: dict[str, NDArray], make: Maker) -> Any:
    name = node["class"]
    model: Any = make(
        name, {key: _decode(item, arrays, make) for key, item in node["settings"].items()}
    )
    if node["fitted"]:
        wanted = _CLASSES[name][1]
        present = [key for key in wanted if key not in _COLUMNS or key in node["fitted"]]
        vars(model).update({key: _decode(node["fitted"][key], arrays, make) for key in present})
        model._check_loaded()
    return model


def _decode(node: Any, arrays: dict[str, NDArray], make: Maker) -> Any:
    match node:
        case list():
            return [_decode(item, arrays, make) for item in node]
        case {"class": _}:
            return _decode_model(node, arrays, make)
        case {"array": name}:
            # Popped, so that a small file cannot stand for many copies of one large array.
            return arrays.pop(name)
        case {"objects": list(items)}:
            return np.fromiter(_decode(items, arrays, make), object, len(items))
        case {"tuple": list(items)}:
            return tuple(_decode(items, arrays, make))
        case {"dict": list(items)}:
            return dict(_decode(items, arrays, make))
        case {"float": text}:
            return float(text)
        case {"network": dict(fields)}:
            return Network(**{key: _decode(item, arrays, make) for key, item in fields.items()})
        case dict():
            raise ValueError(f"unknown entry {list(node)}")
    return node


def save(model: Any, path: str | os.PathLike) -> None:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    arrays: dict[str, NDArray] = {}
    node = _encode_model(model, arrays)
    # Whatever is written must load, even if settings were changed to nonsense after the fit.
    _decode_model(node, dict(arrays), _make_estimator)
    write_archive(path, node, arrays)


def _read(path: str | os.PathLike, only_predicts: bool) -> Any:
    node, arrays = read_archive(path)
    try:
        if not (node["fitted"] and _CLASSES[node["class"]][1]):
            raise ValueError("the model is not fitted")
        is_light = only_predicts and node["class"] in _PREDICTORS
        return _decode_model(node, arrays, _make_predictor if is_light else _make_estimator)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise ModelFileError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` or `fastqnn fit` wrote.

    Raises `ModelFileError`, a ValueError, if the file is foreign, damaged or from a newer release.
    """
    return _read(path, only_predicts=False)


def load_predictor(path: str | os.PathLike) -> Any:
    """`load`, but a model of tables is only the part that predicts. The caller sets `n_jobs`."""
    return _read(path, only_predicts=True)


def load_network(path: str | os.PathLike) -> Network:
    """`load(path).network_`. For a model of tables it skips the wait for scikit-learn's import."""
    model = load_predictor(path)
    if not hasattr(model, "network_"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which has no network.")
    return model.network_
