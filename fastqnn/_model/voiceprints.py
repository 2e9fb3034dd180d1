"""Whether a clip's best-matching speaker is really the one speaking.

A classifier only ranks the enrolled speakers, and can be sure of a stranger. So its verdict is
joined to the distance between the clip's mean and that speaker's, measured in units of how much a
speaker varies from one stretch of speech to the next.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

from ..audio._features import narrowness
from .model import check_parts, pool
from .network import Network

# No one frame can rule a speaker out: it may be someone else's, or noise.
_LEAST_CHANCE = 0.01
# The mean and deviation of `Voiceprints.score` over speakers' own clean clips.
_USUAL = 15.4, 3.15


class Clips(NamedTuple):
    """Frames of several clips, and what the network made of them."""

    X: NDArray
    clip_of: NDArray
    outputs: NDArray
    chances: NDArray
    #: The frames that vote.
    kept: NDArray
    #: For each clip: the length of its voiced frames.
    seconds: NDArray


def whitener_of(drifts: NDArray, added: NDArray | float = 0.0) -> NDArray[np.float64]:
    scatter = drifts.T @ drifts / len(drifts) + added
    scatter += np.diag(0.02 * scatter.diagonal() + 1e-6)
    return np.linalg.inv(np.linalg.cholesky(scatter)).T.copy()


def _whitened(rows: NDArray, whitener: NDArray) -> NDArray:
    # einsum gives a clip the same bits in any batch; BLAS does not.
    return np.einsum("ka,ab->kb", rows, whitener)


def _check_arrays(voices: "Voices | Voiceprints", third: NDArray, shape: tuple) -> None:
    arrays, width = (voices.centres, voices.whitener, third), voices.centres.shape[1]
    check_parts(
        voices=(voices.whitener.shape, third.shape) == ((width, width), shape)
        and all(np.isfinite(array).all() for array in arrays),
        threshold=voices.threshold >= 0,
        unknown_below=0 <= voices.unknown_below <= 1,
    )


@dataclass(frozen=True, eq=False)
class Voices:
    """For a classifier of clean frames: means of its inputs."""

    centres: NDArray[np.float64]
    whitener: NDArray[np.float64]
    #: Mean and deviation of `score` over enrolled speakers' held-out clips.
    usual: NDArray[np.float64]
    #: As in `SpeakerIdentifier`.
    threshold: float = 0.0
    unknown_below: float = 0.0

    def __post_init__(self) -> None:
        _check_arrays(self, self.usual, (2,))

    def suits(self, network: Network) -> bool:
        return self.centres.shape == (network.n_outputs, network.n_inputs)

    @classmethod
    def measure(cls, features: NDArray, speakers: NDArray, stretches: NDArray) -> "Voices":
        centres = pool(features, speakers)
        residuals = features - centres[speakers]
        drifts = pool(residuals, np.unique(stretches, return_inverse=True)[1])
        # A little of the frames' own scatter keeps a few stretches from giving a singular matrix.
        whitener = whitener_of(drifts, 0.05 * residuals.T @ residuals / len(residuals))
        return cls(centres, whitener, np.array([0.0, 1.0]))

    def score(
        self,
        frames: NDArray,
        clip_of: NDArray,
        seconds: NDArray,
        speakers: NDArray,
        log_chances: NDArray,
    ) -> NDArray:
        """The last three hold each clip's length, its speaker, and their mean log-probability."""
        gaps = _whitened(pool(frames, clip_of) - self.centres[speakers], self.whitener)
        return _nearness((gaps**2).sum(axis=1), seconds) - 0.5 * np.log(0.05 - log_chances)

    def judge(self, _: Network, clips: Clips) -> tuple[NDArray, NDArray, NDArray]:
        """Each clip's speaker, confidence and familiarity."""
        speakers = pool(clips.outputs, clips.clip_of, clips.kept).argmax(axis=1)
        evidence, chosen = (
            pool(np.log(clips.chances + 1e-30), clips.clip_of),
            (np.arange(len(speakers)), speakers),
        )
        # Frames overlap and follow on, so they count for far fewer independent votes.
        confidence = softmax(evidence * (1 + 4 * clips.seconds[:, None]), axis=1)[chosen]
        scores = self.score(clips.X, clips.clip_of, clips.seconds, speakers, evidence[chosen])
        return speakers, confidence, ndtr((scores - self.usual[0]) / self.usual[1])


