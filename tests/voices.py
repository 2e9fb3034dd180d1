"""Synthesised voices: pulses at a speaker's pitch, through vowel formants scaled to their size."""

import numpy as np
from scipy.signal import lfilter

RATE = 16_000
VOWELS = [
    (730, 1090, 2440),
    (270, 2290, 3010),
    (530, 1840, 2480),
    (570, 840, 2410),
    (440, 1020, 2240),
]
VOICES = {"ann": (210, 1.17), "bo": (105, 0.92), "cy": (150, 1.04), "stranger": (290, 1.4)}
ENROLLED = ["ann", "bo", "cy"]


def speak(name, seconds, seed):
    pitch, size = VOICES[name]
    rng, syllables = np.random.default_rng([seed, pitch]), []
    for _ in range(round(seconds * 4)):
        glide = np.linspace(*pitch * rng.uniform(0.9, 1.1, 2), 3600)
        sound = np.diff(np.floor(np.cumsum(glide / RATE)), prepend=0) + 0.003 * rng.normal(
            size=3600
        )
        for formant in (*VOWELS[rng.integers(len(VOWELS))], 3500):
            angle = 2 * np.pi * formant * size * rng.uniform(0.96, 1.04) / RATE
            sound = lfilter([1], [1, -2 * 0.97 * np.cos(angle), 0.97**2], sound)
        syllables += [0.3 * sound / np.abs(sound).max() * np.hanning(3600) ** 0.25, np.zeros(400)]
    signal = np.concatenate(syllables)
    return signal + 3e-4 * rng.normal(size=len(signal))
