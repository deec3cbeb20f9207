import pytest

from blindrun.client.credentials import Credentials, load_credentials, store_credentials
from blindrun_tasks.errors import InputError


def test_token_is_paired_only_with_its_site(client_directory, monkeypatch):
    store_credentials(Credentials("https://a.example", "secret"))
    assert (client_directory / "credentials.json").stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("BLINDRUN_URL", "a.example/")
    assert load_credentials() == Credentials("https://a.example", "secret")
    monkeypatch.setenv("BLINDRUN_URL", "b.example")
    assert load_credentials() == Credentials("https://b.example", "")
    monkeypatch.setenv("BLINDRUN_TOKEN", "other")
    assert load_credentials() == Credentials("https://b.example", "other")
    monkeypatch.delenv("BLINDRUN_URL")
    with pytest.raises(InputError, match="BLINDRUN_URL"):
        load_credentials()
