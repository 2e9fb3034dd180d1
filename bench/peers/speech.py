"""Speaker identification beside one Gaussian mixture for each speaker, and feature speed."""

from functools import partial
from pathlib import Path

import librosa
import numpy as np
import soundfile
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from fastqnn import QNNClassifier, SpeakerIdentifier, audio

from .speech_data import as_recordings, split_speakers
from .timing import duration, heading, race, row


class Mixtures:
    """The classic baseline: 16 diagonal components a speaker, on the paper's features."""

    def fit(self, recordings: list, names: np.ndarray) -> "Mixtures":
        frames = [audio.frame_features(recording) for recording in recordings]
        X, y = np.vstack(frames, dtype=np.float64), names.repeat(list(map(len, frames)))
        self.names = np.unique(names)
        mixture = partial(GaussianMixture, 16, covariance_type="diag", random_state=0)
        self.mixtures = [mixture().fit(X[y == name]) for name in self.names]
        return self

    def predict(self, recordings: list) -> np.ndarray:
        frames = [audio.frame_features(recording) for recording in recordings]
        X, lengths = np.vstack(frames, dtype=np.float64), np.array(list(map(len, frames)))
        scores = np.column_stack([mixture.score_samples(X) for mixture in self.mixtures])
        totals = [part.sum(axis=0) for part in np.split(scores, lengths.cumsum()[:-1])]
        return np.where(lengths > 0, self.names[np.argmax(totals, axis=1)], "no speech")


def _identification(enrolment: dict, others: dict) -> None:
    heading(
        f"{len(enrolment)} speakers, 20 s of each: errors on clips in which both find voiced "
        "frames",
        "model", "2 s clips", "0.5 s clips", "time to enrol", "time for a 2 s clip",
    )  # fmt: skip
    models = {
        "`SpeakerIdentifier()`": SpeakerIdentifier(random_state=0),
        "32 units, 5 iterations": SpeakerIdentifier(
            classifier=QNNClassifier(
                32, alpha=5.0, max_iter=5, dtype="float32", class_weight="balanced"
            ),
            random_state=0,
        ),
        "Gaussian mixtures": Mixtures(),
    }
    fit_times = race(
        *(partial(m.fit, *as_recordings(enrolment)) for m in models.values()), rounds=2
    )
    errors, shares = [], []
    for length in (2, 0.5):
        clips, names = as_recordings(others, length)
        answers = np.array([model.predict(clips) for model in models.values()])
        spoken = (answers != "no speech").all(axis=0)
        errors.append((answers != names)[:, spoken].mean(axis=1))
        shares.append(f"{spoken.sum():,} of {len(clips):,} clips of {length} s")
    clips = as_recordings(others, 2)[0]
    times = race(*(partial(model.predict, clips) for model in models.values()), rounds=2)
    for n, name in enumerate(models):
        row(
            name,
            *(f"{of[n]:.2%}" for of in errors),
            duration(fit_times[n]),
            duration(times[n] / len(clips)),
        )
    print(f"\nScored: {' and '.join(shares)}.")


def _strangers(enrolment: dict, others: dict) -> None:
    levels, (clips, names) = (0.01, 0.05, 0.1, 0.2), as_recordings(others, 2)
    heading(
        "Unknown voices, on 2 s clips: false rejects / false accepts, over 4 draws",
        "speakers enrolled",
        *(f"`unknown_below={level}`" for level in levels),
    )
    for count in (3, len(enrolment) // 2):
        rates = []
        for seed in range(4):
            chosen = np.random.default_rng(seed).choice(list(enrolment), count, replace=False)
            model = SpeakerIdentifier(random_state=0).fit(
                *as_recordings({name: enrolment[name] for name in chosen})
            )
            familiarity, known = (
                np.array([found.familiarity for found in model.identify(clips)]),
                np.isin(names, chosen),
            )
            rates.append(
                [
                    [np.mean(familiarity[known] < level), np.mean(familiarity[~known] >= level)]
                    for level in levels
                ]
            )
        row(
            count,
            *(f"{rejects:.1%} / {accepts:.1%}" for rejects, accepts in np.mean(rates, axis=0)),
        )


def _librosa_features(path: Path) -> tuple:
    signal, rate = soundfile.read(path, dtype="float32")
    frames = librosa.util.frame(signal, frame_length=256, hop_length=256, axis=0)
    voiced = frames[frames.std(axis=1) > np.median(frames.std(axis=1))]
    cepstra = librosa.feature.mfcc(
        y=voiced.ravel(), sr=rate, n_mfcc=17, n_fft=256, hop_length=256, n_mels=26, center=False
    )
    return cepstra, librosa.lpc(voiced, order=12)


def _feature_speed(paths: list[Path]) -> None:
    heading("Features on one core, with FLAC decoding", "what", "times real time")
    total = sum(soundfile.info(path).duration for path in paths)
    ways = {
        "the paper's features": audio.frame_features,
        "the default features": audio.speaker_features,
        "librosa: the paper's features of the louder half of the frames": _librosa_features,
        "floor: decoding alone": audio.read,
    }
    with threadpool_limits(1):
        times = race(*(lambda way=way: list(map(way, paths)) for way in ways.values()))
    for label, taken in zip(ways, times, strict=True):
        row(label, f"{total / taken:,.0f}")


def speech(data: Path) -> None:
    enrolment, others = split_speakers(data / "speech")
    _identification(enrolment, others)
    _strangers(enrolment, others)
    _feature_speed(audio.list_recordings(data / "speech"))
