from pathlib import Path

import pytest
import soundfile
from hypothesis import HealthCheck, settings

from fastqnn import SpeakerIdentifier, audio
from fastqnn._cli import main
from fastqnn_kernels import dispatch

from . import voices

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(params=dispatch.usable_levels())
def level(request, monkeypatch):
    """Runs the test on every build that this machine can."""
    monkeypatch.setattr(dispatch, "level", request.param)
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session")
def data_folder():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real data sets")
    return folder


@pytest.fixture(scope="session")
def voice_folder(tmp_path_factory):
    """Three speakers, each with four recordings of 8 s."""
    folder = tmp_path_factory.mktemp("voices")
    for name in voices.ENROLLED:
        (folder / name).mkdir()
        for take in range(4):
            soundfile.write(folder / name / f"{take}.wav", voices.speak(name, 8, take), voices.RATE)
    return folder


@pytest.fixture(scope="session")
def identifier(voice_folder):
    return SpeakerIdentifier(random_state=0).fit(*audio.find_recordings(voice_folder))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `fastqnn ...` in an empty folder. Returns the status, the output and the messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as ending:
            status = ending.code
        return status, *capsys.readouterr()

    return run
