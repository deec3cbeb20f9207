"""Resolution of a tag to the image manifest for the workers' platform."""

import hashlib
from dataclasses import dataclass

from pydantic import BaseModel, Field

from blindrun.core.errors import RuleViolationError
from blindrun.registry.client import PUSH_AGAIN_HINT, RegistryClient
from blindrun_runners.images.archive import ImageConfig, create_platform_error, parse_config
from blindrun_runners.images.references import DIGEST_PATTERN

MAX_INDEX_DEPTH = 3


class _Platform(BaseModel):
    os: str = Field("unknown", pattern=r"^\w{1,20}$")
    architecture: str = Field("unknown", pattern=r"^\w{1,20}$")
    variant: str | None = None

    def __str__(self) -> str:
        return f"{self.os}/{self.architecture}"


class Descriptor(BaseModel):
    digest: str = Field(pattern=f"^{DIGEST_PATTERN}$")
    size: int = Field(ge=0)
    urls: list[str] | None = None
    platform: _Platform | None = None

    @property
    def blob(self) -> str:
        return self.digest.removeprefix("sha256:")


class _Manifest(BaseModel):
    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] = []


@dataclass(frozen=True)
class ResolvedImage:
    manifest: bytes
    raw_config: bytes
    config: ImageConfig
    layers: list[Descriptor]

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.manifest).hexdigest()

    @property
    def blob_sizes(self) -> dict[str, int]:
        documents = {hashlib.sha256(content).hexdigest(): len(content) for content in (self.manifest, self.raw_config)}
        return {layer.blob: layer.size for layer in self.layers} | documents

    @property
    def size(self) -> int:
        return sum(self.blob_sizes.values())


def resolve_image(client: RegistryClient, architecture: str) -> ResolvedImage:
    """Return the image for linux/`architecture` that the reference of `client` names.

    The tag is read once and everything else by digest, so a concurrent push has no effect.
    """
    format_error = RuleViolationError(
        f"{client.reference} is not a Docker image, or has a format that is too old. {PUSH_AGAIN_HINT}."
    )
    version = client.reference.version
    for _ in range(MAX_INDEX_DEPTH + 1):
        raw_manifest = client.fetch_manifest(version)
        try:
            manifest = _Manifest.model_validate_json(raw_manifest)
        except ValueError:
            raise format_error from None
        if not manifest.manifests:
            break
        version = _select_manifest(manifest.manifests, architecture).digest
    if manifest.config is None:
        raise format_error
    raw_config = client.fetch_config(manifest.config.digest)
    try:
        config = parse_config(raw_config)
    except ValueError, RecursionError:
        raise format_error from None
    if config.os == "unknown":
        raise format_error
    if config.platform != f"linux/{architecture}":
        raise create_platform_error([config.platform], architecture, export_verb="push")
    if len(config.get_diff_ids()) != len(manifest.layers):
        raise RuleViolationError(
            f"The image's manifest and its configuration list different layers. {PUSH_AGAIN_HINT}."
        )
    if any(layer.urls for layer in manifest.layers):
        raise RuleViolationError(
            f"The image has a foreign layer, stored outside the registry. Use another base image. {PUSH_AGAIN_HINT}."
        )
    return ResolvedImage(raw_manifest, raw_config, config, manifest.layers)


def _select_manifest(descriptors: list[Descriptor], architecture: str) -> Descriptor:
    """Return the one of `descriptors` for linux/`architecture`, or else a nested index, which has no platform.

    Attestations have the platform unknown/unknown.
    """
    matching = [item for item in descriptors if str(item.platform) == f"linux/{architecture}"]
    matching.sort(key=lambda item: (item.platform and item.platform.variant) or "")  # amd64/v3 needs a newer processor
    if candidates := matching or [item for item in descriptors if item.platform is None]:
        return candidates[0]
    platforms = [str(item.platform) for item in descriptors if item.platform and item.platform.os != "unknown"]
    raise create_platform_error(platforms[:20] or ["no platform"], architecture, export_verb="push")
