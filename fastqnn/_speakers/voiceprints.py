"""How much a clip sounds like an enrolled speaker, in absolute terms.

A classifier only ranks the enrolled speakers, and can be sure of a stranger. So its verdict is
joined to the distance between the clip's mean features and that speaker's, measured in units of how
much a speaker varies from one stretch of speech to the next.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from .._rejection import pool

#: Seconds of voiced speech that count as one independent stretch.
STRETCH_SECONDS = 0.5


class Voiceprints(NamedTuple):
    centres: NDArray[np.float64]
    whitener: NDArray[np.float64]
    #: Mean and deviation of `score` over enrolled speakers' held-out clips.
    usual: NDArray[np.float64]

    @classmethod
    def measure(cls, features: NDArray, speakers: NDArray, stretches: NDArray) -> "Voiceprints":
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
