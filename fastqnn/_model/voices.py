"""From recordings to names."""

import os
from dataclasses import dataclass
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._support.threads import count_threads
from .._support.workers import Workers
from ..audio._features import FEATURE_SETS, WHOLE_BAND
from ..audio._reading import RATE, Recording, read
from .model import FrontEnd, Model, check_parts, margins
from .voiceprints import Clips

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
    #: The lowest and highest frequency that count, if not all do.
    heard: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        low, high = self.heard or WHOLE_BAND
        check_parts(heard=0 <= low < high <= RATE / 2)

    @property
    def width(self) -> int:
        return FEATURE_SETS[self.features].width

    def seconds(self, n_frames: Any) -> Any:
        return n_frames * FEATURE_SETS[self.features].hop / RATE

    def encode(self, recording: Recording, *_: object) -> NDArray:
        return FEATURE_SETS[self.features].extract(read(recording), self.heard or WHOLE_BAND)[0]

    def exported(self) -> dict[str, Any]:
        raise ValueError(
            "A SpeakerIdentifier's audio features cannot be exported; model.classifier_ can."
        )


def _judge(model: Model, frames: list[NDArray], n_jobs: int | None) -> list[Identification]:
    """From the frames of each clip; none may be empty."""
    X, lengths, voices = np.concatenate(frames), np.array([*map(len, frames)]), model.link.voices
    clip_of, outputs = np.arange(len(frames)).repeat(lengths), model.outputs(X, n_jobs)
    is_softmax = model.link.name == "softmax"
    chances = softmax(outputs, axis=1) if is_softmax else model.probabilities(X, n_jobs)
    kept = margins(chances if is_softmax else outputs) >= voices.threshold
    clips = Clips(X, clip_of, outputs, chances, kept, model.front_end.seconds(lengths))
    speakers, confidence, familiarity = voices.judge(model.network, clips)
    measures = np.c_[confidence, np.bincount(clip_of, kept) / lengths, familiarity]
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
