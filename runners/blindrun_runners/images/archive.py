"""Validation of a `docker save` archive, without Docker."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from blindrun_runners.errors import ImageError
from blindrun_runners.images.contents import (
    NO_MANIFEST_MESSAGE,
    SAVE_HINT,
    Layer,
    create_size_error,
    read_contents,
    validate_member_name,
)

MAX_LAYERS = 125  # the engine's own limit
VERIFIED_KEYS = ("rootfs", "diff_ids", "architecture", "os")


@dataclass(frozen=True)
class ImageInfo:
    image_id: str
    architecture: str
    unpacked_bytes: int
    has_default_command: bool


@dataclass(frozen=True)
class VerifiedImage:
    info: ImageInfo
    config: bytes
    layers: list[Layer]


class _SavedImage(BaseModel):
    Config: str
    Layers: list[str] | None = None


class _Descriptor(BaseModel):
    digest: str

    @property
    def name(self) -> str:
        return validate_member_name("blobs/" + self.digest.replace(":", "/"))


class _IndexOrManifest(BaseModel):
    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None


class _RuntimeConfig(BaseModel):
    Entrypoint: list[str] | str | None = None
    Cmd: list[str] | str | None = None


class _RootFs(BaseModel):
    diff_ids: list[str] | None = None


class ImageConfig(BaseModel):
    architecture: str = Field("unknown", pattern=r"^\w{1,20}$")
    os: str = Field("unknown", pattern=r"^\w{1,20}$")
    config: _RuntimeConfig | None = None
    rootfs: _RootFs = _RootFs()

    @property
    def platform(self) -> str:
        return f"{self.os}/{self.architecture}"

    @property
    def has_default_command(self) -> bool:
        defaults = self.config or _RuntimeConfig()
        return any(defaults.Entrypoint or ()) or any(defaults.Cmd or ())

    def get_diff_ids(self) -> list[str]:
        diff_ids = self.rootfs.diff_ids or []
        if not 1 <= len(diff_ids) <= MAX_LAYERS:
            raise ImageError(f"The image has {len(diff_ids)} layers. Rebuild it with 1 to {MAX_LAYERS}.")
        return diff_ids


def parse_config(raw_json: bytes) -> ImageConfig:
    """Parse the JSON of an image configuration. Raise ValueError or RecursionError if it is invalid."""
    return ImageConfig.model_validate(json.loads(raw_json, object_pairs_hook=_reject_duplicate_keys))


def create_platform_error(platforms: Iterable[str], architecture: str, *, export_verb: str) -> ImageError:
    """Return the error for an image that has only `platforms`. `export_verb` is "save" or "push"."""
    return ImageError(
        f"The image is built for {', '.join(sorted(set(platforms)))}, but it has to run on linux/{architecture}. "
        f"Build it with `docker build --platform linux/{architecture} -t IMAGE .` and {export_verb} it again."
    )


def inspect_archive(path: Path, *, architecture: str, max_unpacked_bytes: int) -> ImageInfo:
    return verify_archive(path, architecture=architecture, max_unpacked_bytes=max_unpacked_bytes).info


def verify_archive(
    path: Path, *, architecture: str, max_unpacked_bytes: int, emulated_architecture: str = ""
) -> VerifiedImage:
    """Validate the archive at `path` and return its image for `architecture`, or else for `emulated_architecture`.

    Layers are identified by the hash of their content, so the archive's own names and digests are not trusted.
    """
    contents = read_contents(path, max_unpacked_bytes)
    try:
        raw_json, config = _select_image(contents.documents, architecture, emulated_architecture)
    except (ValueError, RecursionError) as error:
        raise ImageError(f"The archive's manifest or configuration is not valid. {SAVE_HINT}.") from error
    diff_ids = config.get_diff_ids()
    for layer_number, diff_id in enumerate(diff_ids, 1):
        if diff_id not in contents.layers:
            raise ImageError(f"Layer {layer_number} of the image is missing or does not match its digest. {SAVE_HINT}.")
    layers = [contents.layers[diff_id] for diff_id in diff_ids]
    unpacked_bytes = sum(layer.size for layer in layers)
    if unpacked_bytes > max_unpacked_bytes:
        raise create_size_error(max_unpacked_bytes)
    info = ImageInfo(
        image_id="sha256:" + hashlib.sha256(raw_json).hexdigest(),
        architecture=config.architecture,
        unpacked_bytes=unpacked_bytes,
        has_default_command=config.has_default_command,
    )
    return VerifiedImage(info, raw_json, layers)


def _select_image(
    documents: dict[str, bytes], architecture: str, emulated_architecture: str
) -> tuple[bytes, ImageConfig]:
    """Return the raw and the parsed configuration of the only image in `documents` for the target platform."""
    if "manifest.json" not in documents and "index.json" not in documents:
        raise ImageError(NO_MANIFEST_MESSAGE)
    raw_configs = {documents[name] for name in _iter_config_names(documents) if name in documents}
    configs = {raw_json: parse_config(raw_json) for raw_json in raw_configs}
    # Attestations are stored as images for the platform unknown/unknown.
    platforms = {raw_json: config.platform for raw_json, config in configs.items() if config.os != "unknown"}
    if not platforms:
        raise ImageError(f"The archive's manifest lists no image that the archive contains. {SAVE_HINT}.")
    expected_platform = f"linux/{architecture}"
    if emulated_architecture and expected_platform not in platforms.values():
        expected_platform = f"linux/{emulated_architecture}"
    matching = [raw_json for raw_json, platform in platforms.items() if platform == expected_platform]
    if not matching:
        raise create_platform_error(platforms.values(), architecture, export_verb="save")
    if len(matching) > 1:
        raise ImageError(
            f"The archive contains {len(matching)} images; expected one. Save it by its tag: "
            "`docker save IMAGE:TAG -o image.tar`."
        )
    return matching[0], configs[matching[0]]


def _iter_config_names(documents: dict[str, bytes]) -> Iterator[str]:
    """Yield the configuration file names in manifest.json and in index.json.

    In a multi-platform archive, manifest.json lists only one image.
    """
    for saved_image in TypeAdapter(list[_SavedImage]).validate_json(documents.get("manifest.json", b"[]")):
        for layer in saved_image.Layers or []:
            validate_member_name(layer)
        yield validate_member_name(saved_image.Config)
    unread, pending = dict(documents), ["index.json"]
    while pending:
        if raw_json := unread.pop(pending.pop(), None):
            listing = _IndexOrManifest.model_validate_json(raw_json)
            pending += [manifest.name for manifest in listing.manifests or []]
            if listing.config:
                yield listing.config.name


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict, or raise ValueError if one of VERIFIED_KEYS occurs twice, ignoring case.

    The engine ignores the case of keys, so it could read a second "RootFS" with unverified layers.
    """
    keys = [key.casefold() for key, _ in pairs]
    if any(keys.count(key) > 1 for key in VERIFIED_KEYS):
        raise ValueError("duplicate key in the image configuration")
    return dict(pairs)
