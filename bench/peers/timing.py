"""Timing and reporting that all the comparisons share."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from joblib import cpu_count

CORES = cpu_count()
COMMAND = "import sys; from fastqnn._cli import main; sys.exit(main())"
# Long enough for a peer's idle threads to stop spinning on the cores.
_SETTLE_SECONDS = 0.15


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def race(*calls: Callable[[], object], rounds: int = 3, budget: float = 0.2) -> list[float]:
    """Seconds for each call: its best round's median. Rounds alternate, so noise is shared."""
    best = [np.inf] * len(calls)
    for _ in range(rounds):
        for i, call in enumerate(calls):
            time.sleep(_SETTLE_SECONDS)
            times = [seconds(call)]
            # Batches keep the clock's own cost out of very short calls.
            batch = 200 if times[0] < budget and seconds(call) < 2e-5 else 1
            deadline = time.perf_counter() + budget - times[0]
            while time.perf_counter() < deadline:
                started = time.perf_counter()
                for _ in range(batch):
                    call()
                times.append((time.perf_counter() - started) / batch)
            best[i] = min(best[i], float(np.median(times)))
    return best


def in_new_process(code: str, *arguments: object, **options: Any) -> str:
    command = [sys.executable, "-W", "ignore", "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def duration(value: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e9:.3g} ns"


def ratio(peer: float, ours: float, target: float | None = None) -> str:
    text = f"{peer / ours:.0f}x" if peer >= 20 * ours else f"{peer / ours:.1f}x"
    if target is None:
        return text
    return f"{text} ({'' if peer >= target * ours else 'MISSED '}target {target:g}x)"


def geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
