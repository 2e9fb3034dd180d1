"""The speaker experiment of Zhang, Chen and Hao (2013), with the controls that it lacks."""

import itertools
import os
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from tqdm.auto import tqdm

from .. import audio
from .._estimators.rejection import rejection_curve
from ..presets import speaker_qnn

HIDDEN_SIZES = (10, 20, 30, 40)
THRESHOLDS = np.linspace(0, 0.3, 7)
SHARES = (1.0, 0.8, 0.6, 0.4, 0.2)
#: Seconds of voiced speech, and the frames in them.
SEGMENTS = {2.0: 125, 0.5: 31, 0.25: 16}
RIVALS = {"gradient descent": "gd", "penalty": "penalty"}
CONTROLS: dict[str, dict[str, Any]] = {
    "LM, frozen jumps": {"solver__learn_jumps": False},
    "LM, one level": {"n_levels": 1},
}
_N_SPEAKERS, _TRAINING_FRAMES, _TEST_FRAMES = 10, 250, 1000
_RATES, _JUMP_RATES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7), (0.01, 0.1)


class Frames(NamedTuple):
    X: NDArray
    y: NDArray
    X_test: NDArray
    y_test: NDArray


class Result(NamedTuple):
    trainer: str
    n_hidden: int
    #: The rival's tuned rates.
    settings: dict[str, Any]
    #: E at every iteration; a run that ends early keeps its last value.
    errors: NDArray
    variance: float
    accuracy_by_threshold: NDArray
    kept_by_threshold: NDArray
    accuracy_by_share: NDArray
    accuracy_by_segment: NDArray


def _divide(recordings: list[NDArray]) -> tuple[NDArray, NDArray] | None:
    """Test frames from the first recordings, and training frames from the others, if enough."""
    ends = np.cumsum([len(frames) for frames in recordings])
    n_test = int(np.searchsorted(ends, _TEST_FRAMES)) + 1
    if n_test >= len(recordings) or ends[-1] - ends[n_test - 1] < _TRAINING_FRAMES:
        return None
    return np.concatenate(recordings[n_test:]), np.concatenate(recordings[:n_test])[:_TEST_FRAMES]


def _read_speakers(
    folder: str | os.PathLike, rng: np.random.Generator, n_jobs: int
) -> list[list[NDArray]]:
    """Usable speakers' frames, recording by recording. A large corpus is only sampled."""
    by_name: dict[str, list] = {}
    for path, name in zip(*audio.find_recordings(folder), strict=True):
        by_name.setdefault(name, []).append(path)
    usable = []
    with Parallel(n_jobs, prefer="threads") as parallel:
        for name in tqdm(rng.permutation(list(by_name)), "Reading", leave=False):
            recordings = parallel(
                delayed(audio.frame_features)(path) for path in by_name[name][:20]
            )
            if _divide(recordings) is not None:
                usable.append(recordings)
            if len(usable) == 10 * _N_SPEAKERS:
                break
    if len(usable) < 2:
        raise ValueError(
            f"{folder} has {len(usable)} speaker(s) with enough speech; at least 2 are needed. "
            f"Each needs {_TEST_FRAMES * 0.016:.0f} s of voiced speech, and "
            f"{_TRAINING_FRAMES * 0.016:.0f} s more in other recordings."
        )
    return usable


def _draw_frames(speakers: list[list[NDArray]], rng: np.random.Generator) -> Frames:
    training, test = [], []
    for speaker in rng.permutation(len(speakers))[:_N_SPEAKERS]:
        recordings = speakers[speaker]
        shuffled = [recordings[n] for n in rng.permutation(len(recordings))]
        pool, held_out = _divide(shuffled) or _divide(recordings)  # type: ignore[misc]
        training.append(rng.choice(pool, _TRAINING_FRAMES, replace=False))
        test.append(held_out)
    labels = np.arange(len(test))
    return Frames(
        np.vstack(training),
        labels.repeat(_TRAINING_FRAMES),
        np.vstack(test),
        labels.repeat(_TEST_FRAMES),
    )


def _best_rates(frames: Frames, model: Any) -> dict[str, Any]:
    """Those that give a rival its lowest final E. Each run has its own: stable rates vary."""

    def final_error(settings: dict[str, Any]) -> float:
        try:
            return model.set_params(**settings).fit(frames.X, frames.y).history_["error"][-1]
        except ValueError:
            return np.inf

    grid = itertools.product(_RATES, _JUMP_RATES)
    return min(({"solver__rate": r, "solver__jump_rate": j} for r, j in grid), key=final_error)


def _segment_accuracy(model: Any, frames: Frames, length: int) -> float:
    position = np.arange(len(frames.y_test)) % _TEST_FRAMES
    whole = position < _TEST_FRAMES // length * length
    segments = frames.y_test * _TEST_FRAMES + position // length
    names, predicted = model.predict_groups(frames.X_test[whole], segments[whole])
    return float(np.mean(predicted == names // _TEST_FRAMES))


def _train(frames: Frames, trainer: str, n_hidden: int, max_iter: int, seed: int) -> Result:
    solver = RIVALS.get(trainer, "lm")
    model = speaker_qnn(solver, n_hidden=n_hidden, max_iter=max_iter, random_state=seed)
    settings = _best_rates(frames, model) if trainer in RIVALS else CONTROLS.get(trainer, {})
    model.set_params(**settings)
    history = model.fit(frames.X, frames.y).history_
    by_threshold = rejection_curve(model, frames.X_test, frames.y_test, THRESHOLDS)
    curve = rejection_curve(model, frames.X_test, frames.y_test)
    return Result(
        trainer,
        n_hidden,
        settings,
        history["error"].take(np.arange(max_iter), mode="clip"),
        history["variance"][-1],
        by_threshold.accuracy,
        by_threshold.kept,
        np.interp(SHARES, curve.kept[::-1], curve.accuracy[::-1]),
        np.array([_segment_accuracy(model, frames, length) for length in SEGMENTS.values()]),
    )


def experiment(folder: str | os.PathLike, quick: bool, seed: int, n_jobs: int) -> list[Result]:
    """Each run draws its own speakers, frames and starting weights, the same for every trainer."""
    n_runs, max_iter = (2, 40) if quick else (10, 500)
    rng = np.random.default_rng(seed)
    speakers = _read_speakers(folder, rng, n_jobs)
    runs = [_draw_frames(speakers, rng) for _ in range(n_runs)]
    cases = list(itertools.product((*RIVALS, "LM"), HIDDEN_SIZES))
    cases += [(name, HIDDEN_SIZES[-1]) for name in CONTROLS]
    results = Parallel(n_jobs, prefer="threads", return_as="generator")(
        delayed(_train)(frames, trainer, n_hidden, max_iter, seed + n)
        for n, frames in enumerate(runs)
        for trainer, n_hidden in cases
    )
    return list(tqdm(results, "Training", n_runs * len(cases)))
