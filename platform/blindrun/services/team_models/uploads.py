"""Resumable uploads of a team's models. A digest alone grants no access: each team uploads the bytes itself."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.model_archives import check_archive_format, list_model, parse_model_name, write_model_tar
from blindrun.isolation.calls import get_dataset_limits, limit_concurrency, run_isolated
from blindrun.models import StorageCharge, Team, TeamModel, User
from blindrun.services.teams.admission import check_team_eligibility
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, StorageLimitError, charge_storage, reserve_transfer
from blindrun.storage import blobs
from blindrun.storage.partial_uploads import PartialUploads, Readable, append_part
from blindrun_tasks.errors import InputError

MAX_MODELS_PER_TEAM = 100
MAX_UPLOAD_TIME = timedelta(days=7)
Status = TeamModel.Status

_uploads = PartialUploads("model-uploads")


def register_model(user: User, team: Team, name: str, *, digest: str, size: int) -> TeamModel:
    """Return the model `name` of `team` for an archive of `size` bytes with the SHA-256 `digest`, and charge them.

    Repeating the call resumes the upload. Another archive replaces an unfinished upload, but never a ready model.
    """
    require_permission(user, can_manage_team, team)
    check_team_eligibility(team)
    short_name = parse_model_name(name)
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise RuleViolationError("The digest must be the archive's SHA-256, as 64 lower-case hexadecimal digits.")
    if not 0 < size <= settings.MAX_MODEL_BYTES:
        raise RuleViolationError(
            f"An archive must be non-empty and at most {settings.MAX_MODEL_BYTES >> 20:,} MB; got {size:,} bytes."
        )
    with transaction.atomic():
        models = lock_team(team.pk).uploaded_models
        if existing := models.filter(short_name=short_name).first():
            if existing.status == Status.READY:
                if digest in (existing.upload_digest, existing.revision):
                    return existing
                raise RuleViolationError(
                    f"Your team already has another model named {existing}. Choose a new name, or delete that one."
                )
            if (existing.status, existing.upload_digest, existing.size) == (Status.UPLOADING, digest, size):
                return existing
            discard_upload(existing)
        return _create_model(user, team, short_name, digest, size)


def _create_model(user: User, team: Team, short_name: str, digest: str, size: int) -> TeamModel:
    models = team.uploaded_models
    if models.count() >= MAX_MODELS_PER_TEAM:
        raise RuleViolationError(f"A team can have at most {MAX_MODELS_PER_TEAM} models. Delete one first.")
    if original := models.filter(upload_digest=digest).exclude(status=Status.REJECTED).first():
        if original.status == Status.UPLOADING:
            raise RuleViolationError(f"This archive is being uploaded as {original}. Finish or delete that upload.")
        fields = {name: getattr(original, name) for name in ("status", "revision", "size", "file_count")}
        return models.create(short_name=short_name, upload_digest=digest, **fields)
    model = models.create(short_name=short_name, upload_digest=digest, size=size)
    charge_storage(team.pk, Kind.PENDING_MODEL, {str(model.pk): size}, user_id=user.pk)
    return model


def add_model(user: User, team: Team, name: str, archive: Path) -> TeamModel:
    """Register and upload the complete `archive` as the model `name` of `team`."""
    model = register_model(user, team, name, digest=compute_sha256(archive), size=archive.stat().st_size)
    with archive.open("rb") as stream:
        return receive_bytes(user, model, stream.seek(count_received_bytes(model)), stream)


def find_upload(team: Team, digest: str) -> TeamModel | None:
    """Return the newest model of `team` that was registered with the archive `digest`."""
    return team.uploaded_models.filter(upload_digest=digest).order_by("-id").first()


def count_received_bytes(model: TeamModel) -> int:
    """Return the offset at which the upload of `model` resumes. Raise RuleViolationError if it was rejected."""
    if model.status == Status.REJECTED:
        raise RuleViolationError(model.rejection)
    if model.status == Status.READY:
        return model.size
    with suppress(FileNotFoundError):
        return _uploads.get_path(model.pk).stat().st_size
    return 0


def receive_bytes(user: User, model: TeamModel, offset: int, stream: Readable) -> TeamModel:
    """Append `stream` to the upload of `model`, if `offset` equals `count_received_bytes(model)`.

    A call that finds the archive complete validates and stores it. A call does nothing while another request is writing
    or validating the same upload.
    """
    require_permission(user, can_manage_team, model.team)
    try:
        with _uploads.lock_file(model.pk) as partial_file:
            is_writable = partial_file is not None and _get_pending(model.pk).exists()
            if partial_file and is_writable and append_part(partial_file, offset, stream, size=model.size):
                with limit_concurrency(f"model-{model.team_id}"):
                    _complete_upload(model, user.pk)
    finally:
        _clean_up_upload(model.pk)
    if (updated := TeamModel.objects.filter(pk=model.pk).first()) is None:
        raise NotFoundError
    if updated.status == Status.REJECTED:
        raise RuleViolationError(updated.rejection)
    return updated


def discard_upload(model: TeamModel) -> None:
    """Delete the `model` that is not ready, and its bytes. The caller holds the team's lock."""
    TeamModel.objects.filter(pk=model.pk).delete()
    _clean_up_upload(model.pk)


