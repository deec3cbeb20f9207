"""Restoring a backup into an empty data directory and database."""

import gzip
from datetime import timedelta
from typing import IO

from django.apps.registry import Apps
from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from blindrun.models import FailureCause, Image, Run, RunState, Worker
from blindrun.operations import database_dump
from blindrun.operations.backup_format import RECORDS_FILE, BackupReader, Manifest, get_member_name
from blindrun.operations.bootstrap import convert_database_errors, migrate_database
from blindrun.operations.health import HEARTBEAT_TIMEOUT_S, is_job_process_alive
from blindrun.operations.initial_schema import create_schema_if_empty
from blindrun.operations.production_checks import require_safe_production_settings
from blindrun.services.workers.administration import release_leases
from blindrun.storage import blobs
from blindrun.storage.blob_references import claim_storage
from blindrun_runners.errors import RunnerError
from blindrun_tasks.formats.writers import write_atomically

REUPLOAD_TIMEOUT = timedelta(days=1)


@convert_database_errors()
def restore_backup(stream: IO[bytes]) -> Manifest:
    """Restore the backup in `stream`, and return its manifest.

    The records are loaded last and in one transaction, so an interrupted restore can be repeated.
    """
    require_safe_production_settings()
    reader = BackupReader(stream)
    manifest = reader.manifest
    _require_empty_site()
    apps = _migrate_to(manifest.migrations)
    if not claim_storage():
        raise RunnerError("The storage holds another site's files. Use an empty --home, bucket or BLINDRUN_S3_PREFIX.")
    with blobs.create_scratch_directory() as directory:
        with (directory / RECORDS_FILE).open("wb") as target:
            reader.copy_member(RECORDS_FILE, manifest.records, target)
        for digest in manifest.files:
            with (directory / digest).open("wb") as target:
                reader.copy_member(get_member_name(digest), digest, target)
            blobs.store_blob(directory / digest, digest=digest)
            (directory / digest).unlink()
        for name, secret in manifest.secrets.items():
            with write_atomically(
                settings.HOME / "secrets" / name, work_directory=directory / "secret"
            ) as temporary_path:
                temporary_path.touch(0o600)
                temporary_path.write_bytes(secret)
        with gzip.open(directory / RECORDS_FILE, "rt") as records:
            _require_empty_site()
            database_dump.load_tables(apps, records, manifest.rows)
    migrate_database()
    _resume_runs()
    return manifest


def _require_empty_site() -> None:
    """Raise RunnerError if the site is running or has a user or a task, on which all other data depends."""
    table_names = connection.introspection.table_names()
    with connection.cursor() as cursor:
        for table in {"blindrun_user", "blindrun_task"}.intersection(table_names):
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                raise RunnerError("This site has data, and nothing was changed. Use an empty --home and database.")
    if (not settings.PRODUCTION or "cache" in table_names) and is_job_process_alive():
        raise RunnerError(f"This site is running. Stop it, and restore again in {HEARTBEAT_TIMEOUT_S} seconds.")


def _migrate_to(targets: list[tuple[str, str]]) -> Apps:
    """Migrate to `targets`, the backup's schema, and return its models. Later migrations then apply to its rows."""
    graph = MigrationLoader(None).graph
    if not all(target in graph.nodes for target in targets):
        raise RunnerError("A newer version of Blindrun wrote this backup. Upgrade first.")
    if set(targets) == set(graph.leaf_nodes()):
        create_schema_if_empty()
    executor = MigrationExecutor(connection)
    included = {migration for target in targets for migration in graph.forwards_plan(target)}
    if not included.issuperset(executor.loader.applied_migrations):
        raise RunnerError("This database is set up for a later version than the backup's. Use one with no tables.")
    executor.migrate(targets)
    return executor.loader.project_state(targets).apps


def _resume_runs() -> None:
    """Requeue running attempts as after a stopped worker, and restart uploads: a backup holds no partial image."""
    for worker in Worker.objects.all():
        release_leases(worker, FailureCause.WORKER_STOPPED, "The site was restored from a backup.")
    unfinished = Image.objects.filter(architecture="", reference="")
    unfinished.update(received_at=None)
    waiting = Run.objects.filter(state=RunState.QUEUED, submission__image__in=unfinished)
    waiting.update(upload_due_at=timezone.now() + REUPLOAD_TIMEOUT)
