"""Enrolling speakers, and naming them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._fit import enrolment
from .._fit.reporting import Reporter
from .._model import voices
from .._model.columns import Numbers
from .._model.model import Link, Model, check_parts, pool
from .._model.network import Network
from .._model.voiceprints import Voices
from .._model.voices import NO_SPEECH, UNKNOWN, Identification, Speech
from .._support import rules
from .._support.threads import count_threads, single_threaded_blas
from .._support.workers import Workers
from ..audio._features import FEATURE_SETS, WHOLE_BAND
from ..audio._reading import Recording, read
from . import checks
from .classifier import QNNClassifier
from .saving import Saveable

_MIN_FRAMES = 8
# Of each speaker, for the default enrolment: two minutes of voiced speech.
_MOST_FRAMES = 8000
# Seconds of voiced speech that count as one independent stretch.
_STRETCH_SECONDS = 0.5


class SpeakerIdentifier(ClassifierMixin, Saveable):
    """Names the speaker of a recording: a path, or (samples, rate).

    Parameters
    ----------
    features : "auto", "rich" or "paper"
        "auto" learns each voice through many made-up channels. The others are those of
        `audio.speaker_features` and `audio.frame_features`, learned from unaltered recordings.
    classifier : QNNClassifier or None
        Classifies single frames; with one, "auto" means "rich". For those two sets of features,
        None is two members of 128 units.
    threshold : float
        Frames with a smaller margin do not vote.
    unknown_below : float
        Answer "unknown" when the familiarity is below this. It is about the share of enrolled
        speakers' clean clips that will be refused too. 0 always gives an enrolled name. Like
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

    _rules: ClassVar[dict] = {
        "features": [rules.one_of("auto", "rich", "paper")],
        "classifier": [rules.NONE, rules.instance_of(QNNClassifier)],
        "threshold": [rules.NOT_NEGATIVE],
        "unknown_below": [rules.number(0, 1, "[]")],
        **rules.RUNNING,
    }
    _recorded = ("classifier_",)
    classifier_: QNNClassifier

    def __init__(
        self,
        features: str = "auto",
        *,
        classifier: QNNClassifier | None = None,
        threshold: float = 0.1,
        unknown_below: float = 0.05,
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

    @property
    def classes_(self) -> NDArray:
        return self.classifier_.classes_

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        rules.check_settings(self)
        inner = self.classifier_._model
        known = replace(self._voices, threshold=self.threshold, unknown_below=self.unknown_below)
        return Model(self._speech, inner.network, replace(inner.link, voices=known))

    def __sklearn_is_fitted__(self) -> bool:
        return "classifier_" in vars(self)

    def _restore(self, model: Model) -> None:
        check_parts(classifier=type(self.classifier_) is QNNClassifier, voices=model.link.voices)
        self._speech, self._voices = model.front_end, model.link.voices
        frames = Numbers(model.network.n_inputs)
        self.classifier_._restore(Model(frames, model.network, replace(model.link, voices=None)))

    def fit(self, recordings: Sequence[Recording], names: ArrayLike) -> Self:
        """Enrol speakers. Each needs some voiced speech; 20 s of recording is plenty."""
        rules.check_settings(self)
        listed = voices.as_list(recordings)
        classes, speaker_of = np.unique(
            checks.check_groups(names, len(listed), "names"), return_inverse=True
        )
        if len(classes) < 2:
            raise ValueError(f"At least 2 speakers are needed, got {classes.tolist()}.")
        if reserved := {NO_SPEECH, UNKNOWN} & set(classes.tolist()):
            raise ValueError(f"{reserved.pop()!r} is an answer, so it cannot be a speaker's name.")
        is_default = self.features == "auto" and self.classifier is None
        features = "robust" if is_default else self.features.replace("auto", "rich")
        speech, shares = Speech(features), np.bincount(speaker_of)[speaker_of]

        def frames_of(number: int, *_: object) -> NDArray:
            if not is_default:
                return speech.encode(listed[number])
            return FEATURE_SETS["robust"].powers(
                read(listed[number]), max(32, _MOST_FRAMES // shares[number])
            )

        with checks.all_or_nothing(self), single_threaded_blas():
            frames = voices.map_recordings(frames_of, [*range(len(listed))], self.n_jobs)
            by_speaker = np.split(
                np.argsort(speaker_of, kind="stable"), np.bincount(speaker_of).cumsum()[:-1]
            )
            frames = [np.concatenate([frames[n] for n in own]) for own in by_speaker]
            counts = np.array([*map(len, frames)])
            if silent := classes[counts < _MIN_FRAMES].tolist():
                raise ValueError(
                    f"There is no speech, or too little, in the recordings of {silent}."
                )
            self._speech = speech
            if is_default:
                self._enrol_copies(frames, classes)
            else:
                self._enrol(
                    np.concatenate(frames), np.arange(len(counts)).repeat(counts), counts, classes
                )
        return self

    def _enrol_copies(self, powers: list[NDArray], names: NDArray) -> None:
        heard, rng = enrolment.common_band(powers), checks.make_rng(self.random_state)
        n_members, n_threads = enrolment.N_MEMBERS, count_threads(self.n_jobs)
        with (
            Workers(n_members, n_threads, self.n_jobs, is_local=True) as workers,
            Reporter(None, self.verbose) as reporter,
        ):
            network, self._voices, errors = enrolment.enrol(powers, heard, rng, workers, reporter)
        self._speech = Speech("robust", None if heard == WHOLE_BAND else heard)
        self.classifier_ = inner = QNNClassifier(
            enrolment.N_HIDDEN, slope=network.slope, n_members=n_members, n_jobs=self.n_jobs
        )
        inner.history_, inner.n_iter_, inner.stop_reason_ = (
            {"error": errors},
            len(errors),
            "max_iter",
        )
        inner.alpha_, inner.n_members_ = enrolment.PENALTY * enrolment.ROUND_ROWS, n_members
        inner._start_jumps = enrolment.START_JUMPS
        inner._restore(Model(Numbers(network.n_inputs), network, Link("softmax", names)))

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

    def _enrol(self, X: NDArray, speakers: NDArray, counts: NDArray, names: NDArray) -> None:
        """`X` holds the frames speaker by speaker, in order of time."""
        position = np.arange(len(X)) - (counts.cumsum() - counts)[speakers]
        # Neighbouring frames are near copies, so folds take whole stretches.
        length = np.minimum(_STRETCH_SECONDS / self._speech.seconds(1), counts / _MIN_FRAMES)
        stretches = speakers * len(X) + (position / length[speakers]).astype(np.intp)
        self.classifier_ = self._new_classifier().fit(X, names[speakers], groups=stretches)
        self.classifier_._model = replace(self.classifier_._model, memory=None)

        # A rehearsal without each speaker's last third shows how well their new clips will score.
        early = position < (2 * counts // 3)[speakers]
        rehearsal = self._new_classifier().set_params(
            alpha=self.classifier_.alpha_, n_members=1, dtype=self.network_.dtype.name, verbose=0,
            callback=None, max_iter=min(max(1, self.classifier_.n_iter_), 20),
        )  # fmt: skip
        rehearsal.fit(X[early], speakers[early])
        prints = Voices.measure(X[early], speakers[early], stretches[early])
        late, their, lengths = X[~early], speakers[~early], counts - 2 * counts // 3
        n_clips = np.maximum(2, self._speech.seconds(lengths).round().astype(np.intp))
        place = (position[~early] - (counts - lengths)[their]) * n_clips[their] // lengths[their]
        clip_of = (n_clips.cumsum() - n_clips)[their] + place
        owners = np.arange(len(counts)).repeat(n_clips)
        evidence = pool(rehearsal.predict_log_proba(late), clip_of)[np.arange(len(owners)), owners]
        scores = prints.score(
            late, clip_of, self._speech.seconds(np.bincount(clip_of)), owners, evidence
        )
        # The floor allows for other days and words than those of the few clips at hand.
        usual = np.array([np.mean(scores), max(np.std(scores), 0.35)])
        self._voices = replace(Voices.measure(X, speakers, stretches), usual=usual)

    def identify(self, recordings: Sequence[Recording] | Recording) -> list[Identification]:
        """An `Identification` for each recording."""
        return voices.identify(self._model, recordings, self.n_jobs)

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
