import copy

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from fastqnn import SpeakerIdentifier, audio, presets

from .voices import ENROLLED, RATE, speak


def test_a_clip_is_judged_alike_alone_and_among_others(identifier):
    clips = [
        (speak(name, seconds, 9) * (seconds != 0.7), RATE)
        for name in ENROLLED
        for seconds in (0.5, 0.7, 20, 1)
    ]
    assert identifier.identify(clips * 9) == [identifier.identify(clip)[0] for clip in clips] * 9


def test_new_recordings_are_named(identifier):
    found = identifier.identify([(speak(name, 1, 9), RATE) for name in ENROLLED])
    assert [answer.speaker for answer in found] == ENROLLED
    assert all(answer.confidence > 0.9 and 0.8 < answer.kept <= 1 for answer in found)


def test_rate_channels_depth_and_loudness_do_not_matter(identifier, tmp_path):
    for name in ENROLLED:
        signal = speak(name, 2, 9)
        fast = resample_poly(signal, 441, 160)
        soundfile.write(tmp_path / "a.wav", np.c_[fast, 0.5 * fast], 44100, "FLOAT")
        soundfile.write(tmp_path / "b.flac", signal / 10, RATE)
        forms = [
            tmp_path / "a.wav",
            str(tmp_path / "b.flac"),
            ((signal * 32767).astype(np.int16), RATE),
        ]
        assert identifier.predict(forms).tolist() == [name] * 3


def test_silence_and_tiny_clips_are_no_speech(identifier):
    clips = [(np.zeros(RATE), RATE), (speak("bo", 1, 9)[1000:1100], RATE), (np.empty(0), 8000)]
    assert identifier.identify(clips) == [("no speech", 0, 0, 0)] * 3


def test_a_stranger_can_be_unknown(identifier):
    guarded = copy.copy(identifier).set_params(unknown_below=0.01)
    names = [*ENROLLED, "stranger"]
    assert guarded.predict([(speak(name, 2, 9), RATE) for name in names]).tolist() == [
        *ENROLLED,
        "unknown",
    ]


def test_the_papers_features_and_network_with_numbers_for_names(voice_folder):
    paths, names = audio.find_recordings(voice_folder)
    model = SpeakerIdentifier(
        "paper", classifier=presets.speaker_qnn(n_hidden=6, max_iter=8), random_state=0
    )
    model.fit(paths[::4], [ENROLLED.index(name) for name in names[::4]])
    assert model.predict([paths[5], (np.zeros(9), RATE)]).tolist() == [1, "no speech"]


def test_enrolment_names_what_is_wrong():
    voice, silence = (speak("bo", 1, 0), RATE), (np.zeros(RATE), RATE)
    model = SpeakerIdentifier()
    for recordings, names, message in [
        ([voice, silence], ["bo", "mute"], r"no speech.*\['mute'\]"),
        ([voice, voice], ["bo", "bo"], "2 speakers"),
        ([voice, voice], ["bo", "unknown"], "cannot be a speaker"),
        ([voice, voice], ["bo"], "1 entries for 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(recordings, names)
    assert not hasattr(model, "classes_")


def test_real_speakers(data_folder):
    folders = sorted(path for path in (data_folder / "speech").iterdir() if path.is_dir())[:6]
    first, last = ([audio.list_recordings(folder)[n] for folder in folders] for n in (0, -1))
    names = [folder.name for folder in folders]
    assert SpeakerIdentifier(random_state=0).fit(first, names).score(last, names) == 1
