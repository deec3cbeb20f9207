"""Concurrent requests of a resumable image upload."""

import hashlib
import io

import pytest

from blindrun.services.images.registration import PendingImage
from blindrun.services.images.uploads import count_received_bytes, receive_bytes
from tests.support.images import write_busybox_archive


@pytest.fixture
def pending_upload(scenario, tmp_path):
    archive = write_busybox_archive(tmp_path / "new.tar", files={"new": "file"}).read_bytes()
    return scenario.submit(PendingImage(hashlib.sha256(archive).hexdigest(), len(archive))).image, archive


def test_request_with_stale_record_returns_ready_image(scenario, pending_upload):
    stale_image, archive = pending_upload
    for _ in range(2):
        image = receive_bytes(scenario.owner, stale_image, 0, io.BytesIO(archive))
        assert image.is_ready
        assert count_received_bytes(image) == len(archive)
