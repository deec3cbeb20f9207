import hashlib

import pytest
from django.test import Client

from blindrun.services.images.registration import PendingImage
from tests.support.api import create_api_client
from tests.support.images import write_busybox_archive


@pytest.fixture
def pending_upload(scenario, tmp_path):
    write_busybox_archive(tmp_path / "image.tar")
    data = (tmp_path / "image.tar").read_bytes() + bytes(4 << 20)
    digest = hashlib.sha256(data).hexdigest()
    scenario.submit(PendingImage(digest, len(data)))
    return f"/api/tasks/yes-no/images/{digest}", data


def test_upload_accepts_parts_and_ignores_repeated_part(scenario, pending_upload):
    (url, data), owner = pending_upload, create_api_client(scenario.owner)
    for _ in range(2):
        state = owner.put(f"{url}?offset=0", data[:1000]).json()
        assert state == owner.get(url).json() == {"ready": False, "received": 1000, "size": len(data)}
    assert owner.put(f"{url}?offset=1000", data[1000:]).json()["ready"]
    assert create_api_client(scenario.other_user).get(url).status_code == 404


def test_session_requires_csrf_token_and_invalid_bearer_token_is_rejected(scenario, pending_upload):
    url, browser = f"{pending_upload[0]}?offset=0", Client(enforce_csrf_checks=True)
    assert browser.put(url, b"x").status_code == 401
    browser.force_login(scenario.owner)
    assert browser.put(url, b"x").status_code == 403
    browser.cookies["csrftoken"] = "a" * 32
    assert browser.put(url, b"x", headers={"X-CSRFToken": "a" * 32}).json()["received"] == 1
    for header in ("Bearer wrong", "Bearer", "Token wrong"):
        assert "revoked" in browser.get(url, headers={"Authorization": header}).json()["detail"]
