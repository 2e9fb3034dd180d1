"""Export to C99."""

import math
import os
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastqnn_kernels.model.spread import BEND, FARTHEST, PROBABILITIES, Spread
from fastqnn_kernels.signals.sliding import LIMIT

from .._io.atomic import replacing
from ._parts import Parts, parts_of

# model.c.in takes hidden units this many at a time.
_BLOCK = 4
_CLASS_DECLARATIONS = """
/* From one row of outputs: the winner's place in {prefix}_labels, and each class's probability. */
int {prefix}_best_class(const double *outputs);
void {prefix}_probabilities(const double *outputs, double *probabilities);
"""
_GRADIENT_DECLARATION = """
/* For one row: the slopes of each output, or class probability, over every input in turn. */
int {prefix}_input_gradients(const double *x, double *gradients);
"""
_SPREAD_DECLARATIONS = """
/* For one row: a new observation's deviation, and its interval for a level between 0 and 1. */
int {prefix}_predict_std(const double *x, double *outputs, double *stds);
int {prefix}_predict_interval(const double *x, double level, double *low, double *high);
"""
_CATEGORY_DECLARATION = """
/* The value that stands for `text` in input number `input`; NaN if training did not see it. */
double {prefix}_category(int input, const char *text);
"""


def _layout(shape: tuple[int, ...], number: str) -> str:
    if not shape:
        return number
    item, per_line = _layout(shape[1:], number), 4 if len(shape) == 1 else 1
    n_full, n_left = divmod(shape[0], per_line)
    lines = [", ".join([item] * per_line)] * n_full + [", ".join([item] * n_left)] * (n_left > 0)
    return "{" + ",\n    ".join(lines) + "}"


def _initialiser(values: NDArray) -> str:
    # Enough digits to give the same number back.
    number = "%.8ef" if values.dtype == np.float32 else "%.16e"
    return _layout(values.shape, number) % tuple(values.ravel().tolist())


def _constant(name: str, values: Any, dtype: Any) -> str:
    array = np.asarray(values, dtype)
    kind = "float" if array.dtype == np.float32 else "double"
    sizes = "".join(f"[{size}]" for size in array.shape)
    return f"static const {kind} {name}{sizes} = {_initialiser(array)};"


def _string(text: object) -> str:
    """Octal for all but the plainest bytes, so that no text ends the string or is a trigraph."""
    escaped = re.sub(rb"[^\w .,:;()+=-]", lambda byte: b"\\%03o" % ord(byte[0]), str(text).encode())
    return f'"{escaped.decode()}"'


def _power_series(n_terms: int) -> str:
    series = ""
    for power in reversed(range(n_terms)):
        term = f"(real){math.log(2) ** power / math.factorial(power)!r}"
        series = f"({series} * (f) + {term})" if series else term
    return series


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(lines)


def _in_blocks(values: NDArray) -> NDArray:
    """With zeros for further units, up to a whole block."""
    return np.pad(values, [(0, -len(values) % _BLOCK)] + [(0, 0)] * (values.ndim - 1))


def _joined_layers(parts: Parts) -> tuple[list[list[int]], dict[str, NDArray]]:
    """A row of model.c.in's `layers` for each hidden layer, and all their arrays end to end."""
    rows, hidden = [], []
    mixing: list[NDArray] = []
    n_units = n_weights = 0
    terms = parts.terms
    for (*layers, output), first_input in zip(terms, parts.first_inputs, strict=True):
        for number, (weights, bias, jumps) in enumerate(layers):
            weights = _in_blocks(weights)
            mixed_at = sum(map(len, mixing)) if number == len(layers) - 1 else -1
            rows.append(
                [number, weights.shape[1], len(weights), n_units, n_weights, first_input, mixed_at]
            )
            hidden.append((weights.ravel(), _in_blocks(bias), _in_blocks(jumps)))
            n_units, n_weights = n_units + len(weights), n_weights + weights.size
        mixing.append(_in_blocks(output.weights.T))
    joined = map(np.concatenate, zip(*hidden, strict=True))
    arrays = dict(zip(("hidden_weights", "hidden_bias", "jumps"), joined, strict=True))
    return rows, arrays | {
        "output_weights": np.concatenate(mixing).T,
        "output_bias": np.sum([term[-1].bias for term in terms], axis=0),
    }


