"""Recordings to frames of features. Reading files needs the `audio` extra."""

from ._features import frame_features, lpc, mfcc, speaker_features
from ._folders import find_recordings, list_recordings
from ._reading import RATE, read

__all__ = [
    "RATE",
    "find_recordings",
    "frame_features",
    "list_recordings",
    "lpc",
    "mfcc",
    "read",
    "speaker_features",
]
