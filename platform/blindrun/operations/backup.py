"""Online backup of a running site."""

import gzip
from typing import IO

from django.apps import apps
from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from blindrun.core.digests import compute_sha256
from blindrun.operations import database_dump
from blindrun.operations.backup_format import RECORDS_FILE, BackupWriter, Manifest, get_member_name
from blindrun.operations.bootstrap import convert_database_errors, require_migrated
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_referenced_digests, get_required_digests
from blindrun_runners.errors import RunnerError


@convert_database_errors()
def write_backup(stream: IO[bytes]) -> Manifest:
    """Write a backup to `stream`, and return its manifest.

    A blob is stored before a record references it and never changes, so the database snapshot determines the blobs too.
    """
    require_migrated()
    with blobs.lock_path(blobs.get_marker_directory()), blobs.create_scratch_directory() as directory:
        with database_dump.open_snapshot(), gzip.open(directory / RECORDS_FILE, "wt", compresslevel=1) as records:
            created_at = timezone.now()
            row_counts, referenced, required = (
                database_dump.dump_tables(apps, records),
                get_referenced_digests(),
                get_required_digests(),
            )
        stored_digests = blobs.list_digests()
        manifest = Manifest(
            made_at=created_at,
            migrations=MigrationLoader(connection).graph.leaf_nodes(),
            rows=row_counts,
            secrets=_read_secrets(),
            records=compute_sha256(directory / RECORDS_FILE),
            files=sorted(referenced & stored_digests),
            missing=sorted(required - stored_digests),
        )
        writer = BackupWriter(stream, manifest)
        with (directory / RECORDS_FILE).open("rb") as source:
            writer.add_member(RECORDS_FILE, source, (directory / RECORDS_FILE).stat().st_size)
        for digest in manifest.files:
            with blobs.open_blob(digest) as file:
                if writer.add_member(get_member_name(digest), file, file.size) != digest:
                    raise RunnerError(
                        f"The stored file {digest} is corrupt, so no backup was written. "
                        "Replace it with the one in an earlier backup's files/, or delete it, and try again."
                    )
        writer.close()
    return manifest


def _read_secrets() -> dict[str, bytes]:
    """Return the content of each secret file by name, with the SECRET_KEY in effect."""
    paths = (path for path in (settings.HOME / "secrets").glob("[!.]*") if path.is_file() and path.name != "site-url")
    return {path.name: path.read_bytes() for path in paths} | {"secret-key": settings.SECRET_KEY.encode()}
