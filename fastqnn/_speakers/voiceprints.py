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
        everything = np.ones(len(features), bool)
        centres = pool(features, speakers, everything)
        residuals = features - centres[speakers]
        drifts = pool(residuals, np.unique(stretches, return_inverse=True)[1], everything)
        # A little of the frames' own scatter keeps a few stretches from giving a singular matrix.
        scatter = drifts.T @ drifts / len(drifts) + 0.05 * residuals.T @ residuals / len(residuals)
        scatter += np.diag(0.02 * scatter.diagonal() + 1e-6)
        return cls(
            centres, np.linalg.inv(np.linalg.cholesky(scatter)).T.copy(), np.array([0.0, 1.0])
        )

    def score(
        self, features: NDArray, seconds: float, speaker: int, mean_log_chance: float
    ) -> float:
        gap = (features.mean(axis=0, dtype=np.float64) - self.centres[speaker]) @ self.whitener
        # The mean of a short clip strays further by chance alone.
        distance = (gap @ gap + 1e-9) / (1 + 0.8 / seconds)
        return float(-np.log(distance) - 0.5 * np.log(0.05 - mean_log_chance))

    def familiarity(self, score: float) -> float:
        """The estimated share of enrolled speakers' own clips that score lower."""
        return float(ndtr((score - self.usual[0]) / self.usual[1]))
