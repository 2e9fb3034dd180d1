import copy

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, lfilter, resample_poly, sawtooth, sosfilt

from fastqnn import SpeakerIdentifier, audio, load, presets
from fastqnn_kernels.dispatch import kernels_for
from fastqnn_kernels.signals.channels import Channels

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


def test_a_stranger_is_unknown_unless_a_name_is_forced(identifier):
    clips = [(speak(name, 2, 9), RATE) for name in (*ENROLLED, "stranger")]
    assert identifier.predict(clips).tolist() == [*ENROLLED, "unknown"]
    assert copy.copy(identifier).set_params(unknown_below=0).predict(clips)[-1] in ENROLLED


def test_tones_hum_and_tunes_get_no_name(identifier):
    times = np.arange(2 * RATE) / RATE
    tune = np.cumsum(np.repeat([131, 165, 196, 147, 220, 175, 110, 131], RATE // 4)) / RATE
    sounds = [
        np.sin(2 * np.pi * 210 * times),
        *(sawtooth(2 * np.pi * turns) for turns in (100 * times, tune)),
    ]
    assert {*identifier.predict([(0.2 * sound, RATE) for sound in sounds])} <= {
        "unknown",
        "no speech",
    }


def spoilt(signal):
    """By channels that are made in another way than enrolment's."""
    rng = np.random.default_rng(0)
    room = np.r_[1, 0.02 * rng.normal(size=4000) * np.exp(-np.arange(4000) / 900)]
    return [
        (resample_poly(signal, 1, 2), 8000),
        (sosfilt(butter(4, (300, 3400), "bandpass", fs=RATE, output="sos"), signal), RATE),
        (signal + 0.1 * signal.std() * rng.normal(size=len(signal)), RATE),
        (np.convolve(signal, room), RATE),
        (np.convolve(signal, [1, -0.7]), RATE),
    ]


def test_names_follow_voices_and_not_channels(identifier):
    forced = copy.copy(identifier).set_params(unknown_below=0)
    for name in ENROLLED:
        assert forced.predict(spoilt(speak(name, 2, 9))).tolist() == [name] * 5


def test_one_speaker_enrolled_at_8_khz_does_not_own_that_band(tmp_path):
    recordings = [(speak(name, 6, 0), RATE) for name in ENROLLED]
    recordings[2] = spoilt(recordings[2][0])[0]
    SpeakerIdentifier(unknown_below=0, random_state=0).fit(recordings, ENROLLED).save(
        tmp_path / "a"
    )
    for name in ENROLLED:
        signal = speak(name, 2, 9)
        assert (
            load(tmp_path / "a").predict([(signal, RATE), spoilt(signal)[0]]).tolist() == [name] * 2
        )


def test_the_degrading_kernel_matches_its_twin(level):
    rng, kernels = np.random.default_rng(0), kernels_for("float32")
    channels, powers = (
        Channels.draw(np.hanning(64).astype("f"), RATE, 0.97, rng),
        rng.random((9, 33), "f"),
    )
    echoes, picks = kernels.echoes_of(powers, 0.7), rng.integers([9, 9, 1024, 512], size=(50, 4))
    np.testing.assert_allclose(echoes, lfilter([0, 0.3], [1, -0.7], powers, axis=0), 1e-5)
    factors = rng.uniform(0.7, 1.4, 50).astype("f")
    spectra = kernels.degrade(powers, echoes, picks, factors, channels).view(np.complex64)
    for found, (frame, other, channel, draw), factor in zip(spectra, picks, factors, strict=True):
        places = 0.95 * 33 - np.abs(0.95 * 33 - np.arange(33) / factor)
        own, gain = np.interp(places, np.arange(33), powers[frame]), channels.gains[channel]
        added = channels.noises[channel] + gain * (
            channels.shares[channel] @ [echoes[frame], powers[other]]
        )
        expected = np.sqrt(own * gain) + np.sqrt(added) * channels.draws[draw].view(np.complex64)
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_any_number_of_threads_enrols_the_same():
    recordings = [(speak(name, 1, 0), RATE) for name in ENROLLED]
    one, two = (
        SpeakerIdentifier(n_jobs=n, random_state=0).fit(recordings, ENROLLED) for n in (1, 2)
    )
    assert one.identify(recordings) == two.identify(recordings)


def test_the_papers_features_and_network_with_numbers_for_names(voice_folder):
    paths, names = audio.find_recordings(voice_folder)
    model = SpeakerIdentifier(
        "paper",
        classifier=presets.speaker_qnn(n_hidden=6, max_iter=8),
        unknown_below=0,
        random_state=0,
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
    model = SpeakerIdentifier(random_state=0).fit(first[:4], names[:4])
    assert model.predict(last).tolist() == [*names[:4], "unknown", "unknown"]
    two_each = [path for folder in folders[:4] for path in audio.list_recordings(folder)[:2]]
    model.set_params(unknown_below=0).fit(two_each, np.repeat(names[:4], 2))
    for path, name in zip(last[:4], names, strict=False):
        assert {*model.predict(spoilt(audio.read(path)))} == {name}
