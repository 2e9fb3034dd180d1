"""Table 1 of Li, Cheng and Zeng (2009), and its plots of the steps and errors of each run."""

import time
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .._fit.solvers.genetic import BlochGA
from ..datasets import make_trig_patterns
from ..presets import walsh_pnn
from .report import Report


class Method(NamedTuple):
    solver: Any
    init: float
    #: Passes of the network over the six curves in one step.
    evaluations: int


_METHODS = {
    "BQGA, fixed step": Method("bqga", 10.0, 90),
    "BQGA, default step": Method(BlochGA(), 10.0, 90),
    "QGA": Method("qga", 10.0, 30),
    "backpropagation from [-10, 10]": Method("gd", 10.0, 1),
    "backpropagation from [-1, 1]": Method("gd", 1.0, 1),
    "LM from [-10, 10]": Method("lm", 10.0, 1),
}
_MEASURES = {"max": "largest error", "sum": "E"}
_COLUMNS = (
    "converged",
    "fewest steps",
    "mean steps",
    "mean evaluations",
    "worst error",
    "mean error",
    "mean seconds",
)
_PAPER = {
    "paper: BQGA": ("10/10", 398, 629.2, 629.2 * 90, 0.050, 0.050, 40.71),
    "paper: QGA": ("9/10", 509, 719.2, 719.2 * 30, 0.063, 0.051, 199.96),
    "paper: backpropagation": ("6/10", 673, 869.9, 869.9, 0.089, 0.059, 41.83),
}


def _count_evaluations(model: Any, method: Method) -> int:
    if method.solver != "lm" or not model.n_iter_:
        return model.n_iter_ * method.evaluations
    # Each refused trial multiplies the damping by 10, and each kept one divides it by 10.
    return 2 * model.n_iter_ + round(np.log10(model.history_["damping"][-1] / model.solver.damping))


def _run(name: str, measure: str, seed: int, n_jobs: int) -> dict[str, Any]:
    curves, targets = make_trig_patterns()
    method = _METHODS[name]
    model = walsh_pnn(
        method.solver, init=method.init, error_measure=measure, random_state=seed, n_jobs=n_jobs
    )
    started = time.perf_counter()
    model.fit(curves, targets)
    seconds, errors = time.perf_counter() - started, model.predict(curves) - targets
    return {
        "method": name,
        "measure": measure,
        "seed": seed,
        "converged": model.stop_reason_ == "target_error",
        "steps": model.n_iter_,
        "evaluations": _count_evaluations(model, method),
        "error": float(np.abs(errors).max() if measure == "max" else errors @ errors),
        "seconds": seconds,
    }


def _summary(runs: list[dict[str, Any]]) -> tuple:
    of = {key: np.array([run[key] for run in runs]) for key in runs[0]}
    return (
        f"{of['converged'].sum()}/{len(runs)}", int(of["steps"].min()), of["steps"].mean(),
        of["evaluations"].mean(), of["error"].max(), of["error"].mean(), of["seconds"].mean(),
    )  # fmt: skip


def reproduce(report: Report, quick: bool, seed: int, n_jobs: int) -> None:
    seeds = range(seed, seed + (2 if quick else 10))
    cases = tqdm([(name, measure) for measure in _MEASURES for name in _METHODS], "Running")
    for method in _METHODS.values():
        # Compiles, so that the times below are of the search alone.
        walsh_pnn(method.solver, max_iter=2).fit(*make_trig_patterns(32))
    runs = {
        (name, measure): [_run(name, measure, s, n_jobs) for s in seeds] for name, measure in cases
    }
    report.table("runs", [run for of_case in runs.values() for run in of_case])
    for measure, label in _MEASURES.items():
        summaries = {name: _summary(runs[name, measure]) for name in _METHODS} | _PAPER
        rows = [
            {"method": name, **dict(zip(_COLUMNS, values, strict=True))}
            for name, values in summaries.items()
        ]
        report.table(f"table1_{measure}", rows, f"Table 1, stopping when {label} <= 0.05")
    for key in ("steps", "error"):
        with report.picture(f"{key}_per_run", len(_MEASURES)) as panels:
            for panel, (measure, label) in zip(panels, _MEASURES.items(), strict=True):
                for name, marker in zip(_METHODS, "osD^vx", strict=True):
                    values = [run[key] for run in runs[name, measure]]
                    panel.plot(
                        range(1, len(values) + 1), values, marker=marker, label=name, alpha=0.8
                    )
                panel.set(title=f"target: {label} <= 0.05", xlabel="run", ylabel=key, yscale="log")
            panel.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
