"""Enrolment audio and test clips from a folder of speakers."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastqnn import audio


def split_speakers(folder: Path, seconds: int = 20) -> tuple[dict, dict]:
    """For each speaker: the first `seconds` of audio, and the recordings that it does not touch."""
    enrolment: dict[str, list[NDArray]] = {}
    others: dict[str, list[NDArray]] = {}
    for path, name in zip(*audio.find_recordings(folder), strict=True):
        room = seconds * audio.RATE - sum(map(len, enrolment.setdefault(name, [])))
        if room > 0:
            enrolment[name].append(audio.read(path)[:room])
        else:
            others.setdefault(name, []).append(audio.read(path))
    return enrolment, others


def as_recordings(signals: dict, seconds: float | None = None) -> tuple[list, NDArray]:
    """Whole, or cut into clips of `seconds`, with each one's speaker."""
    clips, names = [], []
    for name, of_speaker in signals.items():
        for signal in of_speaker:
            size = len(signal) if seconds is None else int(seconds * audio.RATE)
            for start in range(0, len(signal) - size + 1, size):
                clips.append((signal[start : start + size], audio.RATE))
                names.append(name)
    return clips, np.array(names)


def paper_frames(folder: Path) -> tuple[NDArray, NDArray]:
    """250 frames of the paper's features from each of 10 speakers."""
    enrolment = list(split_speakers(folder)[0].values())[:10]
    frames = [np.vstack([audio.frame_features((s, audio.RATE)) for s in own]) for own in enrolment]
    return np.vstack([own[:250] for own in frames], dtype=np.float64), np.arange(10).repeat(250)
