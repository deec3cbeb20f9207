import pytest


@pytest.fixture
def client_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("BLINDRUN_CLIENT_HOME", str(tmp_path / "client"))
    for name in ("BLINDRUN_URL", "BLINDRUN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "client"
