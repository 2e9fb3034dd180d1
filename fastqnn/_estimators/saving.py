"""An estimator in a model file: its `Model`, its settings, and what its fit recorded."""

import os
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import fastqnn

from .._io.archive import write_archive
from .._model.file import FORMAT_VERSION, Codec, reading
from .._model.sampling import check_times
from .._support.rules import check_settings


class Saveable(BaseEstimator):
    _rules: ClassVar[dict] = {}
    #: The attributes that a fit sets besides the model. Their names belong to the format.
    _recorded: ClassVar[tuple[str, ...]] = ()

    @cached_property
    def _model(self) -> Any:
        """A `Model`, or a transformer's front end. A fit puts it in this method's place."""
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _restore(self, model: Any) -> None:
        """Take a model from a file, once the recorded attributes are set, and check them."""
        raise NotImplementedError

    def _restore_columns(self, front_end: Any) -> None:
        if front_end.n_columns is not None:
            self.n_features_in_ = front_end.n_columns
        if front_end.names is not None:
            self.feature_names_in_ = np.array(front_end.names, object)

    def save(self, path: str | os.PathLike) -> None:
        """Write the fitted model to one file, which `fastqnn.load` reads.

        An earlier file at `path` is replaced only once the new one is whole.
        """
        codec = Codec(encode_object=_encode)
        document = {"model": codec.encode(self._model), "estimator": codec.encode(self)}
        # Whatever is written must load, even if settings were changed to nonsense after the fit.
        Codec(dict(codec.arrays), decode_object=_decode).decode(document["estimator"])._restore(
            self._model
        )
        write_archive(path, FORMAT_VERSION, document, codec.arrays)


def _class_named(name: str) -> Any:
    """Our own estimators and solvers; None for any other name."""
    found = getattr(fastqnn, name) if name in fastqnn.__all__ else None
    return found if isinstance(found, type) and issubclass(found, BaseEstimator) else None


def _encode(codec: Codec, owner: Any) -> dict[str, Any]:
    name = type(owner).__name__
    if type(owner) is not _class_named(name):
        raise ValueError(f"A {name} cannot be saved in a model file. Use pickle or joblib for it.")
    settings = owner.get_params(deep=False)
    # Neither can be written as data, and predictions depend on neither.
    if "callback" in settings:
        settings["callback"] = None
    if isinstance(settings.get("random_state"), np.random.Generator | np.random.RandomState):
        settings["random_state"] = None
    if settings.get("domain") is not None and not isinstance(settings["domain"][0], int | float):
        # Dates are saved as the seconds that they stand for.
        settings["domain"] = tuple(check_times(settings["domain"], 2, "domain").tolist())
    recorded = [key for key in owner._recorded if key in vars(owner)]
    return {
        "class": name,
        "settings": {key: codec.encode(value) for key, value in settings.items()},
        "fitted": {key: codec.encode(vars(owner)[key]) for key in recorded},
    }


def _decode(codec: Codec, node: dict[str, Any]) -> Any:
    owner = _class_named(node["class"])(**codec.decode_each(node["settings"]))
    check_settings(owner)
    if node["fitted"]:
        vars(owner).update(codec.decode_each({key: node["fitted"][key] for key in owner._recorded}))
    return owner


def load(path: str | os.PathLike) -> Any:
    """Read a model that `save` or `fastqnn fit` wrote.

    Raises `ModelFileError`, a ValueError, if the file is foreign, damaged or from a newer release.
    """
    with reading(path, _decode) as (model, decode_estimator):
        estimator = decode_estimator()
        estimator._restore(model)
        return estimator