def _index_tables(parts: Parts) -> list[str]:
    tables: dict[str, Any] = {}
    if encoder := parts.network.encoder:
        tables = {"has_gaps": parts.has_gaps, "feature_columns": encoder.columns}
        tables |= {"n_ramps": encoder.n_ramps, "n_entries": encoder.n_entries}
    if parts.sources is not None:
        tables["sources"] = [source for source, _ in parts.sources]
    if any(parts.categories or ()):
        tables["first_category"] = np.cumsum([0, *map(len, parts.categories or ())])
    if sliding := parts.curves and parts.curves.sliding:
        times = [*sliding.times_of(parts.curves.length)]
        tables |= {"groups": sliding.groups.ravel(), "group_starts": [t.start for t in times]}
        tables["group_ends"] = [t.stop for t in times]
    if spread := parts.spread:
        tables |= {"spread_columns": spread.encoder.columns, "spread_outputs": spread.outputs}
        tables |= {"spread_n_ramps": spread.encoder.n_ramps, "is_bounded": spread.is_bounded}
    return [
        f"static const int {name}[] = {_layout((len(values),), '%d') % tuple(values)};"
        for name, values in tables.items()
    ]


def _spread_arrays(spread: Spread) -> dict[str, Any]:
    encoder = spread.encoder
    return {
        "spread_lows": spread.lows, "spread_ranges": spread.ranges, "spread_units": spread.units,
        "spread_bases": encoder.bases, "spread_fills": encoder.fills,
        "spread_ramps": np.r_[encoder.ramps, np.zeros((1, 3))],
        "centres": np.r_[spread.centres, np.zeros((1, len(spread.is_bounded)))],
        "radius": spread.radius, "BEND": BEND, "FARTHEST": FARTHEST,
        "quantiles": spread.quantiles, "probabilities_at": PROBABILITIES,
    }  # fmt: skip


def _source_fields(parts: Parts) -> dict[str, str]:
    network, real = parts.network, parts.network.dtype
    single, is_exponential = real == np.float32, network.output_activation == "exp"
    layers, arrays = _joined_layers(parts)
    amplitude = 2 if network.activation == "tanh" else 1
    gain = amplitude * network.slope / math.log(2)
    jumps = arrays.pop("jumps")
    middles = (jumps.min(axis=1, keepdims=True) / 2 + jumps.max(axis=1, keepdims=True) / 2).astype(
        real
    )
    shared = np.abs(gain * (middles - jumps)).max() <= parts.limits.factor
    anchors = np.broadcast_to(middles, jumps.shape) if shared else jumps
    settings = {
        "SINGLE": single,
        "EXPONENT_LIMIT": parts.limits.exponent,
        "N_SCALED": network.n_inputs,
        "N_ENCODED": len(network.encoder or ()),
        "N_LAYERS": len(layers),
        "N_BETWEEN": max((row[2] for row in layers if row[-1] < 0), default=0),
        "N_UNITS": len(jumps),
        "N_LEVELS": network.n_levels,
        "N_OUTPUTS": network.n_outputs,
        "EXPONENTIAL": is_exponential,
        "N_TIMES": 0 if parts.basis is None else parts.basis.shape[0],
        "N_TERMS": 0 if parts.basis is None else parts.basis.shape[1],
        "SHARED_EXPONENTIAL": shared,
        "FILLS_GAPS": parts.takes_any_gap,
        "HAS_SOURCES": parts.sources is not None,
        "HAS_CATEGORIES": any(parts.categories or ()),
        "HAS_CLASSES": parts.link.classes is not None,
        "SOFTMAX": parts.link.name == "softmax",
    }
    in_own_precision = {
        "gain": gain,
        "level_height": amplitude / network.n_levels,
        "input_limit": parts.limits.input,
        "anchors": anchors,
        "factors": np.exp2(gain * (anchors - jumps)),
        **arrays,
    }
    if encoder := network.encoder:
        # C has no empty arrays.
        in_own_precision |= {
            "feature_bases": encoder.bases,
            "feature_fills": encoder.fills,
            "ramps": np.r_[encoder.ramps, np.zeros((1, 3))],
            "entries": np.r_[encoder.entries, 0],
        }
    in_double: dict[str, Any] = {
        "basis": parts.basis,
        "periods": [period for _, period in parts.sources or ()] or None,
        "input_offset": network.input_offset,
        "input_reciprocal": 1 / network.input_scale,
        "output_offset": None if is_exponential else network.output_offset,
        "output_factor": np.exp(network.output_offset) if is_exponential else None,
        "output_scale": network.output_scale,
    }
    curves = parts.curves
    settings["N_CHANNELS"] = curves.n_channels if curves else 0
    if curves:
        settings |= {
            "N_COVARIATES": parts.n_covariates, "N_CELLS": curves.n_cells // curves.n_channels,
            "CELL_SIZE": curves.cell_size or 1, "IS_FALLING": bool(curves.is_falling),
            "N_GROUPS": len(curves.sliding.groups) if curves.sliding else 0,
        }  # fmt: skip
    if parts.spread:
        settings |= {
            "N_CENTRES": len(parts.spread.centres),
            "N_SPREAD_TERMS": len(parts.spread.encoder),
        }
        in_double |= _spread_arrays(parts.spread)
    defines = [f"#define {name} {int(value)}" for name, value in settings.items()]
    tables = [_constant(name, values, real) for name, values in in_own_precision.items()]
    tables += [_constant(name, v, np.float64) for name, v in in_double.items() if v is not None]
    if sliding := curves and curves.sliding:
        tables += [
            _constant("filters", sliding.weights, "f"),
            _constant("filter_levels", sliding.levels, "f"),
        ]
        scaling = {"offsets": sliding.offsets, "scales": sliding.scales, "limit": LIMIT}
        tables += [_constant(f"sliding_{name}", values, "d") for name, values in scaling.items()]
    tables += _index_tables(parts)
    series = f"#define POWER_SERIES(f) {_power_series(7 if single else 14)}"
    return {
        "settings": _lines([*defines, series, f"#define SMALLEST_SHARE {parts.limits.share!r}"]),
        "layers": _layout((len(layers), 7), "%d") % tuple(np.ravel(layers).tolist()),
        "tables": _lines(tables),
    }


