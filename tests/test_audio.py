import numpy as np
import pytest
import soundfile
from scipy.fft import dct
from scipy.io import wavfile
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from fastqnn import audio
from fastqnn_kernels.dispatch import kernels_for

from .voices import RATE, speak


def test_the_papers_features_match_independent_implementations(level):
    librosa = pytest.importorskip("librosa")
    signal = speak("bo", 1, 0)
    features = audio.frame_features((signal, RATE))
    emphasised = lfilter([1, -0.97], 1, signal)
    spectra = librosa.stft(
        emphasised, n_fft=256, hop_length=256, window=np.hamming(256), center=False
    )
    bands = (
        librosa.filters.mel(sr=RATE, n_fft=256, n_mels=26, fmax=7600, htk=True, norm=None)
        @ np.abs(spectra) ** 2
    )
    cepstra = dct(np.log(bands + 1e-7 * bands.sum(axis=0)), axis=0, norm="ortho")[1:17].T
    chosen = np.abs(features[:, None, :16] - cepstra).sum(axis=2).argmin(axis=1)
    assert len(set(chosen)) == len(features) > 40
    np.testing.assert_allclose(features[1:, :16], cepstra[chosen[1:]], atol=2e-3)
    for found, n in zip(features[1:, 16:], chosen[1:], strict=True):
        frame = emphasised[256 * n : 256 * (n + 1)] * np.hamming(256)
        lags = np.correlate(frame, frame, "full")[255:268]
        np.testing.assert_allclose(found, solve_toeplitz(lags[:-1], -lags[1:]), atol=2e-3)


@pytest.mark.parametrize("order", [4, 12, 16, 32])
def test_lpc_recovers_an_all_pole_filter(level, order):
    poles = [0.9 * np.exp(0.5j), 0.9 * np.exp(-0.5j), 0.8j, -0.8j]
    response = lfilter([1], np.poly(poles).real, np.eye(1, 400))
    np.testing.assert_allclose(
        audio.lpc(response, order)[0], np.pad(np.poly(poles).real[1:], (0, order - 4)), atol=1e-5
    )
    assert not audio.lpc(np.zeros((1, 50)), order).any()


@pytest.mark.parametrize(("length", "n_bands"), [(2, 2), (101, 17), (512, 128), (64, 200)])
def test_mfcc_matches_its_twin(level, length, n_bands):
    frames = np.random.default_rng(0).normal(size=(31, length)) * np.logspace(-9, 9, 31)[:, None]
    corners = 700 * ((1 + 7600 / 700) ** np.linspace(0, 1, n_bands + 2) - 1)
    hertz = np.arange(length // 2 + 1)[:, None] * RATE / length
    rising = (hertz - corners[:-2]) / np.diff(corners)[:-1]
    falling = (corners[2:] - hertz) / np.diff(corners)[1:]
    bands = np.abs(np.fft.rfft(frames)) ** 2 @ np.minimum(rising, falling).clip(0)
    logs = np.log(bands + 1e-7 * bands.sum(axis=1, keepdims=True) + 1e-30)
    expected = dct(logs, norm="ortho")[:, 1:]
    np.testing.assert_allclose(audio.mfcc(frames, n_bands - 1, n_bands), expected, atol=1e-3)


def test_voicing_matches_its_twin(level):
    signal = speak("cy", 0.5, 0).astype(np.float32)
    power, aperiodicity, _ = kernels_for("float32").measure_voicing(signal, 512, 128, 0)
    coarse = np.convolve(signal, [1, 2, 3, 4, 3, 2, 1], "valid")[::4]
    for n in range(2, 50, 7):
        x = coarse[32 * n - 16 :]
        distances = np.array([np.sum((x[:96] - x[lag : lag + 96]) ** 2) for lag in range(1, 64)])
        relative = distances * np.arange(1, 64) / distances.cumsum()
        assert aperiodicity[n] == pytest.approx(relative[9:].min(), rel=1e-3)
        assert power[n] == pytest.approx(signal[128 * n : 128 * n + 512].var(), rel=1e-3)


@pytest.mark.parametrize("pitch", [70, 123, 310])
def test_the_period_is_found(pitch):
    phases = 2 * np.pi * pitch * np.arange(RATE) / RATE
    signal = 0.1 * sum(np.sin(k * phases) / k for k in range(1, 5))
    np.testing.assert_allclose(
        np.exp(audio.speaker_features((signal, RATE))[:, -1]), RATE / pitch, rtol=0.02
    )


@pytest.mark.parametrize("length", [0, 1, 255, 256, 513, 700, RATE])
def test_silence_and_noise_have_no_voiced_frames(length):
    for signal in (
        np.zeros(length),
        np.full(length, 0.2),
        np.random.default_rng(0).normal(size=length),
    ):
        assert audio.frame_features((signal, RATE)).shape == (0, 28)
        assert audio.speaker_features((signal, 44100)).shape == (0, 92)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "NIST"])
