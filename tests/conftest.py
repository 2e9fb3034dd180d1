from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fastqnn_kernels import dispatch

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
