"""Concurrent copies of a form on the embedded site: SQLite, and several web processes."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.support.live_site import PASSWORD, Site


def read_hidden_fields(client, url):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', client.get(url).text))


def test_concurrent_copies_create_one_token_that_is_not_stored_in_clear(tmp_path):
    with Site(tmp_path, "", WEB_PROCESSES=2) as site, httpx.Client(base_url=site.url, timeout=60) as client:
        credentials = {"email": "new@example.org", "password1": PASSWORD}
        client.post("/accounts/signup/", data=read_hidden_fields(client, "/accounts/signup/") | credentials)
        fields = read_hidden_fields(client, "/account/tokens/") | {"name": "laptop"}
        with ThreadPoolExecutor(6) as executor:
            pages = list(executor.map(lambda _: client.post("/account/tokens/", data=fields).text, range(6)))
        [token] = {re.search(r"br_[\w-]{43}", page)[0] for page in pages}
        assert client.get("/account/tokens/").text.count("/revoke/") == 1
        stored = b"".join(path.read_bytes() for path in (site.home / "database").iterdir())
        assert b"laptop" in stored
        assert token.encode() not in stored
