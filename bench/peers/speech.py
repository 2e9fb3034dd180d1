"""Speaker identification beside Gaussian mixtures and pretrained embeddings, and feature speed."""

from functools import partial
from pathlib import Path

import librosa
import numpy as np
import soundfile
from scipy.special import softmax
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from fastqnn import SpeakerIdentifier, audio
from fastqnn._fit.enrolment import ROUND_ROWS, Copies
from fastqnn.audio._features import FEATURE_SETS, WHOLE_BAND

from .channels import CHANNELS, not_speech, through
from .speech_data import as_recordings, split_speakers
from .timing import duration, heading, race, ratio, row, seconds

_FEATURES = FEATURE_SETS["robust"]


class Mixtures:
    """On our features, degraded copies and way of voting.

    16 components with one full covariance beat 32 diagonal ones, and 4 or 8 full ones.
    """

    def fit(self, recordings: list, names: np.ndarray) -> "Mixtures":
        self.names, rng = np.unique(names), np.random.default_rng(0)
        powers = [_FEATURES.powers(audio.read(recording), 8000) for recording in recordings]
        own = [np.vstack([powers[n] for n in np.flatnonzero(names == name)]) for name in self.names]
        # As many as one of our members sees.
        X, y, _ = Copies(own, WHOLE_BAND, rng).samples(7 * ROUND_ROWS, rng)
        mixture = partial(
            GaussianMixture, 16, covariance_type="tied", reg_covar=0.01, random_state=0
        )
        self.mixtures = [mixture().fit(X[y == n].astype(float)) for n in range(len(own))]
        return self

    def predict(self, recordings: list) -> np.ndarray:
        frames = [_FEATURES.extract(audio.read(recording))[0] for recording in recordings]
        X, lengths = np.vstack(frames, dtype=np.float64), np.array(list(map(len, frames)))
        scores = np.column_stack([mixture.score_samples(X) for mixture in self.mixtures])
        votes = np.log(softmax(scores, axis=1) + 0.01)
        totals = [part.sum(axis=0) for part in np.split(votes, lengths.cumsum()[:-1])]
        return np.where(lengths > 0, self.names[np.argmax(totals, axis=1)], "no speech")


class Embeddings:
    """Resemblyzer as its documentation uses it: the nearest speaker's mean embedding."""

    def __init__(self) -> None:
        import resemblyzer

        self.encoder, self.prepare = (
            resemblyzer.VoiceEncoder("cpu", False),
            resemblyzer.preprocess_wav,
        )

    def fit(self, recordings: list, names: np.ndarray) -> "Embeddings":
        self.names, signals = np.unique(names), [self.prepare(*one) for one in recordings]
        own = ([signals[n] for n in np.flatnonzero(names == name)] for name in self.names)
        self.centres = np.array([*map(self.encoder.embed_speaker, own)])
        return self

    def predict(self, recordings: list) -> np.ndarray:
        embeddings = np.array(
            [self.encoder.embed_utterance(self.prepare(*one)) for one in recordings]
        )
        return self.names[(embeddings @ self.centres.T).argmax(axis=1)]


def _is_aside(names: np.ndarray) -> np.ndarray:
    """Every third speaker's clips had no part in choosing the defaults."""
    return np.unique(names, return_inverse=True)[1] % 3 == 2


def _both(values: np.ndarray, is_aside: np.ndarray) -> str:
    return f"{100 * values.mean():.1f} ({100 * values[is_aside].mean():.1f})"


