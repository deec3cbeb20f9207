"""Erasing the blobs and registry images of deleted records. A background job repeats what could not be completed."""

import logging
import os
from collections.abc import Iterable
from itertools import batched

import httpx
from django.conf import settings
from django.db.models import QuerySet

from blindrun.models import Erasure, Image, Layer, Team
from blindrun.registry.deletion import delete_images, delete_namespaces
from blindrun.registry.names import get_registry_host, get_team_namespace
from blindrun.storage import blobs
from blindrun.storage.blob_references import claim_storage, get_referenced_digests
from blindrun.storage.cleanup import delete_marked_blob
from blindrun.storage.pins import list_pinned_digests
from blindrun_runners.images.references import parse_reference

logger = logging.getLogger(__name__)

Kind = Erasure.Kind


def request_erasure(kind: str, keys: Iterable[str]) -> None:
    Erasure.objects.bulk_create([Erasure(kind=kind, key=key) for key in keys], batch_size=1000)


def request_namespace_erasure(teams: Iterable[Team]) -> None:
    """Request the deletion of everything that `teams` have pushed to the site's registry."""
    if settings.REGISTRY_URL:
        request_erasure(Kind.REGISTRY, map(get_team_namespace, teams))


def request_pushed_image_erasure(image: Image) -> None:
    """Request the deletion of `image` from the site's registry, if its team pushed it there."""
    if settings.REGISTRY_URL and image.reference.startswith(f"{get_registry_host()}/"):
        repository = parse_reference(image.reference).repository
        if repository.partition("/")[0] == get_team_namespace(image.team):
            request_erasure(Kind.REGISTRY, [f"{repository}@sha256:{image.archive}"])


def get_pending_erasures(kind: str) -> QuerySet[Erasure]:
    return Erasure.objects.filter(kind=kind, is_pending=True)


def erase_pending_data() -> None:
    """Erase the pending blobs and registry images. After an outage of the storage or the registry they stay pending."""
    try:
        _erase_blobs()
    except OSError as error:
        logger.warning("The files of deleted records could not be erased yet: %s", error)
    try:
        _erase_registry_images()
    except httpx.HTTPError as error:
        hint = "The registry must be running, with REGISTRY_STORAGE_DELETE_ENABLED=true."
        logger.warning("Deleted images could not be erased from the registry yet: %s %s", error, hint)


def find_erased_digests(digests: Iterable[str]) -> list[str]:
    """Return those of `digests` whose blobs were erased, and have not been stored again."""
    erased = Erasure.objects.filter(kind=Kind.BLOB, is_pending=False, key__in=list(digests))
    return sorted(digest for digest in set(erased.values_list("key", flat=True)) if not blobs.has_blob(digest))


def _erase_blobs() -> None:
    """Delete each pending blob that no record references and no upload has pinned.

    The order of marking, reading the pins and reading the references excludes a race. An upload that retains the blob
    after the marking removes the marker. An earlier one either still holds its pin, or has committed its record.
    """
    pending = list(get_pending_erasures(Kind.BLOB).values_list("id", "key"))
    if not pending or not claim_storage():
        return
    marked_at = {digest: _mark_blob(digest) for digest in {digest for _, digest in pending}}
    pinned = list_pinned_digests()
    referenced = get_referenced_digests(ignored_models=[Layer])  # a `Layer` only caches a blob's validation
    erased = set()
    for digest, timestamp in marked_at.items():
        if digest in referenced or digest in pinned:
            (blobs.get_marker_directory() / digest).unlink(missing_ok=True)
            continue
        Layer.objects.filter(blob=digest).delete()
        if not delete_marked_blob(digest, marked_before=timestamp):
            break  # a backup is running
        if not blobs.has_blob(digest):
            erased.add(digest)
    for batch in batched(pending, 1000, strict=False):
        Erasure.objects.filter(pk__in=[pk for pk, digest in batch if digest in erased]).update(is_pending=False)
        Erasure.objects.filter(pk__in=[pk for pk, digest in batch if digest in referenced]).delete()


def _mark_blob(digest: str) -> float:
    """Mark the blob `digest` as unreferenced, and return the marker's modification time."""
    with (blobs.get_marker_directory() / digest).open("w") as marker:
        return os.fstat(marker.fileno()).st_mtime


def _erase_registry_images() -> None:
    pending = list(get_pending_erasures(Kind.REGISTRY)) if settings.REGISTRY_URL else []
    if namespaces := {erasure.key for erasure in pending if "@" not in erasure.key}:
        delete_namespaces(namespaces)
    for erasure in pending:
        repository, _, digest = erasure.key.partition("@")
        if digest:
            delete_images(repository, digest=digest)
        erasure.delete()
