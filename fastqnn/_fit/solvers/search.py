"""A search is a scoreboard and a series of step rules, each of which runs until it is spent."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastqnn_kernels.dispatch import kernels_for

# Beyond this a covariance takes longer to learn than a search lasts, and costs the square.
_MOST_COVARIED = 100
_MOST_HEIGHTS = 1 << 22
# Steps, as heights: from anywhere, from a user's start, and for a network.
_WIDE_STEP, _NEAR_STEP, _NETWORK_STEP = 0.4, 0.1, 0.15
# Points along each variable, and the variables that may fail before a sweep gives up.
_AXIS_POINTS, _AXIS_PATIENCE = 100, 3


class Search:
    def __init__(
        self, low: NDArray, high: NDArray, free: NDArray, whole: NDArray, start: NDArray | None,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        """It runs in the precision of `low`. `free` and `whole` list variables."""
        self.kernels, self.start, self.rng = kernels_for(low.dtype), start, rng
        self.board = self.kernels.Scoreboard(
            low, high, free, whole, start, int(rng.integers(2**63))
        )
        self._rule: Any = None
        self.is_constrained = False

    def follow(self, rules: Iterator) -> "Search":
        self._rules = rules
        return self

    @property
    def rule(self) -> Any:
        while self._rule is None or self._rule.is_spent:
            self._rule = next(self._rules)
        return self._rule

    def strategy(self, size: int, heights: NDArray, step: float, mutation: float) -> Any:
        is_small = self.board.n_free <= _MOST_COVARIED
        kind = self.kernels.CovarianceRule if is_small else self.kernels.LeaningRule
        return kind(self.board, size, heights, step, mutation)


def even_generations(search: Search, population: int, mutation: float) -> Iterator:
    """The default rule for a network, whose `max_iter` counts generations of one size."""
    while True:
        yield (opening := search.kernels.Chains(search.board, population))
        heights = search.board.heights(opening.found)
        yield search.strategy(3 * population, heights, _NETWORK_STEP, mutation)


class GrowingGenerations:
    """The default rule for a function, whose budget counts evaluations."""

    def __init__(self, search: Search, population: int | None, mutation: float) -> None:
        self.search, self.board, self.rng, self.mutation = (
            search,
            search.board,
            search.rng,
            mutation,
        )
        self.n, self.cells = search.board.n_free, search.board.cells()
        self.fewest = 2 * round(2 + 1.5 * np.log(self.n))
        self.size = 3 * population if population else 2 * self.fewest

    @property
    def best_heights(self) -> NDArray:
        return self.board.heights(self.board.best_point)

    def polish(self, heights: NDArray) -> Any:
        most = min(1000 * self.n, self.board.budget // 2)
        return self.search.kernels.Polish(self.board, heights, most, self.search.is_constrained)

    def descent(self, size: int, heights: NDArray, step: float, holds: bool = False) -> Iterator:
        """A strategy crawls along the edge of a constraint, so there it hands over early."""
        rule = self.search.strategy(size, heights, step, self.mutation)
        if holds:
            rule.hold_whole_numbers()
        if hands_over := self.search.is_constrained and not self.cells.all():
            rule.least_spread = step / 50
        yield rule
        if hands_over:
            yield self.polish(self.board.heights(rule.found))

    def sweeps(self) -> Iterator:
        """One variable at a time, for as long as that finds other hollows."""
        while True:
            order = self.rng.permutation(self.n)
            yield (
                axes := self.search.kernels.Axes(self.board, order, _AXIS_POINTS, _AXIS_PATIENCE)
            )
            if not axes.n_gains:
                return
            yield self.polish(self.best_heights)

    def neighbours(self) -> Iterator:
        """Move a whole variable by one and let the real ones follow, until none of a few gains."""
        whole, is_gain = np.flatnonzero(self.cells), not self.cells.all()
        while is_gain and len(whole):
            start, before = self.best_heights, self.board.best
            for move in self.rng.permutation(2 * len(whole))[:8]:
                heights, k = start.copy(), whole[move // 2]
                heights[k] = start[k] + self.cells[k] * (-1) ** move
                if abs(heights[k]) < 1:
                    yield from self.descent(self.fewest, heights, _NEAR_STEP, holds=True)
                if is_gain := self.board.best != before:
                    break

    def __iter__(self) -> Iterator:
        board, start, step, is_smooth = self.board, self.search.start, _NEAR_STEP, False
        yield (opening := self.search.kernels.Chains(board, -(-self.size // 3)))
        if start is None:
            start, step = opening.found, _WIDE_STEP
        if not self.cells.any():
            yield (first := self.polish(board.heights(start)))
            if first.record["value"] < np.inf:
                start, is_smooth = first.found, not self.search.is_constrained
        yield from self.descent(self.size, board.heights(start), step)
        size, swept = self.size, None
        while True:
            if swept != board.best:
                yield from self.sweeps()
                yield from self.neighbours()
                if self.search.is_constrained and not self.cells.all():
                    # The barrier keeps the polish a little way from the edge.
                    last = self.search.strategy(self.fewest, self.best_heights, 1e-5, self.mutation)
                    last.hold_whole_numbers()
                    yield last
                swept = board.best
            began = board.evaluations
            # A population that the budget cannot see through is wasted.
            affordable = 2 * int((board.budget - began) / (120 * self.n**0.5))
            largest = max(self.size, min(_MOST_HEIGHTS // self.n, 4096))
            if restarts := affordable >= self.fewest:
                size = min(2 * size, affordable, largest)
                yield from self.descent(size, self.rng.uniform(-0.8, 0.8, self.n), _WIDE_STEP)
            # Short runs get a third as much: they suit a few wide hollows, or a rough one.
            end = board.evaluations + 1 + (board.evaluations - began) // 3
            while board.evaluations < end:
                if is_smooth and restarts:
                    yield self.polish(self.rng.uniform(-1, 1, self.n))
                else:
                    step = 10 ** self.rng.uniform(-2, -0.5)
                    yield self.search.strategy(self.fewest, self.best_heights, step, self.mutation)