def _check_prefix(prefix: str | None, source: Path) -> str:
    if prefix is None:
        stem = re.sub(r"\W", "_", source.stem, flags=re.ASCII)
        return stem if stem[:1].isalpha() else f"model_{source.stem.encode().hex()}"
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise ValueError(f"prefix must be a C name that starts with a letter, got {prefix!r}.")
    return prefix


def refuse_foreign_file(path: Path) -> None:
    """An export replaces only an earlier export."""
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if b"exported by fastqnn" not in file.readline(200):
                raise FileExistsError(f"{path} was not written by fastqnn. Choose another name.")


def to_c(
    model: Any, path: str | os.PathLike, prefix: str | None = None, dtype: DTypeLike | None = None
) -> None:
    """Write `path`, which ends in .c, and the .h beside it.

    Every exported symbol starts with `prefix`, by default the file's name. `dtype` is what the code
    computes in: by default, as `predict` does on float64 rows.
    """
    parts, source = parts_of(model), Path(path)
    parts = parts.computing_in(
        np.float64 if dtype is None and parts.network.follows_input else dtype
    )
    if source.suffix != ".c" or re.search(r'["\\\n]|\?\?', source.name):
        raise ValueError(f"The C file needs a plain name that ends in .c, got {source.name!r}.")
    prefix, header = _check_prefix(prefix, source), source.with_suffix(".h")
    refuse_foreign_file(header)
    texts = {"labels": parts.link.classes, "input_names": parts.input_names}
    texts["categories"] = [text for of_input in parts.categories or () for text in of_input] or None
    lists = {
        f"const char *const {prefix}_{name}[{len(v)}]": v
        for name, v in texts.items()
        if v is not None
    }
    declarations = (
        _CLASS_DECLARATIONS.format(prefix=prefix) if parts.link.classes is not None else ""
    )
    if has_gradients := not (parts.curves and parts.curves.sliding):
        declarations += _GRADIENT_DECLARATION.format(prefix=prefix)
    if parts.spread:
        declarations += _SPREAD_DECLARATIONS.format(prefix=prefix)
    if texts["categories"]:
        declarations += _CATEGORY_DECLARATION.format(prefix=prefix)
    if parts.takes_any_gap or parts.has_gaps.any():
        where = "any input" if parts.takes_any_gap else "an input that had gaps in training"
        declarations += f"\n/* NaN in {where} is a missing value, and no error. */\n"
    fields = {
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "header": header.name,
        "n_values": math.prod(parts.input_shape) + parts.n_covariates,
        "n_outputs": parts.network.n_outputs,
        "declarations": declarations + "".join(f"\nextern {name}; /* UTF-8 */\n" for name in lists),
        "texts": _lines(
            f"\n{name} = {{{', '.join(map(_string, v))}}};" for name, v in lists.items()
        ),
        **_source_fields(parts),
    }

    def filled(template: str) -> str:
        return Template(files(__package__).joinpath(template).read_text()).substitute(fields)

    fields |= {
        "gradients": filled("gradients.c.in") * has_gradients,
        "curves": filled("curves.c.in") * bool(parts.curves),
        "spread": filled("spread.c.in") * bool(parts.spread),
    }
    with replacing(source) as source_file, replacing(header) as header_file:
        source_file.write(filled("model.c.in").encode())
        header_file.write(filled("model.h.in").encode())
