"""Scores, each beside what a constant answer gets. Importing scikit-learn's would take a second."""

import numpy as np
from numpy.typing import NDArray


def errors(truth: NDArray, predicted: NDArray) -> dict[str, float]:
    """As scikit-learn's metrics, averaged over the outputs."""
    truth = truth.reshape(len(truth), -1)
    squares = np.mean((truth - predicted.reshape(-1, truth.shape[1])) ** 2, axis=0)
    spread = truth.var(axis=0)
    unexplained = np.divide(squares, spread, out=np.sign(squares), where=spread > 0)
    result = {"RMSE": float(np.sqrt(squares).mean())}
    return result | ({"R2": float(1 - unexplained.mean())} if len(truth) > 1 else {})


def _listed(values: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {v:{'.5g' if name == 'RMSE' else '.4f'}}" for name, v in values.items()
    )


def headline(
    truth: NDArray, predicted: NDArray, seen: NDArray, has_classes: bool, noun: str
) -> str:
    """The constant is the mean or the commonest of `seen`."""
    if has_classes:
        labels, counts = np.unique(seen, return_counts=True)
        commonest = labels[counts.argmax()]
        own = f"accuracy {np.mean(truth == predicted):.4f}"
        baseline = f"always {str(commonest)!r}: {np.mean(truth == commonest):.4f}"
    else:
        own = _listed(errors(truth, predicted))
        baseline = f"the mean: RMSE {errors(truth, seen.mean(axis=0, keepdims=True))['RMSE']:.5g}"
    return f"{own} on {len(truth):,} {noun} ({baseline})"


def log_loss(numbers: NDArray, chances: NDArray) -> float:
    return float(-np.log(np.maximum(chances[np.arange(len(numbers)), numbers], 1e-15)).mean())


def area_under_curve(numbers: NDArray, chances: NDArray) -> float:
    """Each class against the rest, averaged. NaN if there is only one."""
    present, areas = np.unique(numbers), []
    for number in present[len(present) == 2 :] if len(present) > 1 else ():
        own, others = (
            np.sort(chances[side, number]) for side in (numbers == number, numbers != number)
        )
        beaten = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        areas.append(beaten.mean() / (2 * len(others)))
    return float(np.mean(areas)) if areas else np.nan


def probability_lines(numbers: NDArray, chances: NDArray) -> list[str]:
    shares = np.bincount(numbers, minlength=chances.shape[1]) / len(numbers)
    constant = log_loss(numbers, np.broadcast_to(shares, chances.shape))
    return [
        *(
            f"AUC {area:.4f} (chance: 0.5000)"
            for area in [area_under_curve(numbers, chances)]
            if area == area
        ),
        f"log loss {log_loss(numbers, chances):.4f} (the classes' shares: {constant + 0:.4f})",
    ]


def recall_lines(truth: NDArray, predicted: NDArray, noun: str) -> list[str]:
    labels, places, counts = np.unique(truth, return_inverse=True, return_counts=True)
    recalls = np.bincount(places, truth == predicted) / counts
    return [
        f"recall of {str(label)!r} {recall:.4f} on {count:,} {noun}"
        for label, recall, count in zip(labels, recalls, counts, strict=True)
    ]
