"""From recordings to names.

A classifier only ranks the enrolled speakers, and can be sure of a stranger. So its verdict is
joined to the distance between the clip's mean features and that speaker's, measured in units of how
much a speaker varies from one stretch of speech to the next.
"""

import os
from dataclasses import dataclass
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

from .._support.threads import count_threads
from .._support.workers import Workers
from ..audio._features import FEATURE_SETS
from ..audio._reading import RATE, Recording, read
from .model import FrontEnd, Model, check_parts, margins, pool

NO_SPEECH, UNKNOWN = "no speech", "unknown"
_CLIPS_AT_ONCE, _FRAMES_AT_ONCE = 32, 2048


class Identification(NamedTuple):
    #: An enrolled name, "unknown" or "no speech".
    speaker: Any
    #: The chance that the best-matching name is right, if the speaker is enrolled.
    confidence: float
    #: The share of the voiced frames whose margin reached the threshold.
    kept: float
    #: The estimated share of an enrolled speaker's own clips that match less well than this one.
    familiarity: float


def as_list(recordings: Any) -> list[Recording]:
    is_pair = (
        isinstance(recordings, tuple) and len(recordings) == 2 and isinstance(recordings[1], Real)
    )
    return (
        [recordings] if is_pair or isinstance(recordings, str | os.PathLike) else list(recordings)
    )


def _is_brief(recording: Any) -> bool:
    is_pair = isinstance(recording, tuple) and len(recording) == 2
    return is_pair and getattr(recording[0], "size", RATE) < RATE


def map_recordings(task: Any, items: list, n_jobs: int | None) -> list:
    if not items:
        raise ValueError("There are no recordings.")
    with Workers(len(items), count_threads(n_jobs), n_jobs) as workers:
        return workers.map(task, items)


@dataclass(frozen=True, eq=False)
class Speech(FrontEnd):
    """A recording's voiced frames, each a row of inputs."""

    takes = "speakers"
    features: str

    @property
    def width(self) -> int:
        return FEATURE_SETS[self.features].width

    def seconds(self, n_frames: Any) -> Any:
        return n_frames * FEATURE_SETS[self.features].hop / RATE

    def encode(self, recording: Recording, *_: object) -> NDArray:
        return FEATURE_SETS[self.features].extract(read(recording))[0]

    def exported(self) -> dict[str, Any]:
        raise ValueError(
            "A SpeakerIdentifier's audio features cannot be exported; model.classifier_ can."
        )


@dataclass(frozen=True, eq=False)
class Voices:
    centres: NDArray[np.float64]
    whitener: NDArray[np.float64]
    #: Mean and deviation of `score` over enrolled speakers' held-out clips.
    usual: NDArray[np.float64]
    #: As in `SpeakerIdentifier`.
    threshold: float = 0.0
    unknown_below: float = 0.0

    def __post_init__(self) -> None:
        arrays, width = (self.centres, self.whitener, self.usual), self.centres.shape[1]
        check_parts(
            voices=(self.whitener.shape, self.usual.shape) == ((width, width), (2,))
            and all(np.isfinite(array).all() for array in arrays),
            threshold=self.threshold >= 0,
            unknown_below=0 <= self.unknown_below <= 1,
        )

    @classmethod
    def measure(cls, features: NDArray, speakers: NDArray, stretches: NDArray) -> "Voices":
        centres = pool(features, speakers)
        residuals = features - centres[speakers]
        drifts = pool(residuals, np.unique(stretches, return_inverse=True)[1])
        # A little of the frames' own scatter keeps a few stretches from giving a singular matrix.
        scatter = drifts.T @ drifts / len(drifts) + 0.05 * residuals.T @ residuals / len(residuals)
        scatter += np.diag(0.02 * scatter.diagonal() + 1e-6)
        return cls(
            centres, np.linalg.inv(np.linalg.cholesky(scatter)).T.copy(), np.array([0.0, 1.0])
        )

    def score(
        self,
        frames: NDArray,
        clip_of: NDArray,
        seconds: NDArray,
        speakers: NDArray,
        log_chances: NDArray,
    ) -> NDArray:
        """The last three hold each clip's length, its speaker, and their mean log-probability."""
        # einsum gives a clip the same bits in any batch; BLAS does not.
        gaps = np.einsum("ka,ab->kb", pool(frames, clip_of) - self.centres[speakers], self.whitener)
        # The mean of a short clip strays further by chance alone.
        distances = ((gaps**2).sum(axis=1) + 1e-9) / (1 + 0.8 / seconds)
        return -np.log(distances) - 0.5 * np.log(0.05 - log_chances)

    def familiarity(self, scores: NDArray) -> NDArray:
        """The estimated share of enrolled speakers' own clips that score lower."""
        return ndtr((scores - self.usual[0]) / self.usual[1])


def _judge(model: Model, clips: list[NDArray], n_jobs: int | None) -> list[Identification]:
    """From the frames of each clip; none may be empty."""
    X, lengths, voices = np.concatenate(clips), np.array(list(map(len, clips))), model.link.voices
    numbers, seconds = np.arange(len(clips)), model.front_end.seconds(lengths)
    clip_of, outputs = numbers.repeat(lengths), model.outputs(X, n_jobs)
    is_softmax = model.link.name == "softmax"
    chances = softmax(outputs, axis=1) if is_softmax else model.probabilities(X, n_jobs)
    kept = margins(chances if is_softmax else outputs) >= voices.threshold
    speakers = pool(outputs, clip_of, kept).argmax(axis=1)
    evidence = pool(np.log(chances + 1e-30), clip_of)
    # Frames overlap and follow on, so they count for far fewer independent votes.
    confidence = softmax(evidence * (1 + 4 * seconds[:, None]), axis=1)[numbers, speakers]
    scores = voices.score(X, clip_of, seconds, speakers, evidence[numbers, speakers])
    measures = np.c_[confidence, np.bincount(clip_of, kept) / lengths, voices.familiarity(scores)]
    return [
        Identification(UNKNOWN if found[2] < voices.unknown_below else name, *found)
        for name, found in zip(
            model.link.classes[speakers].tolist(), measures.tolist(), strict=True
        )
    ]


def _identify(model: Model, batch: list, n_threads: int, _: object) -> list[Identification]:
    """Short clips are judged together, since Python would take longer than their arithmetic."""
    found = [Identification(NO_SPEECH, 0.0, 0.0, 0.0)] * len(batch)
    waiting: dict[int, NDArray] = {}
    for number, recording in enumerate(batch):
        if len(frames := model.front_end.encode(recording)):
            waiting[number] = frames
        is_last = number == len(batch) - 1
        if waiting and (is_last or sum(map(len, waiting.values())) > _FRAMES_AT_ONCE):
            answers = _judge(model, [*waiting.values()], n_threads)
            for place, answer in zip(waiting, answers, strict=True):
                found[place] = answer
            waiting.clear()
    return found


def identify(model: Model, recordings: Any, n_jobs: int | None) -> list[Identification]:
    listed = as_list(recordings)
    size = min(_CLIPS_AT_ONCE, 1 + len(listed) // 16)
    if all(map(_is_brief, listed)):
        # Threads would spend longer handing the GIL over than in the kernels.
        size = max(1, len(listed))
    batches = [listed[first : first + size] for first in range(0, len(listed), size)]
    return list(chain.from_iterable(map_recordings(partial(_identify, model), batches, n_jobs)))
