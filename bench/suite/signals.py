import tempfile
from pathlib import Path

import numpy as np
import soundfile

from fastqnn import BasisExpansion, ProcessClassifier, SpeakerIdentifier, audio, datasets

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


class CurveFiles:
    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "curves.tsv")
        curves, classes = make_curves(2000, 150)
        np.savetxt(self.path, np.c_[classes, curves[:, 0]], "%.7g", "\t")
        self.expansion = BasisExpansion()
        self.coefficients = self.expansion.fit_transform(curves)

    def teardown(self):
        self.folder.cleanup()

    def time_read(self):
        datasets.read_curves(self.path)

    def time_inverse(self):
        self.expansion.inverse_transform(self.coefficients)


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


class Recordings:
    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        self.path, voice = Path(self.folder.name, "voice.flac"), make_voice(120, 60)
        soundfile.write(self.path, *voice)
        self.stereo = np.c_[voice[0], voice[0] / 2], 44_100

    def teardown(self):
        self.folder.cleanup()

    def time_resample(self):
        audio.read(self.stereo)

    def time_paper_features(self):
        audio.frame_features(self.path)

    def time_rich_features(self):
        audio.speaker_features(self.path)


class Speakers:
    def setup(self):
        self.long, self.short = make_voice(120, 60), [make_voice(120, 0.5)] * 100
        self.enrolment = [make_voice(pitch, 5) for pitch in (100, 150, 220)], ["a", "b", "c"]
        self.model = SpeakerIdentifier(random_state=0).fit(*self.enrolment)

    def time_enrol(self):
        self.model.fit(*self.enrolment)

    def time_identify(self):
        self.model.predict(self.long)

    def time_identify_short_clips(self):
        self.model.predict(self.short)

    def peakmem_identify(self):
        self.time_identify()
