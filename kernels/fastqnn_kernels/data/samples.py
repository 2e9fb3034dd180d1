"""Checked training data, its scaling, and its layout in the kernels' tiles."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..dispatch import kernels_for
from ..memory import LINE_BYTES, aligned_zeros
from ..model.encoder import Encoder

_TILE_ROW_BYTES = 2048


class Samples(NamedTuple):
    X: NDArray
    #: Class numbers (K,), or values (K, M).
    targets: NDArray
    weights: NDArray[np.float64]

    @property
    def has_classes(self) -> bool:
        return self.targets.ndim == 1

    def counted_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.weights)

    def first_columns(self, count: int) -> "Samples":
        return self._replace(X=self.X[:, :count].astype(np.float64))

    def without(self, is_wrong: NDArray, stand_ins: NDArray) -> "Samples":
        """Rows whose targets (K, M) are all wrong are left out. Others get replacements."""
        targets = np.where(is_wrong, stand_ins, self.targets)
        return Samples(self.X, targets, self.weights * ~is_wrong.all(axis=1))


class Scaling(NamedTuple):
    offset: NDArray[np.float64]
    scale: NDArray[np.float64]
    #: False for a constant column, which nothing can be learned from.
    varies: NDArray[np.bool_]

    @classmethod
    def given(cls, offset: NDArray, scale: NDArray) -> "Scaling":
        return cls(offset, scale, np.ones(len(offset), bool))

    @classmethod
    def identity(cls, n_columns: int) -> "Scaling":
        return cls.given(np.zeros(n_columns), np.ones(n_columns))

    @classmethod
    def measure(
        cls, values: NDArray, weights: NDArray, method: str | None, n_blocks: int = 1
    ) -> "Scaling":
        """Centre the columns; "standard" gives each unit variance, "common" each block's mean."""
        if method is None:
            return cls.identity(values.shape[1])
        mean, deviation = kernels_for(np.float64).column_statistics(values, weights)
        # A spread of a few last bits is rounding, and must not be blown up into a feature.
        varies = deviation > np.maximum(1e-15 * np.abs(mean), 1e-290)
        if method == "common":
            blocks, counts = (
                deviation.reshape(n_blocks, -1),
                varies.reshape(n_blocks, -1).sum(axis=1),
            )
            common = np.hypot.reduce(blocks, axis=1) / np.sqrt(np.maximum(counts, 1))
            deviation = common.repeat(blocks.shape[1])
        return cls(mean, np.where(varies, deviation, np.maximum(1e-6 * np.abs(mean), 1.0)), varies)


class Rows(NamedTuple):
    """Some of the tiles of a packed data set."""

    #: (tiles, d + 2 + target rows, lanes); tiles.pxi has more.
    tiles: NDArray
    #: For each tile in use: its number, its samples, its first class and its number of classes.
    spans: NDArray[np.intp]

    @property
    def n_samples(self) -> int:
        return int(self.spans[:, 1].sum())

    def about(self, n_samples: int) -> "Rows":
        """At most about this many, as whole tiles from all along."""
        return Rows(self.tiles, self.spans[:: -(-self.n_samples // n_samples)].copy())

    def with_inputs_times(self, gains: NDArray) -> "Rows":
        """A copy of these rows alone, with each input multiplied by its gain."""
        tiles = aligned_zeros((len(self.spans), *self.tiles.shape[1:]), self.tiles.dtype)
        self.tiles.take(self.spans[:, 0], axis=0, out=tiles, mode="clip")
        tiles[:, : len(gains)] *= gains[:, None].astype(tiles.dtype)
        spans = self.spans.copy()
        spans[:, 0] = np.arange(len(spans))
        return Rows(tiles, spans)

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        return Rows(parts[0].tiles, np.concatenate([part.spans for part in parts]))


def _tile_sizes(n_rows: int, dtype: np.dtype, most: int | None) -> list[int]:
    line = LINE_BYTES // dtype.itemsize
    n_tiles = -(-n_rows // (most or _TILE_ROW_BYTES // dtype.itemsize))
    size = -(-n_rows // (n_tiles * line)) * line
    return [min(size, n_rows - start) for start in range(0, n_rows, size)]


def pack(
    samples: Samples,
    parts: Sequence[NDArray],
    inputs: Scaling,
    outputs: Scaling,
    dtype: np.dtype,
    encoder: Encoder | None = None,
    batch_size: int | None = None,
) -> list[Rows]:
    """Scale the samples into tiles, one run of tiles for each array of row numbers in `parts`.

    Tiles of a `batch_size` keep the rows' order, so they cannot serve for G.
    """
    X, targets, weights = samples
    if samples.has_classes and batch_size is None:
        parts = [rows[np.argsort(targets[rows], kind="stable")] for rows in parts]
    order = np.concatenate(parts)
    sizes = [_tile_sizes(len(rows), dtype, batch_size) for rows in parts]
    counts = np.array([size for of_part in sizes for size in of_part], np.intp)
    spans = np.zeros((len(counts), 4), np.intp)
    spans[:, 0], spans[:, 1] = np.arange(len(counts)), counts
    if samples.has_classes:
        starts = counts.cumsum() - counts
        spans[:, 2] = np.minimum.reduceat(targets[order], starts)
        spans[:, 3] = np.maximum.reduceat(targets[order], starts) - spans[:, 2] + 1
        targets, outputs = targets.astype(np.float64)[:, None], _UNSCALED

    # An odd number of cache lines spreads a tile's rows over all cache sets.
    line = LINE_BYTES // dtype.itemsize
    stride = (-(-int(counts.max()) // line) | 1) * line
    n_inputs = len(encoder) if encoder else X.shape[1]
    tiles = aligned_zeros((len(counts), n_inputs + 2 + targets.shape[1], stride), dtype)
    tiles[:, n_inputs] = 1
    fill = kernels_for(dtype).fill_tiles
    fill(tiles, 0, X, order, counts, *inputs[:2], encoder)
    fill(tiles, n_inputs + 1, weights[:, None], order, counts, *_UNSCALED[:2])
    fill(tiles, n_inputs + 2, targets, order, counts, *outputs[:2])
    packed, first = [], 0
    for of_part in sizes:
        packed.append(Rows(tiles, spans[first : first + len(of_part)]))
        first += len(of_part)
    return packed


_UNSCALED = Scaling.identity(1)
