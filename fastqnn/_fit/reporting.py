"""What the user sees of a running fit, and how it is told to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .._model.network import Network


@dataclass(frozen=True)
class Progress:
    """What a `callback` receives. It may return True, or raise StopIteration, to end the fit."""

    iteration: int
    #: The latest entry of each array of `history_`.
    record: dict[str, float]
    _make_network: Callable[[], Network] = field(repr=False)

    @property
    def error(self) -> float:
        return self.record["error"]

    @property
    def network(self) -> Network:
        return self._make_network()


class Reporter:
    """The callback and the progress bar of one fit."""

    def __init__(self, callback: Callable | None = None, verbose: int = 0) -> None:
        self.callback = callback
        self.bar: Any = None
        if verbose:
            from tqdm.auto import tqdm

            self.bar = tqdm(desc="Training", unit="step")

    def begin(self, most_steps: int) -> None:
        if self.bar is not None:
            self.bar.reset(most_steps)

    def counted(self, steps: Sequence) -> Iterator:
        self.begin(len(steps))
        for step in steps:
            yield step
            if self.bar is not None:
                self.bar.update()

    @property
    def attentive(self) -> bool:
        return self.callback is not None or self.bar is not None

    def wants_stop(self, progress: Progress) -> bool:
        if self.bar is not None:
            self.bar.set_postfix(error=progress.error, refresh=False)
            self.bar.update(progress.iteration - self.bar.n)
        try:
            return self.callback is not None and bool(self.callback(progress))
        except StopIteration:
            return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if self.bar is not None:
            if error_type is None:
                self.bar.total = self.bar.n
            self.bar.close()
