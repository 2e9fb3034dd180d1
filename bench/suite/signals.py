import tempfile
from pathlib import Path

import numpy as np
import soundfile

from fastqnn import BasisExpansion, ProcessClassifier, SpeakerIdentifier, audio

from .workloads import make_curves, make_voice


class Expansion:
    params = (["walsh", "legendre", "fourier", "cosine"], ["fixed", "ragged", "timed"])
    param_names = ("basis", "grid")

    def setup(self, basis, grid):
        self.curves, _ = make_curves(1000, 200, ragged=grid == "ragged")
        steps = np.random.default_rng(0).uniform(0.1, 1, (1000, 200))
        self.times = steps.cumsum(axis=1) if grid == "timed" else None

    def time_expand(self, basis, _):
        BasisExpansion(basis, 20).fit_transform(self.curves, times=self.times)


class ProcessNetwork:
    def setup(self):
        curves, classes = make_curves(1000, 100)
        self.train, self.test = (curves[:500], classes[:500]), (curves[500:], classes[500:])
        self.model = ProcessClassifier(random_state=0).fit(*self.train)

    def time_fit(self):
        self.model.fit(*self.train)

    def time_predict(self):
        self.model.predict(self.test[0])

    def track_error(self):
        return 1 - self.model.score(*self.test)


class Speech:
    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "voice.flac")
        soundfile.write(self.path, *make_voice(120, 60))
        self.enrolment = [make_voice(pitch, 5) for pitch in (100, 150, 220)], ["a", "b", "c"]
        self.model = SpeakerIdentifier(random_state=0).fit(*self.enrolment)

    def teardown(self):
        self.folder.cleanup()

    def time_paper_features(self):
        audio.frame_features(self.path)

    def time_default_features(self):
        audio.speaker_features(self.path)

    def time_enrol(self):
        self.model.fit(*self.enrolment)

    def time_identify(self):
        self.model.predict(self.path)

    def peakmem_identify(self):
        self.model.predict(self.path)
