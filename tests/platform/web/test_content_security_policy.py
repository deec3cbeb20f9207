"""The Content-Security-Policy header."""

import pytest


@pytest.mark.parametrize("path", ["/", "/accounts/login/", "/api/me", "/missing/"])
def test_response_has_exact_policy(db, client, path):
    assert client.get(path)["Content-Security-Policy"] == (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
    )
