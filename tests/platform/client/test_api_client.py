from types import SimpleNamespace

import pytest

from blindrun.client.api_client import ApiClient, SiteError
from blindrun.client.credentials import Credentials
from blindrun.core.schemas.account import AccountOut
from blindrun.core.schemas.base import ResponseSchema
from tests.runners.scripted_server import run_scripted_server


def test_redirect_is_not_followed():
    with (
        run_scripted_server((307, {"Location": "/elsewhere"})) as (url, requests),
        pytest.raises(SiteError, match="to /elsewhere"),
    ):
        ApiClient(Credentials(url, "secret")).get("me", AccountOut)
    assert requests == [("/api/me", b"")]


def test_rate_limited_upload_is_retried_with_its_body(tmp_path, monkeypatch):
    monkeypatch.setattr("blindrun.client.api_client.time", SimpleNamespace(sleep=(delays_s := []).append))
    (tmp_path / "file").write_bytes(b"content")
    with run_scripted_server((429, {"Retry-After": "7"}), (429, {}), (200, {})) as (url, requests):
        response = ApiClient(Credentials(url, "secret")).upload_file("POST", "tasks", ResponseSchema, tmp_path / "file")
    assert response.get_received_json() == {}
    assert delays_s == [7, 5]
    assert requests == [("/api/tasks", b"content")] * 3


def test_retry_after_beyond_timeout_fails_immediately():
    with run_scripted_server((429, {"Retry-After": "86400"})) as (url, _), pytest.raises(SiteError, match="429"):
        ApiClient(Credentials(url, "secret")).get("me", AccountOut)


def test_response_that_does_not_match_schema_raises_site_error():
    with run_scripted_server((200, {})) as (url, _), pytest.raises(SiteError, match="Check the URL"):
        ApiClient(Credentials(url, "secret")).get("me", AccountOut)


def test_connection_is_closed_with_the_last_reference_to_the_client():
    with run_scripted_server((200, {})) as (url, _):
        client = ApiClient(Credentials(url, "secret"))
        client.get("me", ResponseSchema)
        http_client = client._http
        assert not http_client.is_closed
        del client
        assert http_client.is_closed