def _identification(enrolment: dict, heard: dict, names: np.ndarray) -> None:
    forced = SpeakerIdentifier(unknown_below=0, random_state=0)
    models = {"fastqnn": forced, "mixtures": Mixtures(), "Resemblyzer": Embeddings()}
    fit_times = [
        seconds(partial(model.fit, *as_recordings(enrolment))) for model in models.values()
    ]
    heading(
        f"{len(enrolment)} speakers, {len(names)} clips of 2 s: % of them, and of those set aside",
        "channel", *(f"errors, {name}" for name in models), "by default: a wrong name", "refused",
        "confidence less accuracy",
    )  # fmt: skip
    aside, totals = _is_aside(names), []
    # A clip of silence has no right answer. One that only a channel silences counts against us.
    spoken = forced.predict(heard["clean"]) != "no speech"
    for channel, clips in heard.items():
        named, confidence, _, familiarity = map(np.array, zip(*forced.identify(clips), strict=True))
        errors = [
            named != names,
            *(peer.predict(clips) != names for peer in [*models.values()][1:]),
        ]
        refused = familiarity < SpeakerIdentifier().unknown_below
        totals.append([v[spoken] for v in (*errors, errors[0] & ~refused, refused)])
        excess = np.mean((confidence - ~errors[0])[spoken])
        row(
            channel,
            *(_both(values, aside[spoken]) for values in totals[-1]),
            f"{100 * excess:+.1f}",
        )
    row("**mean**", *(_both(values, aside[spoken]) for values in np.mean(totals, axis=0)), "")
    times = race(
        *(partial(model.predict, heard["clean"][:200]) for model in models.values()), rounds=1
    )
    heading("Times", "model", "to enrol", "for a 2 s clip", "over ours")
    for name, fit_time, taken in zip(models, fit_times, times, strict=True):
        row(name, duration(fit_time), duration(taken / 200), ratio(taken, times[0]))


def _strangers(enrolment: dict, heard: dict, names: np.ndarray, others: dict) -> None:
    shown = ["clean", "MP3", "8 kHz", "telephone", "white noise, 20 dB", "pink noise, 10 dB"]
    tests = {channel: (heard[channel], names) for channel in shown}
    tests["clean, whole recordings"] = as_recordings(others)
    heading(
        "% of strangers' clips that get a name (and of those set aside), over 4 draws",
        "enrolment", *tests, "tones, hum, music", "own clean clips refused",
    )  # fmt: skip
    for channel, count in [
        *(("clean", n) for n in (3, 10, 14, 21)),
        *((shown[4], n) for n in (3, 10, 14)),
    ]:
        found: list[list] = [[] for _ in range(len(tests) + 2)]
        for seed in range(4):
            chosen = np.random.default_rng(seed).choice(list(enrolment), count, replace=False)
            recordings, own = as_recordings({name: enrolment[name] for name in chosen})
            model = SpeakerIdentifier(random_state=0).fit(through(channel, recordings, own, 1), own)
            for listed, (clips, whose) in zip(found, tests.values(), strict=False):
                rows = np.flatnonzero(~np.isin(whose, chosen))
                listed.append(
                    np.c_[
                        np.isin(model.predict([clips[n] for n in rows]), chosen),
                        _is_aside(whose)[rows],
                    ]
                )
            found[-2].append(np.isin(model.predict(not_speech(100, seed + 1)), chosen))
            found[-1].append(model.predict(heard["clean"])[np.isin(names, chosen)] == "unknown")
        cells = [_both(*np.vstack(listed).T) for listed in found[:-2]]
        row(
            f"{count}, {channel}", *cells, *(f"{100 * np.hstack(v).mean():.1f}" for v in found[-2:])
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
        "the default features": lambda path: _FEATURES.extract(audio.read(path)),
        "librosa: the paper's features of the louder half of the frames": _librosa_features,
        "floor: decoding alone": audio.read,
    }
    with threadpool_limits(1):
        times = race(*(lambda way=way: list(map(way, paths)) for way in ways.values()))
    for label, taken in zip(ways, times, strict=True):
        row(label, f"{total / taken:,.0f}")


def speech(data: Path) -> None:
    enrolment, others = split_speakers(data / "speech")
    clips, names = as_recordings(others, 2)
    heard = {channel: through(channel, clips, names) for channel in CHANNELS}
    _strangers(enrolment, heard, names, others)
    _identification(enrolment, heard, names)


def speech_features(data: Path) -> None:
    _feature_speed(audio.list_recordings(data / "speech"))
