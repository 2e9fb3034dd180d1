"""The fit and the forward call that every estimator shares."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastqnn_kernels.data.calibration import calibrate
from fastqnn_kernels.data.features import Survey
from fastqnn_kernels.data.losses import Squared
from fastqnn_kernels.data.samples import Samples, Scaling
from fastqnn_kernels.model.architecture import Architecture
from fastqnn_kernels.settings import Goal, Stopping

from .._fit.automatic import deep_widths
from .._fit.encoding import name_wild_inputs, without_wild_targets
from .._fit.error_bars import held_out_errors, spread_of_run
from .._fit.lesson import Learner
from .._fit.plan import Plan
from .._fit.problem import Problem, middle_last
from .._fit.readouts import train_on_curves
from .._fit.reporting import Reporter
from .._fit.solvers.base import Solver
from .._fit.solvers.genetic import GeneticSolver
from .._fit.solvers.levenberg_marquardt import LevenbergMarquardt
from .._fit.stream import learn_batch, memory_of
from .._fit.train import train
from .._model.columns import Columns, Numbers
from .._model.curves import Basis
from .._model.model import Link, Model, check_parts, fill_new_gaps
from .._model.network import Network
from .._support.rules import check_settings
from .._support.threads import count_threads, single_threaded_blas
from . import checks, large, settings, tables
from .saving import Saveable

_ASKED_STOPS = ("target_error", "callback")
_DEFAULT_TOL = 1e-7
#: From a fitted front end, or None to fit one: that front end, the network's inputs and y.
Read = Callable[[Any], tuple[Any, NDArray, NDArray]]


class NetworkEstimator(Saveable):
    """Holds one `Model` once fitted. The settings are described in `QNNRegressor`."""

    _rules: ClassVar[dict] = settings.RULES
    _recorded = ("history_", "n_iter_", "stop_reason_", "alpha_", "n_members_", "_start_jumps")
    _has_classes: ClassVar[bool]
    _losses: ClassVar[dict[str, type[Squared]]]
    _usual_scaling: ClassVar[str] = "standard"
    _front_ends: ClassVar[tuple[type, ...]] = (Numbers, Columns)

    loss: str
    n_jobs: int | None
    n_members_: int
    _start_jumps: NDArray
    n_hidden: Any
    n_levels: int
    slope: float
    jump_span: float
    activation: str
    output_bias: bool
    scaling: str | None
    init: Any
    solver: str | Solver
    alpha: Any
    n_members: Any
    max_iter: int | None
    tol: float
    target_error: float | None
    error_measure: str
    n_iter_no_change: int
    dtype: Any
    warm_start: bool
    random_state: Any
    callback: Any
    verbose: int

    def _store(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update({name: arguments[name] for name in self._rules})

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train on raw inputs `X` (K, d). A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        sample_weight : array (K,), optional
            A weight of 2 counts as the row twice, and 0 as no row.
        groups : array (K,), optional
            Rows that belong together, such as the frames of one recording. `alpha="auto"` never
            trains a member on some rows of a group and scores it on the others.
        X_val, y_val : arrays, optional
            Held-out rows. They choose the automatic penalty or, at a fixed one, end training early.
            Either way the best weights are restored.
        """
        held_out = (
            partial(self._read, X_val, y_val) if checks.has_validation(X_val, y_val) else None
        )
        if chunks := large.chunks_of(self, X, y, sample_weight, groups):
            return large.fit_chunks(self, chunks, held_out)
        return self._fit(partial(self._read, X, y), sample_weight, groups, held_out)

    def _fit(
        self,
        read: Any,
        sample_weight: Any,
        groups: Any,
        held_out: Read | None,
        far_rows: Any = None,
    ) -> Self:
        check_settings(self)
        last = vars(self).get("_model") if self.warm_start else None
        if last and self.n_members_ > 1:
            raise ValueError(
                f"warm_start continues one member, but the last fit had {self.n_members_}. Set "
                "warm_start before the first fit."
            )
        with checks.all_or_nothing(self), single_threaded_blas():
            if far_rows is None:
                front_end, X, y = read(last and last.front_end)
                link, samples = self._samples(X, y, sample_weight, last and last.link, True)
            else:
                front_end, link, samples = far_rows.stand_in
            validation = None
            if held_out is not None:
                validation = self._samples(*held_out(front_end)[1:], None, link, False)[1]
                if (found := validation.targets.shape[1:]) != (wanted := samples.targets.shape[1:]):
                    raise ValueError(f"y_val has {found[0]} outputs, but y has {wanted[0]}.")
            if groups is not None:
                groups = checks.check_groups(groups, len(samples.X))
            job = partial(
                self._train, front_end, link, samples, groups, validation, bool(last), far_rows
            )
            model = job(self.target_error)
            # A target that no penalty at all can reach asks for the noise to be fitted.
            is_missed = self.target_error is not None and self.stop_reason_ not in _ASKED_STOPS
            if is_missed and self._fixed_alpha(bool(last), None) is None:
                model = job(None)
            self._model = model
        return self

    def _train(
        self, front_end: Any, link: Link, samples: Samples, groups: Any,
        validation: Samples | None, continuing: bool, far_rows: Any, target_error: float | None,
    ) -> Model:  # fmt: skip
        solver = settings.resolve_solver(self.solver)
        if isinstance(solver, GeneticSolver) and not solver.polish and self.tol > _DEFAULT_TOL:
            raise ValueError(
                "tol limits the gradient, which a search does not have. Use target_error."
            )
        init = self.network_ if continuing else settings.resolve_init(self.init)
        alpha = self._fixed_alpha(continuing, target_error)
        n_members = self._count_members(samples, alpha, isinstance(init, Network))
        if isinstance(init, Network) and init.n_inputs == front_end.width:
            samples = samples._replace(X=fill_new_gaps(front_end, init, samples.X))
        rng, is_open, survey = checks.make_rng(self.random_state), self._is_open(alpha), None
        whole, n_narrow = (samples, validation), front_end.n_narrow
        if is_wide := n_narrow < front_end.width:
            samples = samples.first_columns(n_narrow)
            validation = validation and validation.first_columns(n_narrow)
        is_open = is_open and not (
            isinstance(front_end, Basis) and n_narrow == front_end.n_coefficients
        )
        is_plain = not (front_end.n_categories.any() or np.isnan(samples.X.min()))
        if is_open or not (is_plain or isinstance(init, Network)):
            if self.scaling not in ("standard", self._usual_scaling):
                raise ValueError(
                    f"Categories and gaps need scaling='standard', got {self.scaling!r}."
                )
            survey = Survey(samples, front_end.n_categories, rng)
            name_wild_inputs(survey, front_end.input_names)
        if (is_open or is_wide) and not self._has_classes and self.loss != "huber":
            samples = without_wild_targets(
                samples, survey or Survey(samples, front_end.n_categories, rng)
            )
        # Weights count as repeats, but not to the point of dwarfing the damping or overflowing.
        unit = samples.weights.sum() / (far_rows.n_samples if far_rows else len(samples.X))
        if alpha is not None and 1e-3 <= unit <= 1e3:
            unit = 1.0
        if unit != 1:
            samples = samples._replace(weights=samples.weights / unit)
        architecture = self._architecture(samples, link, init)
        settings.check_size(architecture, n_members)
        dtype = self._precision(alpha, continuing)
        problem = self._problem(architecture, front_end, samples, init, continuing, dtype, survey)
        if validation is not None and np.isnan(validation.X.min()):
            source = survey or (problem.encoders and problem.encoders[0])
            new_gaps = np.isnan(validation.X) & ~(source.has_gaps if source else np.False_)
            validation = validation._replace(
                X=np.where(new_gaps, problem.inputs.offset, validation.X)
            )
        target = -np.inf if target_error is None else target_error
        stopping = Stopping(self.tol, target / unit if self.error_measure == "sum" else target)
        plan = Plan(
            problem, solver, stopping, samples, groups, validation, init, n_members,
            self.max_iter, self.n_iter_no_change, count_threads(self.n_jobs), self.n_jobs,
            survey, is_open, far_rows and far_rows._replace(unit=unit),
        )  # fmt: skip
        with Reporter(self.callback, self.verbose) as reporter:
            if is_wide:
                wide = [own.X[:, n_narrow:] for own in whole if own]
                front_end, trained = train_on_curves(plan, front_end, wide, rng, reporter)
            else:
                trained = train(plan, None if alpha is None else alpha / unit, rng, reporter)
        memory = memory_of(whole[0]._replace(X=whole[0].X[:, : front_end.width]))
        self.history_ = {
            name: values * unit if name in ("error", "variance", "alpha") else values
            for name, values in trained.history.items()
        }
        self.n_iter_, self.stop_reason_ = len(self.history_["error"]), trained.stop_reason
        self.alpha_, self.n_members_ = float(trained.alpha * unit), len(trained.network.widths)
        shape = problem.goal.start_jumps[:, :1], sum(trained.network.widths[0])
        self._start_jumps = (
            np.repeat(*shape, axis=1) if is_open or is_wide else problem.goal.start_jumps
        )
        spread: Any = None
        if not self._has_classes and trained.scored is not None:
            errors = held_out_errors(trained.network, trained.samples, *trained.scored)
            spread = calibrate(
                trained.samples, errors, front_end.n_categories == 0, front_end.width
            )
        elif not self._has_classes:
            rows, penalty = (samples, trained.alpha) if validation is None else (validation, None)
            spread = spread_of_run(trained.network, rows, penalty, front_end.n_categories == 0)
        return Model(front_end, trained.network, link, spread, memory)

    def _partial_fit(self, read: Read, sample_weight: Any, link: Link | None = None) -> Self:
        """`link` is for a classifier's first batch."""
        check_settings(self)
        last = vars(self).get("_model")
        if last and last.memory is None:
            raise ValueError("A model from a version 1 file cannot take new rows. Fit it again.")
        if not isinstance(settings.resolve_solver(self.solver), LevenbergMarquardt):
            raise ValueError(
                f"partial_fit takes its own Gauss-Newton steps, not solver={self.solver!r}."
            )
        with checks.all_or_nothing(self), single_threaded_blas():
            front_end, X, y = read(last and last.front_end)
            link, batch = self._samples(X, y, sample_weight, last.link if last else link, False)
            if np.isinf(X).any():
                raise ValueError("Input X contains infinity.")
            n_outputs = len(link.classes) if self._has_classes else batch.targets.shape[1]
            if last and n_outputs != last.network.n_outputs:
                raise ValueError(
                    f"y has {n_outputs} outputs, but the model has {last.network.n_outputs}."
                )
            seed = int(checks.make_rng(self.random_state).integers(2**63))
            self._model = model = learn_batch(
                last, front_end, link, batch, self._learner(n_outputs), seed
            )
            self.n_members_ = len(model.network.widths)
            if model.memory.frozen is None:
                self.history_, self.stop_reason_ = (
                    {"error": np.array([model.memory.usual_loss])},
                    "max_iter",
                )
                self.n_iter_, self.alpha_ = (
                    vars(self).get("n_iter_", 0) + 1,
                    0.0 if self.alpha == "auto" else float(self.alpha),
                )
                self._start_jumps = middle_last(
                    model.network._architectures()[0].jumps(model.network.values)
                )
        return self

    def _learner(self, n_outputs: int) -> Learner:
        widths = deep_widths(n_outputs) if isinstance(self.n_hidden, str) else self.n_hidden
        shape = Architecture(
            0, tuple(map(int, widths if np.iterable(widths) else [widths])), int(self.n_levels),
            n_outputs, float(self.slope), self.activation,
        )  # fmt: skip
        return Learner(
            shape,
            self._first_jumps(),
            self._losses[self.loss],
            self._precision(None, False),
            self._leaves_precision,
            None if self.alpha == "auto" else float(self.alpha),
            self.max_iter,
        )

    def _first_jumps(self) -> NDArray:
        n = self.n_levels
        return self.jump_span * ((2 * np.arange(n) - (n - 1)) / max(1, n - 1))

    @property
    def _leaves_precision(self) -> bool:
        return isinstance(self.dtype, str) and self.dtype == "auto"

    def _is_open(self, alpha: float | None) -> bool:
        """Whether nothing that the user has set says what kind of network to train."""
        plain = {
            "n_hidden": "auto",
            "activation": "tanh",
            "scaling": self._usual_scaling,
            "solver": "lm",
        }
        return (
            alpha is None
            and all(
                isinstance(getattr(self, k), str) and getattr(self, k) == v
                for k, v in plain.items()
            )
            and self.init is self.max_iter is None
            and self.output_bias
            and not self.warm_start
        )

    def _fixed_alpha(self, continuing: bool, target_error: float | None) -> float | None:
        """None where the path is to choose it."""
        if self.alpha != "auto":
            return float(self.alpha)
        solver = settings.resolve_solver(self.solver)
        if not isinstance(solver, LevenbergMarquardt) or target_error is not None:
            return 0.0
        return self.alpha_ if continuing else None

    def _count_members(self, samples: Samples, alpha: float | None, from_network: bool) -> int:
        alone = self.warm_start or from_network
        if self.n_members == "auto":
            return (
                settings.automatic_members(samples, self._is_open(alpha))
                if alpha is None and not alone
                else 1
            )
        if alone and self.n_members > 1:
            raise ValueError(
                f"warm_start and a starting network continue one member; got n_members="
                f"{self.n_members}."
            )
        return int(self.n_members)

    def _precision(self, alpha: float | None, continuing: bool) -> np.dtype:
        if not self._leaves_precision:
            return np.dtype(self.dtype)
        if continuing:
            return self.network_.dtype
        return np.dtype(np.float32 if alpha is None else np.float64)

    def _architecture(self, samples: Samples, link: Link, init: Any) -> Architecture:
        n_outputs = len(link.classes) if self._has_classes else samples.targets.shape[1]
        widths = self.n_hidden
        if isinstance(widths, str):
            automatic = settings.automatic_width(samples, n_outputs)
            widths = init.architecture.widths if isinstance(init, Network) else automatic
        n_inputs = samples.X.shape[1]
        if isinstance(init, Network) and init.n_inputs == n_inputs:
            n_inputs = init.n_features
        return Architecture(
            n_inputs, tuple(map(int, widths if np.iterable(widths) else [widths])),
            int(self.n_levels), n_outputs, float(self.slope), self.activation,
            bool(self.output_bias),
        )  # fmt: skip

    def _problem(
        self, shape: Architecture, front_end: Any, samples: Samples, init: Any, continuing: bool,
        dtype: np.dtype, survey: Survey | None,
    ) -> Problem:  # fmt: skip
        kind, outputs = self._losses[self.loss], Scaling.identity(shape.n_outputs)
        loss = kind(outputs if self._has_classes else kind.measure(*samples[1:]))
        if isinstance(init, Network):
            source = "The network that warm_start continues" if continuing else "The init network"
            settings.check_same_shape(shape, init, source)
            if init.output_activation != loss.output_activation:
                raise ValueError(
                    f"{source} has output_activation={init.output_activation!r}, which does not "
                    f"suit loss={self.loss!r}."
                )
            inputs = Scaling.given(init.input_offset, init.input_scale)
            outputs = Scaling.given(init.output_offset, init.output_scale)
            jumps = self._start_jumps if continuing else middle_last(shape.jumps(init.parameters))
        else:
            inputs = survey.scaling if survey else self._input_scaling(front_end, samples)
            outputs = outputs if self.scaling is None else loss.natural
            jumps = middle_last(self._first_jumps()[:, None].repeat(shape.n_hidden, axis=1))
        units = loss.units(outputs, self.error_measure)
        goal = Goal(loss.trained(outputs), 0.0, jumps, units, self.error_measure)
        encoders = (init.encoder,) * 2 if isinstance(init, Network) and init.encoder else None
        return Problem(
            shape,
            loss,
            goal,
            inputs,
            outputs,
            dtype,
            encoders,
            follows_input=self._leaves_precision,
        )

    def _input_scaling(self, front_end: Any, samples: Samples) -> Scaling:
        return Scaling.measure(samples.X, samples.weights, self.scaling)

    def _read(self, X: Any, y: Any, front_end: Any) -> tuple[Any, NDArray, NDArray]:
        return tables.read_for_fit(self, X, y, front_end, numeric=not self._has_classes)

    def _samples(
        self, X: NDArray, y: NDArray, sample_weight: Any, link: Any, trains: bool
    ) -> tuple[Link, Samples]:
        """`link` is None, or the one that these targets must fit."""
        raise NotImplementedError

    def _inputs(self, X: Any) -> NDArray:
        return tables.read_inputs(self, X, self._model.front_end)

    def _answer(self, call: Callable, X: Any) -> Any:
        """`call` is a method of `Model`. Dask's rows stay where they are, and get a Dask array."""
        if type(X) is not np.ndarray and hasattr(type(X), "__dask_graph__"):
            return large.answer_lazily(self, call, X)
        return call(self._model, self._inputs(X), self.n_jobs)

    def network_inputs(self, X: Any) -> NDArray:
        """The rows that `network_` takes: numbers, with a category as its place in a list."""
        return fill_new_gaps(self._model.front_end, self.network_, self._inputs(X))

    def input_gradients(self, X: Any) -> NDArray[np.float64]:
        """The slopes of the predictions, or of the probabilities, over the raw inputs.

        (K, d) if the targets were 1-D values, and otherwise (K, M, d). A category or a gap has a
        slope of 0, and a date's is for one second.
        """
        return self._answer(Model.gradients, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = self._front_ends != (Basis,)
        return tags

    @property
    def network_(self) -> Network:
        return self._model.network

    def _restore(self, model: Model) -> None:
        network = model.network
        n_units = sum(map(sum, network.widths))
        check_parts(
            front_end=isinstance(model.front_end, self._front_ends),
            link=self._has_classes == (model.link.classes is not None),
            jumps=self.n_members_ > 1 or self._start_jumps.shape == (network.n_levels, n_units),
        )
        self._model = model
        self._restore_columns(model.front_end)
