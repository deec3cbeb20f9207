"""Requesting and running export jobs, which build a phase's large archives outside of any request."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Q
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.export.predictions import compute_predictions_fingerprint, list_all_predictions
from blindrun.export.results_version import build_version
from blindrun.export.snapshot import create_results_snapshot, get_complete_score_ids
from blindrun.models import ExportJob, Phase, ResultsVersion, User
from blindrun.services.tasks.creation import lock_task
from blindrun.services.tasks.downloads import Download
from blindrun.storage import blobs
from blindrun.storage.streams import stream_zip
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import ProgressCallback

logger = logging.getLogger(__name__)

RETENTION_PERIOD = timedelta(days=1)
PROGRESS_INTERVAL_S = 0.5
Kind = ExportJob.Kind


@transaction.atomic
def request_export(user: User, phase: Phase, kind: str) -> ExportJob:
    """Request predictions.zip or a results snapshot of `phase`.

    Return the pending job of that `kind` if there is one, or that of a predictions.zip that is still current.
    """
    require_permission(user, is_organiser, phase.task)
    if kind not in (Kind.PREDICTIONS, Kind.SNAPSHOT):
        raise RuleViolationError(f"Invalid value for `kind`: expected predictions or snapshot; got “{kind[:40]}”.")
    lock_task(phase.task)
    if kind == Kind.SNAPSHOT:
        get_complete_score_ids(phase, phase.split)
    elif job := find_current_predictions(phase):
        return job
    return phase.export_jobs.filter(kind=kind, ended_at=None).first() or phase.export_jobs.create(kind=kind, user=user)


def find_current_predictions(phase: Phase) -> ExportJob | None:
    """Return the job whose predictions.zip has exactly the runs that `phase` has now, if there is one."""
    job = phase.export_jobs.filter(kind=Kind.PREDICTIONS).exclude(archive="").first()
    is_current = job and job.fingerprint == compute_predictions_fingerprint(phase) and blobs.has_blob(job.archive)
    return job if is_current else None


def open_job_archive(job: ExportJob) -> Download:
    """Return the archive of `job`, or raise NotFoundError if it has none. The caller checks the permission."""
    if not (job.archive and blobs.has_blob(job.archive)):
        raise NotFoundError
    name = "predictions" if job.kind == Kind.PREDICTIONS else f"results-{job.archive[:12]}"
    return Download(blobs.open_blob(job.archive), f"{job.phase.task.slug}-{name}.zip")


def run_export_jobs() -> None:
    """Run each pending job, oldest first, and delete those that ended over RETENTION_PERIOD ago."""
    is_due = Q(ended_at=None) | Q(ended_at__lt=timezone.now() - RETENTION_PERIOD)
    for job in ExportJob.objects.filter(is_due).select_related("phase__task", "phase__split", "user").order_by("id"):
        if job.ended_at:
            job.delete()
        else:
            _run_job(job)


def _run_job(job: ExportJob) -> None:
    try:
        fields = _BUILDERS[job.kind](job, _create_progress_callback(job))
    except OperationalError, InterfaceError:
        raise
    except InputError as error:
        fields = {"failure": str(error)}
    except PermissionDenied:
        fields = {"failure": "The user who requested this export no longer organises the task. Request it again."}
    except Exception:
        logger.exception("The export job %s failed.", job.pk)
        fields = {"failure": "Building the files failed with a platform error; see the site's log. Request them again."}
    if fields is None:
        return
    with transaction.atomic():
        ExportJob.objects.filter(pk=job.pk).update(ended_at=timezone.now(), **fields)
        if "failure" in fields:
            ResultsVersion.objects.filter(job=job.pk).update(failure=fields["failure"])


def _create_progress_callback(job: ExportJob) -> ProgressCallback:
    next_update_time = 0.0

    def save_progress(done_count: int, total_count: int) -> None:
        nonlocal next_update_time
        if done_count == total_count or time.monotonic() >= next_update_time:
            ExportJob.objects.filter(pk=job.pk).update(done_count=done_count, total_count=total_count)
            next_update_time = time.monotonic() + PROGRESS_INTERVAL_S

    return save_progress


def _build_predictions(job: ExportJob, on_progress: ProgressCallback) -> dict[str, str] | None:
    run_ids = job.phase.runs.values_list("id", flat=True)
    initial_run_ids = set(run_ids.all())
    fingerprint = compute_predictions_fingerprint(job.phase)  # first, so that a later change makes the archive stale
    members = list_all_predictions(job.user or AnonymousUser(), job.phase)
    with blobs.create_scratch_directory() as root:
        try:
            with (root / "predictions.zip").open("wb") as file:
                file.writelines(stream_zip(members, on_progress=on_progress))
        except FileNotFoundError:
            if initial_run_ids <= set(run_ids.all()):
                raise
        if not initial_run_ids <= set(run_ids.all()):  # a submission was deleted, so build the archive again without it
            return None
        archive = blobs.store_blob(root / "predictions.zip")
    job.phase.export_jobs.filter(kind=Kind.PREDICTIONS, pk__lt=job.pk).delete()
    return {"archive": archive, "fingerprint": fingerprint}


def _build_snapshot(job: ExportJob, on_progress: ProgressCallback) -> dict[str, str]:
    if job.user is None:
        raise PermissionDenied
    return {"archive": create_results_snapshot(job.user, job.phase, on_progress=on_progress).archive}


def _build_version(job: ExportJob, _on_progress: ProgressCallback) -> dict[str, str] | None:
    return {} if job.version_id is None or build_version(job.version_id) else None


# A builder returns the fields of its ended job, or None to stay pending.
_BUILDERS: dict[str, Callable[[ExportJob, ProgressCallback], dict[str, str] | None]] = {
    Kind.PREDICTIONS: _build_predictions,
    Kind.SNAPSHOT: _build_snapshot,
    Kind.VERSION: _build_version,
}
