"""Importing an image from a registry into blob storage. A digest alone grants no access to a stored layer."""

from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Image, Layer, Team
from blindrun.registry.allowlist import get_image_source
from blindrun.registry.client import PUSH_AGAIN_HINT, RegistryClient
from blindrun.registry.manifests import Descriptor, ResolvedImage, resolve_image
from blindrun.services.images.registration import check_image_size
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, charge_storage, reserve_transfer
from blindrun.storage import blobs
from blindrun_runners.errors import ImageError
from blindrun_runners.images.contents import create_file_budget, create_size_error, hash_layer
from blindrun_runners.images.references import parse_reference
from blindrun_runners.images.streams import CORRUPTION_ERRORS, Budget, Stream


def import_image(team: Team, reference: str, *, user_id: int | None = None) -> Image:
    """Import the image that `reference` currently resolves to, and return its record for `team`.

    This can take minutes, so the caller must hold no lock.
    """
    try:
        with closing(RegistryClient(get_image_source(team, parse_reference(reference)))) as registry:
            return _import_from_registry(team, registry, user_id)
    except ImageError as error:
        raise RuleViolationError(str(error)) from error


def _import_from_registry(team: Team, registry: RegistryClient, user_id: int | None) -> Image:
    resolved = resolve_image(registry, settings.WORKER_ARCHITECTURE)
    imported = team.images.filter(archive=resolved.digest).exclude(reference="")
    if existing := imported.first():
        return existing
    check_image_size(resolved.size)
    sizes = resolved.blob_sizes
    charged_digests = set(team.storage_charges.filter(kind=Kind.FILE, key__in=sizes).values_list("key", flat=True))
    new_bytes = sum(size for digest, size in sizes.items() if digest not in charged_digests)
    with reserve_transfer(team, new_bytes, user_id=user_id) as directory:
        # Validate every layer before storing any, so that a rejected image uses no storage.
        new_layers = _check_layers(team, registry, resolved, directory)
        charge_storage(team.pk, Kind.FILE, sizes, user_id=user_id)
        for layer in new_layers:
            blobs.store_blob(directory / layer.blob, digest=layer.blob)
            Layer.objects.bulk_create([layer], ignore_conflicts=True)
        (directory / "manifest").write_bytes(resolved.manifest)
        (directory / "config").write_bytes(resolved.raw_config)
        blobs.store_blob(directory / "manifest")
        config_digest = blobs.store_blob(directory / "config")
    if not all(blobs.retain_blob(layer.blob) for layer in resolved.layers):
        raise RuleViolationError("A stored layer of this image was deleted during the import. Submit the image again.")
    fields = {
        "reference": str(registry.reference),
        "parts": [config_digest, *(layer.blob for layer in resolved.layers)],
        "size": resolved.size,
        "received_at": timezone.now(),
        "image_id": f"sha256:{config_digest}",
        "architecture": resolved.config.architecture,
        "has_default_command": resolved.config.has_default_command,
    }
    with transaction.atomic():
        lock_team(team.pk)
        if existing := imported.first():
            return existing
        charge_storage(team.pk, Kind.FILE, sizes, user_id=user_id, enforce=False)
        return Image.objects.update_or_create(team=team, archive=resolved.digest, defaults=fields)[0]


def _check_layers(team: Team, registry: RegistryClient, resolved: ResolvedImage, directory: Path) -> list[Layer]:
    """Validate the layers of `resolved`. Return those that are not stored yet, which are downloaded to `directory`."""
    max_bytes = settings.MAX_UNPACKED_IMAGE_BYTES
    byte_budget, file_budget = Budget(max_bytes, create_size_error(max_bytes)), create_file_budget()
    layers, new_layers = Layer.objects.in_bulk([descriptor.blob for descriptor in resolved.layers]), []
    team_blobs = {part for parts in team.images.exclude(reference="").values_list("parts", flat=True) for part in parts}
    for layer_number, (descriptor, diff_id) in enumerate(
        zip(resolved.layers, resolved.config.get_diff_ids(), strict=True), 1
    ):
        mismatch_error = RuleViolationError(
            f"Layer {layer_number} of the image is corrupt or does not match its digest. {PUSH_AGAIN_HINT}."
        )
        path = directory / descriptor.blob
        if layer := layers.get(descriptor.blob):
            if descriptor.blob not in team_blobs:
                _verify_layer_access(registry, descriptor, path)
            byte_budget.consume(layer.unpacked_bytes)
        else:
            registry.download_blob(descriptor.digest, descriptor.size, path)
            with path.open("rb") as file:
                try:
                    actual_diff_id, unpacked_bytes = hash_layer(Stream(file.read), byte_budget, file_budget)
                except CORRUPTION_ERRORS as error:
                    raise mismatch_error from error
            layer = Layer(
                blob=descriptor.blob, size=path.stat().st_size, diff_id=actual_diff_id, unpacked_bytes=unpacked_bytes
            )
            layers[descriptor.blob] = layer
            new_layers.append(layer)
        if (layer.diff_id, layer.size) != (diff_id, descriptor.size):
            raise mismatch_error
        team_blobs.add(descriptor.blob)
    return new_layers


def _verify_layer_access(registry: RegistryClient, descriptor: Descriptor, path: Path) -> None:
    """Check that `registry` has a layer that the site already stores for another team.

    Only the site's own registry is trusted to confirm it; from any other, the layer is downloaded to `path` and
    verified.
    """
    if registry.source.is_internal:
        registry.require_blob(descriptor.digest)
    else:
        registry.download_blob(descriptor.digest, descriptor.size, path)
        path.unlink()