def _nearness(squares: NDArray, seconds: NDArray) -> NDArray:
    # The mean of a short clip strays further by chance alone.
    return -np.log((squares + 1e-9) / (1 + 0.8 / seconds))


@lru_cache(maxsize=8)
def hidden_layer(network: Network) -> Network:
    """A network whose outputs are the hidden units of this one's first member."""
    member = network.members[0]
    weights, bias, jumps = member.layers[0]
    scaling = {"input_offset": network.input_offset, "input_scale": network.input_scale}
    return Network(
        weights, bias, jumps, np.eye(len(bias), dtype=bias.dtype), 0, network.slope, **scaling
    )


@dataclass(frozen=True, eq=False)
class Voiceprints:
    """For the default enrolment: means of hidden units, over all its channels, and whitened."""

    centres: NDArray[np.float64]
    whitener: NDArray[np.float64]
    #: The same for each voice stretched to a few other sizes.
    others: NDArray[np.float64]
    threshold: float = 0.0
    unknown_below: float = 0.0

    def __post_init__(self) -> None:
        _check_arrays(self, self.others, (max(1, len(self.others)), len(self.whitener)))

    def suits(self, network: Network) -> bool:
        return (len(self.centres), (len(self.whitener),)) == (network.n_outputs, network.widths[0])

    def score(
        self, network: Network, clips: Clips, speakers: NDArray, evidence: NDArray
    ) -> NDArray:
        """The factors are a logistic fit of own clips against strangers'; see docs/method.md."""
        X, clip_of, width = clips.X, clips.clip_of, len(self.whitener)
        odds = pool(clips.outputs[np.arange(len(X)), speakers[clip_of], None].clip(-5, 5), clip_of)
        chosen, rivals = (np.arange(len(speakers)), speakers), evidence.copy()
        rivals[chosen] = -np.inf
        means = _whitened(pool(hidden_layer(network)(X, n_jobs=1), clip_of), self.whitener)
        to_own = ((means - self.centres[speakers]) ** 2).sum(axis=1)
        to_others = (self.others**2).sum(axis=1) - 2 * np.einsum("ka,oa->ko", means, self.others)
        to_other = np.maximum(to_others.min(axis=1) + (means**2).sum(axis=1), 1e-9)
        cepstra, squares = pool(X, clip_of), pool(X[:, 4:24] ** 2, clip_of)
        variety = (squares - cepstra[:, 4:24] ** 2).mean(axis=1)
        return (
            1.15 * odds[:, 0]
            + 0.75 * (evidence[chosen] - rivals.max(axis=1))
            + 6.1 * _nearness(to_own / width, clips.seconds)
            # Noise draws all voices together, and flattens the differences between sounds.
            + 2.6 * np.log(to_other / width)
            + 1.2 * np.log(variety + 1e-3)
            # A narrow band lowers the first terms, for strangers too.
            + 1.9 * narrowness(cepstra)
            # So do many speakers, since each has a smaller share of the training frames.
            + 1.1 * np.log(np.clip(len(self.centres), 8, 32))
            + 1.5 * np.log(np.minimum(clips.seconds, 1.5))
        )

    def judge(self, network: Network, clips: Clips) -> tuple[NDArray, NDArray, NDArray]:
        votes = np.log(clips.chances + _LEAST_CHANCE)
        speakers, evidence = (
            pool(votes, clips.clip_of, clips.kept).argmax(axis=1),
            pool(votes, clips.clip_of),
        )
        # Frames overlap and follow on, so their number counts for far less than it might.
        sureness = 6.5 * np.sqrt(np.minimum(clips.seconds[:, None], 4))
        confidence = softmax(evidence * sureness, axis=1)[np.arange(len(speakers)), speakers]
        scores = self.score(network, clips, speakers, evidence)
        return speakers, confidence, ndtr((scores - _USUAL[0]) / _USUAL[1])