def test_each_format_is_read_whatever_its_name(tmp_path, kind):
    signal = speak("ann", 0.5, 0)
    soundfile.write(tmp_path / "SA1.WAV", signal, RATE, format=kind)
    np.testing.assert_allclose(audio.read(tmp_path / "SA1.WAV"), signal, atol=1e-4)


@pytest.mark.parametrize(
    "layout",
    [
        {"ann/a.WAV": "ann", "ann/day 2/b.flac": "ann", "bo/c.sph": "bo"},
        {"dev/19/198/19-198-0000.flac": "19", "dev/26/495/26-495-0001.flac": "26"},
        {"TEST/DR2/MABW0/SA2.WAV": "MABW0", "TRAIN/DR1/FCJF0/SA1.WAV": "FCJF0"},
    ],
)
def test_folder_layouts(tmp_path, layout):
    for name in layout:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        for file in (path.name, f"._{path.name}", ".DS_Store", "notes.txt"):
            path.with_name(file).touch()
    assert audio.find_recordings(tmp_path) == (
        [tmp_path / name for name in layout],
        list(layout.values()),
    )


def test_bad_recordings_are_named(tmp_path):
    soundfile.write(path := tmp_path / "cut.flac", speak("ann", 2, 0), RATE)
    path.write_bytes(path.read_bytes()[:9000])
    (tmp_path / "junk.wav").write_bytes(b"RIFF not really")
    for name in ("cut.flac", "junk.wav"):
        with pytest.raises(ValueError, match=name):
            audio.read(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        audio.read(tmp_path / "absent.wav")
    with pytest.raises(ValueError, match="NaN"):
        audio.read(([0.0, np.nan], RATE))
    with pytest.raises(ValueError, match="sub-folder"):
        audio.find_recordings(tmp_path)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32"])
def test_whole_number_samples_are_as_by_path(tmp_path, subtype):
    soundfile.write(path := tmp_path / "a.wav", speak("bo", 0.5, 0), RATE, subtype)
    np.testing.assert_allclose(audio.read(wavfile.read(path)[::-1]), audio.read(path), atol=1e-7)


def test_an_inverted_channel_does_not_cancel_the_other(tmp_path):
    signal = speak("bo", 0.5, 0)
    soundfile.write(tmp_path / "a.wav", np.c_[signal, -signal], RATE)
    for recording in (tmp_path / "a.wav", (np.c_[signal, -signal], RATE)):
        np.testing.assert_allclose(np.abs(audio.read(recording)), np.abs(signal), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("a.wav", {4: bytes(4), 40: bytes(4)}),
        ("a.wav", {40: bytes(4)}),
        ("a.wav", {4: b"\xff" * 4, 40: b"\xff" * 4}),
        ("a.flac", {22: bytes(4)}),
    ],
)
def test_a_file_that_does_not_state_its_length_is_read_whole(tmp_path, name, changes):
    soundfile.write(path := tmp_path / name, signal := speak("bo", 1, 0), RATE)
    data = bytearray(path.read_bytes())
    for at, new in changes.items():
        data[at : at + 4] = new
    path.write_bytes(data)
    np.testing.assert_allclose(audio.read(path), signal, atol=1e-4)


def test_no_file_is_read_in_part(tmp_path):
    signal = np.r_[0.3 * np.random.default_rng(0).normal(size=3000), 0.1 * speak("bo", 4, 0)]
    for name in ("cut.wav", "cut.aiff"):
        soundfile.write(path := tmp_path / name, signal, RATE)
        path.write_bytes(path.read_bytes()[:20_000])
        with pytest.raises(ValueError, match=f"{name} is cut short"):
            audio.read(path)
    soundfile.write(path := tmp_path / "bare.mp3", signal, RATE)
    assert len(audio.read(path)) == len(signal)
    # Without the first frame, which holds the length.
    data = path.read_bytes()
    path.write_bytes(data[data.index(data[:2], 100) :])
    with pytest.raises(ValueError, match=r"bare.mp3 does not state its length"):
        audio.read(path)


def test_a_long_file_is_refused_from_its_header(tmp_path):
    soundfile.write(path := tmp_path / "long.flac", np.zeros(100), RATE)
    data = path.read_bytes()
    path.write_bytes(data[:22] + (5 * 3600 * RATE).to_bytes(4) + data[26:])
    with pytest.raises(ValueError, match="4 hours"):
        audio.read(path)


@pytest.mark.parametrize("suffix", [".aac", ".webm", ".amr", ".MP4"])
def test_a_speaker_whose_files_cannot_be_read_is_named(tmp_path, suffix):
    for name in ("ann/a.wav", f"bo/b{suffix}"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    with pytest.raises(ValueError, match=r"'bo'.*Convert it"):
        audio.find_recordings(tmp_path)
    (tmp_path / "bo/b.wav").touch()
    assert audio.find_recordings(tmp_path)[1] == ["ann", "bo"]
