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

class Scoreboard:
    n_variables: int
    n_free: int
    generations: int
    evaluations: int
    budget: int
    target: float
    #: "violation" and "value".
    best: dict[str, float]
    best_point: NDArray
    is_over: bool
    def __init__(
        self,
        low: NDArray,
        high: NDArray,
        free: NDArray,
        whole: NDArray,
        start: NDArray | None,
        seed: int,
    ) -> None: ...
    def heights(self, point: NDArray) -> NDArray: ...
    def cells(self) -> NDArray: ...

class Rule:
    size: int
    record: dict[str, float]
    found: NDArray
    is_spent: bool
    def ask(self) -> NDArray: ...
    def tell(self, values: NDArray, limits: NDArray | None = None) -> None: ...
    def evolve(self, scorer: int, context: int, n_generations: int) -> tuple[int, bool]: ...
    def serve(self, trial: NDArray, bests: NDArray) -> int: ...

class Chains(Rule):
    def __init__(self, board: Scoreboard, n_chromosomes: int) -> None: ...

class FixedStep(Rule):
    def __init__(
        self, board: Scoreboard, n_chromosomes: int, step: float, mutation: float
    ) -> None: ...

class BinaryRule(Rule):
    def __init__(self, board: Scoreboard, n_chromosomes: int) -> None: ...

class Strategy(Rule):
    least_spread: float
    def __init__(
        self, board: Scoreboard, size: int, heights: NDArray, step: float, mutation: float
    ) -> None: ...
    def hold_whole_numbers(self) -> None: ...

class Polish(Rule):
    def __init__(
        self, board: Scoreboard, heights: NDArray, n_evaluations: int, has_barrier: bool
    ) -> None: ...

class Axes(Rule):
    n_gains: int
    def __init__(self, board: Scoreboard, order: NDArray, n_points: int, patience: int) -> None: ...

class Kernels(Protocol):
    MAX_ORDER: int
    NEXT_POINT: int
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
    Scoreboard: type[Scoreboard]
    Chains: type[Chains]
    FixedStep: type[FixedStep]
    BinaryRule: type[BinaryRule]
    CovarianceRule: type[Strategy]
    LeaningRule: type[Strategy]
    def rotate(
        self, phi: NDArray, theta: NDArray, best: NDArray, step: float, seed: int
    ) -> None: ...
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
    Polish: type[Polish]
    Axes: type[Axes]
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
    def degrade(
        self, powers: NDArray, echoes: NDArray, picks: NDArray, factors: NDArray, channels: tuple
    ) -> NDArray: ...
    def echoes_of(self, powers: NDArray, kept: float) -> NDArray: ...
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
