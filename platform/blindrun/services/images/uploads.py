"""Resumable uploads of the archives of pending images."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import FailureCause, Image, Run, RunState, StorageCharge, User
from blindrun.services.images.registration import store_image
from blindrun.services.runs import lifecycle
from blindrun.services.teams.membership import lock_team
from blindrun.storage.partial_uploads import PartialUploads, Readable, append_part

NOT_AWAITED_MESSAGE = "No submission is waiting for this image: it was cancelled, or its upload deadline has passed."

_uploads = PartialUploads("uploads")


def count_received_bytes(image: Image) -> int:
    """Return the offset at which the upload of `image` resumes."""
    with suppress(FileNotFoundError):
        return _uploads.get_path(image.pk).stat().st_size
    return image.size if Image.objects.get(pk=image.pk).is_ready else 0


def receive_bytes(user: User, image: Image, offset: int, stream: Readable) -> Image:
    """Append `stream` to the upload of `image`, if `offset` equals `count_received_bytes(image)`.

    The call that completes the archive returns only after validating it. A call does nothing while another request is
    writing or validating the same upload.
    """
    require_permission(user, can_manage_team, image.team)
    if image.is_ready:
        return image
    if image.is_from_code:
        raise RuleViolationError("The site builds this image from code, so it takes no upload.")
    try:
        _append_stream(image, offset, stream)
    except RuleViolationError:
        # A concurrent request may have just completed the image, in which case no run waits for it either.
        if not Image.objects.get(pk=image.pk).is_ready:
            raise
    return Image.objects.get(pk=image.pk)


def _append_stream(image: Image, offset: int, stream: Readable) -> None:
    _require_awaited(image)
    with _uploads.lock_file(image.pk) as partial_file:
        if partial_file is not None:
            _require_awaited(image)  # check again: its charge could be deleted before the partial file existed
            if append_part(partial_file, offset, stream, size=image.size):
                _complete_upload(image)


def _require_awaited(image: Image) -> None:
    if not _get_waiting_runs(image).exclude(upload_due_at__lt=timezone.now()).exists():
        raise RuleViolationError(NOT_AWAITED_MESSAGE)


def sweep_uploads() -> None:
    """Fail runs whose upload is overdue, resume interrupted validations, and delete unused partial files."""
    now = timezone.now()
    overdue = Run.objects.filter(state=RunState.QUEUED, upload_due_at__lt=now)
    for run_id, team_id in overdue.values_list("id", "team"):
        with transaction.atomic():
            lock_team(team_id)
            if run := overdue.filter(pk=run_id).first():
                lifecycle.fail_run(run, FailureCause.UPLOAD_MISSED, "The image upload missed its deadline.")
    for image_id in _uploads.list_ids():
        with _uploads.lock_file(image_id) as partial_file:
            image = Image.objects.filter(pk=image_id).first()
            if partial_file is None:
                continue
            if image is None or not _get_waiting_runs(image).exists() or image.is_ready:
                _delete_partial_file(image_id)
            elif partial_file.tell() >= image.size and (image.received_at or now) < now - timedelta(
                seconds=settings.LEASE_S
            ):
                with suppress(RuleViolationError):
                    _complete_upload(image)
    for charge in StorageCharge.objects.filter(kind=StorageCharge.Kind.PENDING_IMAGE):
        if not _is_pending(int(charge.key)):
            with transaction.atomic():
                lock_team(charge.team_id)
                if not _is_pending(int(charge.key)):
                    charge.delete()


def _is_pending(image_id: int) -> bool:
    """Return whether the image `image_id` has a partial file, or may still get one."""
    return _uploads.get_path(image_id).exists() or _get_waiting_runs(Image(pk=image_id)).exists()


@transaction.atomic
def _delete_partial_file(image_id: int) -> None:
    """Delete the partial file of `image_id`, unless a run waits for it.

    This takes the team's lock, because a submission that finds `received_at` set gets no upload deadline.
    """
    for image in Image.objects.filter(pk=image_id, architecture=""):
        lock_team(image.team_id)
        if _get_waiting_runs(image).exists():
            return
        Image.objects.filter(pk=image_id).update(received_at=None)
    _uploads.get_path(image_id).unlink()


def _complete_upload(image: Image) -> None:
    with transaction.atomic():
        lock_team(image.team_id)
        # Clear the upload deadline: validation time does not count against the team.
        if not _get_waiting_runs(image).exclude(upload_due_at__lt=timezone.now()).update(upload_due_at=None):
            raise RuleViolationError(NOT_AWAITED_MESSAGE)
        Image.objects.filter(pk=image.pk).update(received_at=timezone.now())
    try:
        store_image(image.team, _uploads.get_path(image.pk), expected_digest=image.archive)
    except RuleViolationError as error:
        with transaction.atomic():
            lock_team(image.team_id)
            Image.objects.filter(pk=image.pk, architecture="").update(received_at=None)
            for run in _get_waiting_runs(image):
                lifecycle.fail_run(run, FailureCause.INVALID_IMAGE, str(error))
        _uploads.get_path(image.pk).unlink()
        raise
    _uploads.get_path(image.pk).unlink()


def _get_waiting_runs(image: Image) -> QuerySet[Run]:
    return Run.objects.filter(state=RunState.QUEUED, submission__image=image, submission__image__architecture="")
