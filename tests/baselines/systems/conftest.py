import pytest


@pytest.fixture(autouse=True)
def _use_float32(monkeypatch):
    monkeypatch.setenv("BLINDRUN_PRECISION", "float32")
