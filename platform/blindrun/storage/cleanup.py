"""Garbage collection of unreferenced blobs, and of the scratch files of failed uploads and killed processes."""

import fcntl
import logging
import shutil
import time
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.core.files.storage import default_storage
from django.utils import timezone

from blindrun.storage import blobs
from blindrun.storage.blob_references import claim_storage, get_referenced_digests

logger = logging.getLogger(__name__)

GRACE_PERIOD = timedelta(days=1)
TRY_EXCLUSIVE_LOCK = fcntl.LOCK_EX | fcntl.LOCK_NB
FOREIGN_STORAGE_MESSAGE = (
    "The stored files belong to another database, so none is deleted. Check BLINDRUN_DATABASE_URL, the data directory "
    "and the bucket. If they are correct and no other site uses these files, delete the file `owner` among them."
)


def clean_scratch() -> None:
    """Delete the scratch files that no process has locked.

    The minimum age covers the gap between creation and locking.
    """
    for path in settings.FILE_UPLOAD_TEMP_DIR.glob("tmp*"):
        with suppress(BlockingIOError, FileNotFoundError):
            if path.stat().st_mtime < time.time() - settings.LEASE_S:
                with blobs.lock_path(path, TRY_EXCLUSIVE_LOCK):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()


def delete_marked_blob(digest: str, *, marked_before: float) -> bool:
    """Delete the blob `digest` if it was marked before `marked_before`. Return False if the markers are locked."""
    marker = blobs.get_marker_directory() / digest
    try:
        with suppress(FileNotFoundError), blobs.lock_path(marker.parent, TRY_EXCLUSIVE_LOCK):
            if marker.stat().st_mtime <= marked_before:
                blobs.delete_blob(digest)
                marker.unlink()
    except BlockingIOError:
        return False
    return True


def clean_storage(*, grace_period: timedelta = GRACE_PERIOD) -> None:
    """Delete the blobs that no record has referenced for `grace_period`. Storing a blob again restarts that period.

    The period is needed because a blob is stored before its record is committed.
    """
    if not claim_storage():
        logger.warning(FOREIGN_STORAGE_MESSAGE)
        return
    marker_directory, cutoff = blobs.get_marker_directory(), time.time() - grace_period.total_seconds()
    unreferenced = blobs.list_digests() - get_referenced_digests()
    marked = {marker.name for marker in marker_directory.iterdir()}
    for digest in marked - unreferenced:
        (marker_directory / digest).unlink(missing_ok=True)
    for digest in unreferenced - marked:
        (marker_directory / digest).touch()
    for digest in unreferenced & marked:
        delete_marked_blob(digest, marked_before=cutoff)
    if hasattr(default_storage, "abort_uploads"):
        default_storage.abort_uploads(started_before=timezone.now() - grace_period)
