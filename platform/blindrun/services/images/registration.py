"""Registering and storing a team's images. A digest alone grants no access: each team uploads the archive itself."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from blindrun import messaging
from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.digests import compute_sha256
from blindrun.core.errors import RuleViolationError
from blindrun.isolation.calls import UnreadableFileError, get_dataset_limits, run_isolated
from blindrun.models import Image, Run, RunState, Team, User
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, charge_storage
from blindrun.storage import blobs
from blindrun_runners.errors import ImageError
from blindrun_runners.images.archive import ImageInfo, inspect_archive


@dataclass(frozen=True)
class PendingImage:
    """An image archive that is yet to be uploaded: `archive` is its SHA-256, and `size` is in bytes."""

    archive: str
    size: int


@dataclass(frozen=True)
class RegistryImage:
    """An image reference (tag or digest) in the site's registry, or in a registry on the allowlist."""

    reference: str


def check_image(archive: Path) -> ImageInfo:
    """Inspect `archive` in an isolated process. Raise RuleViolationError if it is not a valid image."""
    options = {"architecture": settings.WORKER_ARCHITECTURE, "max_unpacked_bytes": settings.MAX_UNPACKED_IMAGE_BYTES}
    try:
        return run_isolated(
            partial(inspect_archive, archive, **options), file_name="image", limits=get_dataset_limits()
        )
    except (ImageError, UnreadableFileError) as error:
        raise RuleViolationError(str(error)) from error


def check_image_size(size: int) -> None:
    if not 0 < size <= settings.MAX_IMAGE_BYTES:
        raise RuleViolationError(
            f"An image archive must be non-empty and at most {settings.MAX_IMAGE_BYTES >> 20:,} MB; got {size:,} bytes."
        )


def register_image(team: Team, image: Image | PendingImage) -> Image:
    """Return the record of `image` for `team`, and create it if necessary. The caller holds the team's lock."""
    if isinstance(image, Image):
        if image.team_id != team.pk:
            raise RuleViolationError("That image belongs to another team. Upload the archive for your team.")
        return Image.objects.get(pk=image.pk)
    if not re.fullmatch("[0-9a-f]{64}", image.archive):
        raise RuleViolationError("The digest must be the archive's SHA-256, as 64 lower-case hexadecimal digits.")
    existing = team.images.filter(archive=image.archive).first()
    if existing and (existing.received_at or existing.size == image.size):
        return existing
    check_image_size(image.size)
    return Image.objects.update_or_create(team=team, archive=image.archive, defaults={"size": image.size})[0]


def add_image(user: User, team: Team, archive: Path) -> Image:
    require_permission(user, can_manage_team, team)
    return store_image(team, archive, user_id=user.pk)


def store_image(team: Team, archive: Path, *, expected_digest: str = "", user_id: int | None = None) -> Image:
    """Validate and store the complete `archive` for `team`, and dispatch the runs that wait for it.

    `expected_digest` is the SHA-256 that was registered at submission, if the image was pending.
    """
    digest, size = compute_sha256(archive), archive.stat().st_size
    if expected_digest and digest != expected_digest:
        raise RuleViolationError(
            "The SHA-256 of the uploaded archive does not match the registered digest. Submit the archive again."
        )
    if existing := team.images.filter(archive=digest).exclude(architecture="").first():
        return existing
    if not expected_digest:
        check_image_size(size)
    # The same archive may already have been validated for another team, as with baselines. Registry images are
    # excluded: their digest covers only the manifest, and proves nothing about the layers.
    validated = Image.objects.filter(archive=digest, reference="", architecture=settings.WORKER_ARCHITECTURE).first()
    info = validated or check_image(archive)
    if not expected_digest:  # a pending image was charged at submission
        charge_storage(team.pk, Kind.FILE, {digest: size}, user_id=user_id)
    blobs.store_blob(archive, digest=digest)
    fields = {
        "size": size,
        "received_at": timezone.now(),
        "image_id": info.image_id,
        "architecture": info.architecture,
        "has_default_command": info.has_default_command,
    }
    with transaction.atomic():
        lock_team(team.pk)
        image = Image.objects.update_or_create(team=team, archive=digest, defaults=fields)[0]
        if expected_digest:
            pending_charges = team.storage_charges.filter(kind=Kind.PENDING_IMAGE, key=str(image.pk))
            user_id = pending_charges.values_list("user", flat=True).first()
            pending_charges.delete()
        charge_storage(team.pk, Kind.FILE, {digest: size}, user_id=user_id, enforce=False)
        waiting_runs = Run.objects.filter(submission__image=image, state=RunState.QUEUED)
        waiting_runs = waiting_runs.exclude(upload_due_at__lt=timezone.now())
        for resource_class in waiting_runs.values_list("resource_class", flat=True):
            messaging.wake_workers(resource_class)
        waiting_runs.update(awaits_image=False, upload_due_at=None, queued_at=timezone.now())
    return image