def sweep_model_uploads() -> None:
    """Delete the uploads that are older than MAX_UPLOAD_TIME, and the partial files and charges of ended uploads."""
    unfinished = TeamModel.objects.exclude(status=Status.READY)
    unfinished.filter(created_at__lt=timezone.now() - MAX_UPLOAD_TIME).delete()
    charged_ids = StorageCharge.objects.filter(kind=Kind.PENDING_MODEL).values_list("key", flat=True)
    for model_id in {*_uploads.list_ids(), *map(int, charged_ids)}:
        _clean_up_upload(model_id)


def _get_pending(model_id: int) -> QuerySet[TeamModel]:
    return TeamModel.objects.filter(pk=model_id, status=Status.UPLOADING)


def _clean_up_upload(model_id: int) -> None:
    """Delete the partial file of `model_id` and then its charge, unless it is still awaited or a request holds it."""
    if _get_pending(model_id).exists():
        return
    with _uploads.lock_file(model_id) as partial_file:
        if partial_file is not None:
            _uploads.get_path(model_id).unlink()
            StorageCharge.objects.filter(kind=Kind.PENDING_MODEL, key=str(model_id)).delete()


def _complete_upload(model: TeamModel, user_id: int) -> None:
    """Store the uploaded archive of `model` in canonical form, or reject it.

    After a StorageLimitError the upload stays, so that the team can free storage and need not send it again.
    """
    archive = _uploads.get_path(model.pk)
    try:
        if compute_sha256(archive) != model.upload_digest:
            raise InputError("The SHA-256 of the uploaded archive does not match the registered digest. Send it again.")
        _read_archive(partial(check_archive_format, archive))
        listing = _read_archive(partial(list_model, archive, max_bytes=settings.MAX_MODEL_BYTES))
        write_tar = partial(write_model_tar, archive, listing)
        # The command line uploads a directory in canonical form, which then needs no copy.
        if listing.tar_bytes == model.size and _read_archive(partial(write_tar, None)) == model.upload_digest:
            _store_model(model, archive, model.upload_digest, listing.file_count, user_id)
            return
        with reserve_transfer(model.team, listing.tar_bytes, user_id=user_id) as directory:
            tar = directory / "model.tar"
            _store_model(model, tar, _read_archive(partial(write_tar, tar)), listing.file_count, user_id)
    except StorageLimitError:
        raise
    except InputError as error:
        _get_pending(model.pk).update(status=Status.REJECTED, rejection=sanitise_for_database(str(error)))


def _read_archive[T](call: Callable[[], T]) -> T:
    return run_isolated(call, file_name="model archive", limits=get_dataset_limits())


def _store_model(model: TeamModel, tar: Path, digest: str, file_count: int, user_id: int) -> None:
    """Store `tar` as the revision of `model`, in place of its upload. The caller has reserved those bytes."""
    size = tar.stat().st_size
    blobs.store_blob(tar, digest=digest)
    with transaction.atomic():
        team = lock_team(model.team_id)
        if _get_pending(model.pk).update(status=Status.READY, revision=digest, size=size, file_count=file_count):
            team.storage_charges.filter(kind=Kind.PENDING_MODEL, key=str(model.pk)).delete()
            charge_storage(team.pk, Kind.FILE, {digest: size}, user_id=user_id, enforce=False)
