"""From format version 1, in which an estimator's fitted entries held its whole model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastqnn_kernels.model.encoder import Feature, as_encoder

from .columns import Columns, Numbers
from .curves import Basis
from .model import Link, Model
from .network import Network

#: Decodes each value of a JSON object. Whatever is not JSON passes through.
Decode = Callable[[dict[str, Any]], dict[str, Any]]
_BASIS_FIELDS = {
    "n_basis_": "n_terms",
    "n_channels_": "n_channels",
    "_typical_length": "typical_length",
    "_was_timed": "was_timed",
    "length_": "length",
    "times_": "times",
}


def _with_networks(node: Any, decode: Decode) -> Any:
    """A committee was saved side by side, so it becomes one wide member."""
    if not isinstance(node, dict):
        return node
    if "network" in node:
        return Network(**decode(node["network"]))
    return {key: _with_networks(item, decode) for key, item in node.items()}


def _with_encoder(network: Network, columns: list[dict[str, Any]]) -> Network:
    """The network of a `TableModel` took filled numbers and one-hot categories."""
    features, scaling = [], []
    of_inputs = zip(network.input_offset, network.input_scale, strict=True)
    for number, column in enumerate(columns):
        for code in range(len(column.get("categories", [0]))):
            offset, scale = next(of_inputs, (0, np.nan))
            if "categories" in column:
                entries, off = np.eye(1, code + 1, code)[0] / scale, -offset / scale
                features.append(Feature(number, off, entries=entries, fill=off))
            else:
                identity = np.array([[-1e18, 1e18, 1]])
                features.append(
                    Feature(number, 0, identity, fill=(column["fill"] - offset) / scale)
                )
        scaling.append((0.0, 1.0) if "categories" in column else (offset, scale))
    changes = dict(zip(("input_offset", "input_scale"), np.transpose(scaling), strict=True))
    changes |= {
        "encoder": as_encoder(features, np.ones(len(columns), bool)),
        "spans": [(0, len(features))],
    }
    return Network._of(**network._fields() | changes | {"n_inputs": len(columns)})


def _take_model(node: dict[str, Any], decode: Decode) -> Any:
    """Removes from `node` the entries that make the model."""
    name, fitted = node["class"], node["fitted"]

    def take(*keys: str) -> list[Any]:
        return [*decode({key: fitted.pop(key, None) for key in keys}).values()]

    n_columns, names = take("n_features_in_", "feature_names_in_")
    columns = {"n_columns": n_columns, "names": None if names is None else names.tolist()}
    if name == "BasisExpansion":
        settings = decode(node["settings"])
        found = dict(zip(_BASIS_FIELDS.values(), take(*_BASIS_FIELDS), strict=True))
        return Basis(settings["basis"], domain=settings["domain"], **found, **columns)
    if name == "TableModel":
        inner = _take_model(fitted["estimator_"], decode)
        described, targets = take("columns_", "targets_")
        kinds = [c if "categories" in c else {"name": c["name"], "unit": None} for c in described]
        node.update(fitted["estimator_"])
        network = _with_encoder(inner.network, described)
        return Model(Columns(kinds, by_name=True), network, replace(inner.link, targets=targets))
    if name == "SpeakerIdentifier":
        from .voiceprints import Voices
        from .voices import Speech

        inner = _take_model(fitted["classifier_"], decode)
        features, prints = take("_features", "_voiceprints")
        voices = Voices(*prints, *(node["settings"][key] for key in ("threshold", "unknown_below")))
        return Model(Speech(features), inner.network, replace(inner.link, voices=voices))
    front_end = (
        replace(_take_model(fitted.pop("expansion_"), decode), **columns)
        if name.startswith("Process")
        else Numbers(**columns)
    )
    network, classes, loss, is_flat = take("network_", "classes_", "_fitted_loss", "_flat_output")
    link = {None: "values", "log": "softmax", "squared": "shares"}[loss]
    return Model(front_end, network, Link(link, classes, bool(is_flat)))


def from_version_1(node: dict[str, Any], decode: Decode) -> dict[str, Any]:
    node = _with_networks(node, decode)
    return {"model": _take_model(node, decode), "estimator": node}
