"""The interface of every compiled `network_<precision>_<level>` module."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import ArrayLike, NDArray

from .model.architecture import Architecture, Member
from .model.encoder import Encoder
from .model.lookup import Lookup
from .model.spread import Spread
from .settings import Goal, Stopping

class Predictor:
    def __init__(
        self,
        members: list[Member],
        encoder: Encoder | None,
        lookup: Lookup | None,
        inputs: NDArray,
        outputs: NDArray,
        readout: int,
        count_threads: Callable[[int | None], int],
    ) -> None: ...
    def handle(self, narrow: NDArray | None = None) -> NDArray: ...
    def run(
        self,
        x: ArrayLike,
        out: NDArray | None,
        readout: int,
        n_jobs: int | None,
        wide: bool,
        wants_gradients: bool = False,
    ) -> NDArray: ...

class SpreadPredictor:
    def __init__(
        self,
        spread: Spread,
        bend: float,
        farthest: float,
        count_threads: Callable[[int | None], int],
    ) -> None: ...
    def run(self, inputs: NDArray, means: NDArray, n_jobs: int | None) -> NDArray: ...

class Evaluator:
    n_rows: int
    n_tiles: int
    n_free: int
    n_parameters: int
    total_weight: float
    def score(self, parameters: NDArray) -> tuple[float, float]: ...
    def gradient(self, parameters: NDArray) -> NDArray: ...
    def variance_and_gradient(self, parameters: NDArray) -> tuple[float, NDArray]: ...

class TileEvaluator(Evaluator):
    def __init__(
        self,
        architecture: Architecture,
        goal: Goal,
        tiles: NDArray,
        spans: NDArray,
        n_threads: int,
        cache_bytes: int,
        check: Callable[[], object] | None = None,
    ) -> None: ...

class ChunkEvaluator(TileEvaluator):
    def __init__(
        self,
        architecture: Architecture,
        goal: Goal,
        n_rows: int,
        total_weight: float,
        total: Callable[[tuple], NDArray],
        n_threads: int,
    ) -> None: ...

class Gram:
    def __init__(self, evaluator: Evaluator) -> None: ...
    def update(self, parameters: NDArray) -> NDArray: ...
    def to_array(self) -> NDArray: ...

class Step:
    def __init__(self, evaluator: Evaluator) -> None: ...
    def step_at(self, parameters: NDArray, damping: float) -> NDArray | None: ...

class Preconditioner:
    def __init__(self, evaluator: Evaluator) -> None: ...
    def apply_at(self, parameters: NDArray, ridge: float, values: NDArray) -> NDArray | None: ...

class ConjugateStep(Step):
    def __init__(self, evaluator: Evaluator, tolerance: float, max_products: int) -> None: ...

class JumpSearch:
    rate: float
    def __init__(self, evaluator: Evaluator, rules: Any, rate: float, interval: int) -> None: ...

class Trainer:
    damping: float
    @property
    def parameters(self) -> NDArray: ...
    def advance(self, n_iterations: int) -> tuple[NDArray, str | None]: ...

class LevenbergMarquardt(Trainer):
    jumps: JumpSearch | None
    def __init__(
        self,
        step: Step,
        jumps: JumpSearch | None,
        parameters: NDArray,
        stopping: Stopping,
        rules: Any,
        damping: float,
    ) -> None: ...

class Descent(Trainer):
    def __init__(
        self,
        evaluator: Evaluator,
        parameters: NDArray,
        stopping: Stopping,
        rate: float,
        jump_rate: float,
        momentum: float,
        penalised: bool,
    ) -> None: ...

class BatchSteps:
    def __init__(
        self, evaluator: Evaluator, alpha: float, penalties: NDArray, rate: float, momentum: float
    ) -> None: ...
    def centre_on(self, parameters: NDArray) -> None: ...
    def run(self, parameters: NDArray, order: NDArray, n_averaged: int) -> NDArray: ...

class ThresholdSearch:
    gains: Any
    def __init__(
        self, bins: NDArray, weights: NDArray, least_evidence: float, rate: float
    ) -> None: ...
    def unevenness(self, residuals: NDArray, n_bins: int) -> NDArray: ...
    def add_tree(self, residuals: NDArray, depth: int) -> int: ...

class Population(Trainer):
    def __init__(
        self, evaluators: list[Evaluator], parameters: NDArray, stopping: Stopping, n_variables: int
    ) -> None: ...
    def begin(self, n_generations: int) -> tuple[NDArray, int, int]: ...
    def end(self) -> None: ...

class Kernels(Protocol):
    MAX_ORDER: int
    RECORD_NAMES: tuple[str, ...]
    Predictor: type[Predictor]
    SpreadPredictor: type[SpreadPredictor]
    TileEvaluator: type[TileEvaluator]
    ChunkEvaluator: type[ChunkEvaluator]
    LayerGram: type[Gram]
    FactoredGram: type[Gram]
    Preconditioner: type[Preconditioner]
    WholeStep: type[Step]
    SchurStep: type[Step]
    DualStep: type[Step]
    ConjugateStep: type[ConjugateStep]
    JumpSearch: type[JumpSearch]
    LevenbergMarquardt: type[LevenbergMarquardt]
    Descent: type[Descent]
    Population: type[Population]
    BatchSteps: type[BatchSteps]
    ThresholdSearch: type[ThresholdSearch]
    def encode_rows(self, encoder: Encoder, inputs: NDArray) -> NDArray: ...
    def answer_request(self, evaluator: Evaluator, request: tuple) -> NDArray: ...
    def bin_rows(self, values: NDArray, edges: NDArray) -> NDArray: ...
    def column_statistics(self, values: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]: ...
    def fingerprints(self, values: NDArray, offsets: NDArray, direction: NDArray) -> NDArray: ...
    def fill_tiles(
        self,
        tiles: NDArray,
        first_row: int,
        values: NDArray,
        order: NDArray,
        counts: NDArray,
        offsets: NDArray,
        scales: NDArray,
        encoder: Encoder | None = None,
    ) -> None: ...
    def solve_damped(
        self, gram: NDArray, damping: float, vector: NDArray, n_threads: int
    ) -> bool: ...
    def explicit_jacobian(self, evaluator: Evaluator, parameters: NDArray) -> NDArray: ...
    # Only in the float64 builds.
    def expand(
        self,
        basis: str,
        n_terms: int,
        curves: NDArray,
        times: NDArray | None,
        count_threads: Callable[[], int],
    ) -> NDArray: ...
    def cell_integrals(
        self, basis: str, n_terms: int, length: int, times: NDArray | None
    ) -> NDArray: ...
    def margins(self, scores: NDArray) -> NDArray: ...
    def group_means(self, values: NDArray, group_of: NDArray, kept: NDArray) -> NDArray: ...
    # Only in the float32 builds.
    def measure_voicing(self, signal: NDArray, length: int, hop: int, floor: float) -> NDArray: ...
    def cut_frames(
        self, signal: NDArray, starts: NDArray, window: NDArray, emphasis: float
    ) -> NDArray: ...
    def slide(
        self,
        curves: NDArray,
        groups: NDArray,
        weights: NDArray,
        levels: NDArray,
        out: NDArray,
        count_threads: Callable[[], int],
    ) -> None: ...
    def linear_prediction(self, frames: NDArray, order: int) -> NDArray: ...
    def cepstra(
        self,
        spectra: NDArray,
        bank: NDArray,
        corners: NDArray,
        cosines: NDArray,
        n_coefficients: int,
        floor: float,
    ) -> NDArray: ...
