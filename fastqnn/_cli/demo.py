"""`fastqnn demo`."""

import time
from argparse import Namespace

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from .. import core
from .._estimators.classifier import QNNClassifier
from .._support.threads import count_threads


def run(_: Namespace) -> None:
    images, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(images, digits, stratify=digits, random_state=0)
    print(f"Training a quantum neural network on {len(X)} handwritten digits.", flush=True)
    started = time.perf_counter()
    model = QNNClassifier(random_state=0).fit(X, y)
    seconds = time.perf_counter() - started
    print(f"Network:           {model.network_}")
    print(f"Held-out accuracy: {model.score(X_test, y_test):.4f} on {len(X_test)} digits")
    print(f"Training time:     {seconds:.2f} s for {model.n_iter_} Levenberg-Marquardt iterations")
    print(f"Instruction set:   {core.instruction_set()}, on {count_threads(None)} thread(s)")
