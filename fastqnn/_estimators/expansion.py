"""The transformer from curves to coefficients."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, validate_data

from fastqnn_kernels.data.ridge import MOST_DUAL_ROWS
from fastqnn_kernels.signals.bases import BASES
from fastqnn_kernels.signals.sliding import draw_filters

from .._fit.columns import choose_kinds, learn_columns
from .._model.columns import Columns
from .._model.curves import MAX_TERMS, Basis, covariate_table
from .._model.model import check_parts
from .._model.sampling import Batch, falls, gather, masks_as_gaps, shape_of
from .._support.rules import AUTO, NONE, RUNNING, check_settings, instance_of, number, one_of
from .._support.threads import count_threads_like_blas
from .checks import all_or_nothing, column_names, is_finite, is_plain, make_rng
from .saving import Saveable

# Groups of filters, and cells. Many curves need a matrix over the inputs, so those must be fewer.
_FOR_FEW, _FOR_MANY = (64, 2000), (16, 600)
CURVE_RULES: dict[str, list] = {
    "basis": [one_of(*BASES)],
    "n_basis": [number(1, MAX_TERMS, "[]", Integral), AUTO],
    "domain": [NONE, instance_of(tuple, list, np.ndarray)],
}


def _is_table(X: Any) -> bool:
    """Whether `X` is to be read as (cases, time). Anything malformed counts, and fails as one."""
    if issparse(X) or hasattr(X, "columns"):
        return True
    if isinstance(X, np.ndarray) and not (X.dtype == object and X.ndim == 1):
        return X.ndim != 3
    if not isinstance(X, Sequence | np.ndarray):
        return np.asarray(X).ndim != 3
    shapes = {shape_of(case, number) for number, case in enumerate(X)}
    same_lengths = len(shapes) <= 1 and all(len(shape) < 2 for shape in shapes)
    return same_lengths and not (isinstance(X, np.ndarray) and shapes != {()})


def check_curves(owner: Any, X: Any, reset: bool = False) -> Any:
    """`owner` keeps the width and the column names of 2-D input, which gains a channel axis."""
    for name in ("n_features_in_", "feature_names_in_") * reset:
        vars(owner).pop(name, None)
    if not _is_table(X):
        return X
    familiar = is_plain(X, (2,)) and X.shape[1] == vars(owner).get("n_features_in_")
    if not familiar or "feature_names_in_" in vars(owner):
        floats = [np.float64, np.float32]
        X = validate_data(
            owner, masks_as_gaps(X), reset=reset, dtype=floats, ensure_all_finite=False
        )
    return X[:, None, :]


def _with_wide_inputs(basis: Basis, batches: list[Batch], rng: np.random.Generator) -> Basis:
    n_cases = sum(len(batch.cases) for batch in batches)
    some = [
        batch.within(n, n + 1)
        for batch in batches
        for n in batch.cases[rng.random(len(batch.cases)) < 200 / n_cases]
    ]
    curves = np.concatenate([basis.even(batch) for batch in some], dtype=np.float64)
    n_groups, most_cells = _FOR_FEW if n_cases <= MOST_DUAL_ROWS else _FOR_MANY
    cell_size = min(-(-curves[0].size // most_cells), basis.typical_length)
    return replace(basis, cell_size=cell_size, sliding=draw_filters(curves, n_groups, rng))


def fit_basis(
    owner: Any, X: Any, times: Any, threads: Callable[[], int], covariates: Any = None,
    takes_duration: bool = False, rng: np.random.Generator | None = None,
) -> tuple[Basis, NDArray]:  # fmt: skip
    """The front end for `owner`'s settings, and these curves' inputs. With `rng`, wide ones too."""
    batches = gather(check_curves(owner, X, reset=True), times)
    lengths = [batch.values.shape[2] for batch in batches]
    typical = int(np.median(np.repeat(lengths, [len(batch.cases) for batch in batches])))
    n_channels, grids = batches[0].values.shape[1], batches[0].times
    automatic = min(typical, np.clip(400 // n_channels, 4, 20))
    shared = len(batches) == 1 and (grids is None or len(grids) == 1)
    extras: dict[str, Any] = {"is_falling": (shared and falls(times)) or None}
    if takes_duration and times is not None:
        durations = np.concatenate([np.ptp(batch.times, axis=1) for batch in batches])  # type: ignore[arg-type]
        extras["has_duration"] = bool(np.ptp(durations) > 1e-9 * durations.max()) or None
    if covariates is not None:
        table = covariate_table(covariates, sum(len(batch.cases) for batch in batches))
        kinds = choose_kinds(table, list(table.columns), warnings.warn)
        extras["covariates"] = Columns(learn_columns(table, kinds), table.has_names)
    basis = Basis(
        owner.basis, int(automatic if owner.n_basis == "auto" else owner.n_basis), n_channels,
        typical, times is not None, owner.domain, lengths[0] if shared else None,
        grids[0] if shared and grids is not None else None, **column_names(owner), **extras,
    )  # fmt: skip
    if rng is not None:
        # This names any curve that is at fault.
        basis.expand(batches, threads)
        basis = _with_wide_inputs(basis, batches, rng)
    return basis, next(basis.blocks(batches, covariates, threads, is_whole=True))


class BasisExpansion(TransformerMixin, Saveable):
    """Expands curves in orthonormal functions on [0, 1], by integration.

    Curves are an array (cases, channels, time) or (cases, time), or a list of (channels, time)
    arrays of any lengths. NaN marks a gap, which is bridged by a straight line. Each sample stands
    for the cell of time nearest to it: equal cells, unless `times` gives one grid or one a case.

    The result is (cases, channels * n_basis), channel by channel.

    Parameters
    ----------
    basis : "legendre", "walsh", "fourier" or "cosine"
        Walsh functions are in sequency order. Fourier's order is 1, sin, cos, sin, ...
    n_basis : int or "auto"
        Terms for each channel. "auto" chooses by the curves' length and channels.
    domain : (start, end) or None
        The span of `times` that becomes [0, 1]. None takes each case's first and last time.

    Attributes
    ----------
    n_basis_, n_channels_ : int
    length_ : int or None
        The samples in each training curve, if they all had one grid.
    times_ : array or None
        That grid, if `times` gave it.
    """

    _rules: ClassVar[dict] = CURVE_RULES
    n_basis_ = property(lambda self: self._model.n_terms)
    n_channels_ = property(lambda self: self._model.n_channels)
    length_ = property(lambda self: self._model.length)
    times_ = property(lambda self: self._model.times)

    def __init__(
        self, basis: str = "legendre", n_basis: int | str = "auto", *, domain: Any = None
    ) -> None:
        self.basis = basis
        self.n_basis = n_basis
        self.domain = domain

    def fit(self, X: Any, y: Any = None, times: Any = None) -> Self:
        self.fit_transform(X, times=times)
        return self

    def fit_transform(self, X: Any, y: Any = None, times: Any = None) -> NDArray[np.float64]:
        check_settings(self)
        with all_or_nothing(self):
            self._model, coefficients = fit_basis(self, X, times, count_threads_like_blas)
        return coefficients

    def transform(self, X: Any, times: Any = None, covariates: Any = None) -> NDArray[np.floating]:
        return self._model.encode(check_curves(self, X), times, count_threads_like_blas, covariates)

    def inverse_transform(self, X: ArrayLike, times: Any = None) -> NDArray[np.float64]:
        """The curves that coefficients stand for, on the training grid or at `times`.

        The result is (cases, time) if the training curves were, and else (cases, channels, time).
        """
        basis, is_sound = self._model, is_plain(X, (2,)) and is_finite(np.asarray(X))
        coefficients = np.asarray(X) if is_sound else check_array(X, dtype=np.float64)
        if (width := coefficients.shape[1]) != basis.width:
            raise ValueError(f"Expected {basis.width} coefficients a case, got {width}.")
        curves = basis.synthesise(coefficients[:, : basis.n_coefficients], times)
        return curves if basis.n_columns is None else curves[:, 0]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        basis = self._model
        if "n_features_in_" in vars(self):
            # Only for its check of the names that were given.
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(basis.input_names, object)

    def _restore(self, model: Basis) -> None:
        check_parts(front_end=isinstance(model, Basis))
        self._model = model
        self._restore_columns(model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


class CurveFeatures(BasisExpansion):
    """All that a default process network may draw on, for use with any other estimator.

    The result has the coefficients of `BasisExpansion`; the duration, if `times` shows that it
    varies; the means of short cells of time; and thousands of features from filters that slide
    along the curve at many scales. Standardise them, and give them to a model with a penalty.
    """

    _rules: ClassVar[dict] = CURVE_RULES | {"random_state": RUNNING["random_state"]}

    def __init__(
        self,
        basis: str = "legendre",
        n_basis: int | str = "auto",
        *,
        domain: Any = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(basis, n_basis, domain=domain)
        self.random_state = random_state

    def fit_transform(self, X: Any, y: Any = None, times: Any = None) -> NDArray[np.float64]:
        check_settings(self)
        with all_or_nothing(self):
            rng = make_rng(self.random_state)
            self._model, inputs = fit_basis(
                self, X, times, count_threads_like_blas, None, True, rng
            )
        return inputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
