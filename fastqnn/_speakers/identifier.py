"""From recordings to names."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import chain
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from .. import _checks as checks
from .._estimators.classifier import QNNClassifier
from .._files.saveable import Saveable, check_loaded
from .._network import Network
from .._rejection import pool
from .._threads import count_threads, single_threaded_blas
from .._training.crew import Crew
from ..audio._features import FEATURE_SETS
from ..audio._reading import RATE, Recording, read
from .voiceprints import STRETCH_SECONDS, Voiceprints

NO_SPEECH = "no speech"
UNKNOWN = "unknown"
_MIN_FRAMES = 8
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


def _as_list(recordings: Any) -> list[Recording]:
    is_pair = (
        isinstance(recordings, tuple) and len(recordings) == 2 and isinstance(recordings[1], Real)
    )
    return (
        [recordings] if is_pair or isinstance(recordings, str | os.PathLike) else list(recordings)
    )


def _is_brief(recording: Any) -> bool:
    is_pair = isinstance(recording, tuple) and len(recording) == 2
    return is_pair and getattr(recording[0], "size", RATE) < RATE


def _extract(features: str, recording: Recording, *_: object) -> NDArray:
    return FEATURE_SETS[features].extract(read(recording))[0]


class SpeakerIdentifier(Saveable, ClassifierMixin, BaseEstimator):
    """Names the speaker of a recording: a path, or (samples, rate).

    Parameters
    ----------
    features : "rich" or "paper"
        Those of `audio.speaker_features` or of `audio.frame_features`.
    classifier : QNNClassifier or None
        Classifies single frames. None is two members of 128 units.
    threshold : float
        Frames with a smaller margin do not vote.
    unknown_below : float
        Answer "unknown" when the familiarity is below this. It is about the share of enrolled
        speakers' clips that will be refused too. 0 always gives an enrolled name. Like
        `threshold`, it can be changed after `fit`.
    n_jobs, random_state, verbose
        As in `QNNClassifier`. Where set, they replace the classifier's own.

    Attributes
    ----------
    classes_ : array
    classifier_ : QNNClassifier
    network_ : Network
        Takes one frame's features.
    """

    _parameter_constraints: ClassVar[dict] = {
        "features": [StrOptions(set(FEATURE_SETS))],
        "classifier": [QNNClassifier, None],
        "threshold": [Interval(Real, 0, np.inf, closed="left")],
        "unknown_below": [Interval(Real, 0, 1, closed="both")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        features: str = "rich",
        *,
        classifier: QNNClassifier | None = None,
        threshold: float = 0.1,
        unknown_below: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.features = features
        self.classifier = classifier
        self.threshold = threshold
        self.unknown_below = unknown_below
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def network_(self) -> Network:
        return self.classifier_.network_

    def _map(self, task: Any, recordings: list) -> list:
        if not recordings:
            raise ValueError("There are no recordings.")
        with Crew(len(recordings), count_threads(self.n_jobs), self.n_jobs) as crew:
            return crew.map(task, recordings)

    def fit(self, recordings: Sequence[Recording], names: ArrayLike) -> Self:
        """Enrol speakers. Each needs some voiced speech; 20 s of recording is plenty."""
        checks.check_settings(self)
        listed = _as_list(recordings)
        classes, speaker_of = np.unique(
            checks.check_groups(names, len(listed), "names"), return_inverse=True
        )
        if len(classes) < 2:
            raise ValueError(f"At least 2 speakers are needed, got {classes.tolist()}.")
        if reserved := {NO_SPEECH, UNKNOWN} & set(classes.tolist()):
            raise ValueError(f"{reserved.pop()!r} is an answer, so it cannot be a speaker's name.")
        with checks.all_or_nothing(self), single_threaded_blas():
            self.classes_, self._features = classes, self.features
            frames = self._map(partial(_extract, self.features), listed)
            order = np.argsort(speaker_of, kind="stable")
            speakers = speaker_of[order].repeat([len(frames[n]) for n in order])
            counts = np.bincount(speakers, minlength=len(classes))
            if (counts < _MIN_FRAMES).any():
                silent = classes[counts < _MIN_FRAMES].tolist()
                raise ValueError(
                    f"There is no speech, or too little, in the recordings of {silent}."
                )
            self._enrol(np.concatenate([frames[n] for n in order]), speakers, counts)
        return self

    def _seconds(self, n_frames: Any) -> Any:
        return n_frames * FEATURE_SETS[self._features].hop / RATE

    def _new_classifier(self) -> QNNClassifier:
        # A speaker with more audio is no likelier to be speaking.
        default = QNNClassifier(128, n_members=2, class_weight="balanced")
        given = {
            "n_jobs": self.n_jobs,
            "random_state": self.random_state,
            "verbose": self.verbose or None,
        }
        model = default if self.classifier is None else clone(self.classifier)
        return model.set_params(
            **{name: value for name, value in given.items() if value is not None}
        )

    def _enrol(self, X: NDArray, speakers: NDArray, counts: NDArray) -> None:
        """`X` holds the frames speaker by speaker, in order of time."""
        position = np.arange(len(X)) - (counts.cumsum() - counts)[speakers]
        # Neighbouring frames are near copies, so folds take whole stretches.
        length = np.minimum(STRETCH_SECONDS / self._seconds(1), counts / _MIN_FRAMES)
        stretches = speakers * len(X) + (position / length[speakers]).astype(np.intp)
        self.classifier_ = self._new_classifier().fit(X, self.classes_[speakers], groups=stretches)

        # A rehearsal without each speaker's last third shows how well their new clips will score.
        early = position < (2 * counts // 3)[speakers]
        rehearsal = self._new_classifier().set_params(
            alpha=self.classifier_.alpha_, n_members=1, dtype=self.network_.dtype.name, verbose=0,
            callback=None, max_iter=min(max(1, self.classifier_.n_iter_), 20),
        )  # fmt: skip
        rehearsal.fit(X[early], speakers[early])
        prints = Voiceprints.measure(X[early], speakers[early], stretches[early])
        late, their, lengths = X[~early], speakers[~early], counts - 2 * counts // 3
        n_clips = np.maximum(2, self._seconds(lengths).round().astype(np.intp))
        place = (position[~early] - (counts - lengths)[their]) * n_clips[their] // lengths[their]
        clip_of = (n_clips.cumsum() - n_clips)[their] + place
        owners = np.arange(len(counts)).repeat(n_clips)
        evidence = pool(rehearsal.predict_log_proba(late), clip_of)[np.arange(len(owners)), owners]
        scores = prints.score(late, clip_of, self._seconds(np.bincount(clip_of)), owners, evidence)
        # The floor allows for other days and words than those of the few clips at hand.
        usual = np.array([np.mean(scores), max(np.std(scores), 0.35)])
        self._voiceprints = Voiceprints.measure(X, speakers, stretches)._replace(usual=usual)

    def _judge(self, clips: list[NDArray]) -> list[Identification]:
        """From the frames of each clip; none may be empty."""
        X, lengths = np.concatenate(clips), np.array(list(map(len, clips)))
        numbers, seconds = np.arange(len(clips)), self._seconds(lengths)
        clip_of, (outputs, chances, margin) = numbers.repeat(lengths), self.classifier_._assess(X)
        kept = margin >= self.threshold
        speakers = pool(outputs, clip_of, kept).argmax(axis=1)
        evidence = pool(np.log(chances + 1e-30), clip_of)
        # Frames overlap and follow on, so they count for far fewer independent votes.
        confidence = softmax(evidence * (1 + 4 * seconds[:, None]), axis=1)[numbers, speakers]
        familiarity = self._voiceprints.familiarity(
            self._voiceprints.score(X, clip_of, seconds, speakers, evidence[numbers, speakers])
        )
        measures = np.column_stack([confidence, np.bincount(clip_of, kept) / lengths, familiarity])
        return [
            Identification(UNKNOWN if found[2] < self.unknown_below else name, *found)
            for name, found in zip(self.classes_[speakers].tolist(), measures.tolist(), strict=True)
        ]

    def _identify(self, recordings: list[Recording], *_: object) -> list[Identification]:
        """Short clips are judged together, since Python would take longer than their arithmetic."""
        found = [Identification(NO_SPEECH, 0.0, 0.0, 0.0)] * len(recordings)
        waiting: dict[int, NDArray] = {}
        for number, recording in enumerate(recordings):
            if len(frames := _extract(self._features, recording)):
                waiting[number] = frames
            is_last = number == len(recordings) - 1
            if waiting and (is_last or sum(map(len, waiting.values())) > _FRAMES_AT_ONCE):
                for place, answer in zip(waiting, self._judge([*waiting.values()]), strict=True):
                    found[place] = answer
                waiting.clear()
        return found

    def identify(self, recordings: Sequence[Recording] | Recording) -> list[Identification]:
        """An `Identification` for each recording."""
        check_is_fitted(self)
        checks.check_settings(self)
        listed = _as_list(recordings)
        size = min(_CLIPS_AT_ONCE, 1 + len(listed) // 16)
        if all(map(_is_brief, listed)):
            # Threads would spend longer handing the GIL over than in the kernels.
            size = max(1, len(listed))
        batches = [listed[first : first + size] for first in range(0, len(listed), size)]
        return list(chain.from_iterable(self._map(self._identify, batches)))

    def predict(self, recordings: Sequence[Recording] | Recording) -> NDArray:
        """Each recording's speaker, "unknown" or "no speech"."""
        names = [found.speaker for found in self.identify(recordings)]
        return np.array(names, object if len({type(name) for name in names}) > 1 else None)

    def score(
        self, recordings: Sequence[Recording], names: ArrayLike, sample_weight: Any = None
    ) -> float:
        """The share of the recordings that are named rightly."""
        predicted = self.predict(recordings).astype(object)
        truth = checks.check_groups(names, len(predicted), "names").astype(object)
        return float(np.average(predicted == truth, weights=sample_weight))

    def _check_loaded(self) -> None:
        self._voiceprints = prints = Voiceprints(*self._voiceprints)
        width = FEATURE_SETS[self._features].width
        check_loaded(
            classifier=type(self.classifier_) is QNNClassifier
            and self.classifier_.n_features_in_ == width,
            classes=np.array_equal(self.classes_, self.classifier_.classes_),
            voiceprints=[part.shape for part in prints]
            == [(len(self.classes_), width), (width, width), (2,)]
            and all(np.isfinite(part).all() for part in prints),
        )
