"""The client's side of a resumable upload."""

import time
from pathlib import Path

from blindrun.client.api_client import ApiClient, retry_until_timeout
from blindrun.client.terminal import show_progress
from blindrun.core.schemas.images import UploadStatusOut

PART_BYTES = 32 << 20


def upload_in_parts(client: ApiClient, path: str, file: Path, *, size: int, description: str) -> None:
    """Send those of the `size` bytes of `file` that the upload at the API `path` lacks, and wait until it is ready."""

    def upload_next_part() -> bool:
        """Return whether the upload is complete."""
        before = client.get(path, UploadStatusOut)
        if before.ready:
            return True
        part = range(before.received, min(before.received + PART_BYTES, size))
        after = client.upload_range("PUT", path, UploadStatusOut, file, part, on_progress, offset=part.start)
        if after == before:  # another request has locked the upload, or is verifying it
            time.sleep(1)
        return after.ready

    with show_progress(description, size) as on_progress:
        while not retry_until_timeout(upload_next_part):
            pass
