"""Models as JSON and arrays. docs/file-format.md describes the result.

Reading builds only the parts named here, and never runs anything that the file supplies.
"""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io.archive import ModelFileError, read_archive
from .migration import from_version_1
from .model import Model
from .network import Network

FORMAT_VERSION = 2
# Part: its module. The parts' names and those of their fields belong to the format.
_PARTS = {
    "Model": "model",
    "Link": "model",
    "Spread": "model",
    "Memory": "model",
    "Network": "network",
    "Encoder": "network",
    "Numbers": "columns",
    "Columns": "columns",
    "Basis": "curves",
    "Sliding": "curves",
    "Speech": "voices",
    "Voices": "voiceprints",
    "Voiceprints": "voiceprints",
}
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


@dataclass
class Codec:
    """Between values and JSON, with the arrays kept apart."""

    arrays: dict[str, NDArray] = field(default_factory=dict)
    #: Both are for estimators and solvers, and take the codec and the object or its JSON.
    encode_object: Any = None
    decode_object: Any = None

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.dtype) or value is np.float32 or value is np.float64:
            return np.dtype(value).name
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return {"objects": self.encode(value.tolist())}
        if isinstance(value, np.ndarray):
            self.arrays[name := f"{len(self.arrays)}.npy"] = value
            return {"array": name}
        if isinstance(value, list):
            return list(map(self.encode, value))
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": [self.encode(list(item)) for item in value.items()]}
        if type(value).__name__ not in _PARTS:
            return self.encode_object(self, value)
        value = value.finished() if isinstance(value, Model) else value
        # A field at its default of None is left out, so that a release without it can do without.
        given = ((f, getattr(value, f.name)) for f in fields(value))
        kept = {f.name: self.encode(v) for f, v in given if not (v is f.default is None)}
        return {"part": type(value).__name__, "fields": kept}

    def decode_each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {key: self.decode(node) for key, node in nodes.items()}

    def decode(self, node: Any) -> Any:
        match node:
            case list():
                return list(map(self.decode, node))
            case {"class": _}:
                return self.decode_object(self, node)
            case {"array": name}:
                # Popped, so that a small file cannot stand for many copies of one large array.
                return self.arrays.pop(name)
            case {"objects": list(items)}:
                return np.fromiter(self.decode(items), object, len(items))
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(items)}:
                return dict(self.decode(items))
            case {"float": text}:
                return float(text)
            case {"part": str(name), "fields": dict(given)}:
                return _builder(name, given)(**self.decode_each(given))
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node


def _builder(name: str, given: dict[str, Any]) -> Callable:
    part: Any = name in _PARTS and getattr(import_module(f".{_PARTS[name]}", __package__), name)
    if unknown := sorted(given.keys() - {f.name for f in fields(part)}) if part else [name]:
        raise ModelFileError(f"has {unknown}, from a newer fastqnn. Upgrade fastqnn.")
    return Network._of if part is Network else part


@contextmanager
def reading(path: str | os.PathLike, decode_object: Any = None) -> Iterator[tuple[Any, Any]]:
    """The file's model, and a call that decodes its estimator. Faults in the block blame it."""
    document, arrays = read_archive(path, FORMAT_VERSION)
    codec = Codec(arrays, decode_object=decode_object)
    try:
        if document["format_version"] == 1:
            document = from_version_1(document["model"], codec.decode_each)
        yield codec.decode(document["model"]), lambda: codec.decode(document["estimator"])
    except ModelFileError as error:
        raise ModelFileError(f"{path} {error}") from None
    except _FAULTS as error:
        raise ModelFileError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def load_model(path: str | os.PathLike) -> Model:
    """All that predictions depend on, without the estimator and so without scikit-learn."""
    with reading(path) as (model, _):
        if isinstance(model, Model):
            return model
    raise ModelFileError(f"{path} holds a transformer, which has no network and predicts nothing.")


def load_network(path: str | os.PathLike) -> Network:
    """`load(path).network_`, without the wait for scikit-learn's import."""
    return load_model(path).network
