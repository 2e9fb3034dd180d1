"""Times fastqnn beside its peers in one run, and prints Markdown tables with the ratios."""

import argparse
import inspect
import platform
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from fastqnn import core

from .timing import CORES

COMPARISONS = {
    "iteration": "iteration",
    "deep_iteration": "iteration",
    "gram": "iteration",
    "odd_shapes": "iteration",
    "convergence": "convergence",
    "deep_convergence": "convergence",
    "scale": "scale",
    "sweep": "scale",
    "many_fits": "throughput",
    "small_default": "throughput",
    "streams": "throughput",
    "memory_map": "throughput",
    "cluster": "throughput",
    "one_row": "prediction",
    "batches": "prediction",
    "deep_prediction": "prediction",
    "interfaces": "interfaces",
    "start_up": "commands",
    "files": "commands",
    "generation": "search",
    "evaluations": "search",
    "bbob": "optimisers",
    "designs": "optimisers",
    "accuracy": "accuracy",
    "catboost": "boosting",
    "staircases": "boosting",
    "quick": "boosting",
    "table_prediction": "boosting",
    "growth": "boosting",
    "generated": "generated",
    "intervals": "intervals",
    "simulators": "surrogates",
    "optima": "surrogates",
    "gradients": "surrogates",
    "huber": "losses",
    "poisson": "losses",
    "curves": "curves",
    "curve_growth": "curves",
    "expansion": "curves",
    "speech": "speech",
    "speech_features": "speech",
}

parser = argparse.ArgumentParser(prog="python -m bench.peers", description=__doc__)
parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(COMPARISONS)}")
parser.add_argument(
    "--data", type=Path, help="the folder with tables/, real_tables/, curves/ and speech/"
)
options = parser.parse_args()
if unknown := set(options.names) - set(COMPARISONS):
    parser.error(f"unknown comparisons: {sorted(unknown)}")
warnings.simplefilter("ignore", ConvergenceWarning)
libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
print(f"{CORES} core(s), {core.instruction_set()}, Python {platform.python_version()}, {libraries}")
for name in options.names or COMPARISONS:
    compare = getattr(import_module(f".{COMPARISONS[name]}", __package__), name)
    if not inspect.signature(compare).parameters:
        compare()
    elif options.data:
        compare(options.data)
    else:
        print(f"\nSkipped {name}: it needs --data.")
