"""The layers and the configuration of an image that is built from code.

Its layers are the runtime's, then the dependencies, then the code. All are uncompressed, so the digest of each is also
its diff ID.
"""

import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from blindrun_runners.job import PACKAGE_PATH
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

CODE_DIRECTORY = "app"
LIBRARY_DIRECTORY = PACKAGE_PATH.removeprefix("/")
SCRIPT_DIRECTORY = "opt/packages/bin"


def write_layer(files: Mapping[str, Path | bytes], output_path: Path) -> None:
    """Write a reproducible layer of `files`: for each name a file to copy, or its content.

    Every file is executable, because a zip does not reliably record modes.
    """
    directories = {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}
    if conflicts := sorted(directories & files.keys()):
        raise InputError(f"{quote_value(conflicts[0])} is both a file and a directory.")
    with tarfile.open(output_path, "w") as layer:
        for name in sorted(directories | files.keys()):
            member = tarfile.TarInfo(name)
            member.mode = 0o755
            match files.get(name):
                case None:
                    member.type = tarfile.DIRTYPE
                    layer.addfile(member)
                case bytes(content):
                    member.size = len(content)
                    layer.addfile(member, io.BytesIO(content))
                case Path() as path:
                    member.size = path.stat().st_size
                    with path.open("rb") as stream:
                        layer.addfile(member, stream)


def write_code_layer(files: Mapping[str, Path], output_path: Path) -> None:
    write_layer({f"{CODE_DIRECTORY}/{name}": path for name, path in files.items()}, output_path)


def extend_config(raw_config: bytes, layer_digests: Sequence[str], **settings: Any) -> bytes:
    """Return the image configuration `raw_config` with further layers, and with `settings` such as Env or Cmd."""
    config = json.loads(raw_config)
    config["rootfs"]["diff_ids"] += [f"sha256:{digest}" for digest in layer_digests]
    config["config"] = (config.get("config") or {}) | settings
    config.pop("history", None)  # optional, but it would have to list every layer
    return json.dumps(config).encode()


def add_code_to_config(raw_config: bytes, layer_digests: Sequence[str], main_script: str) -> bytes:
    """Return `raw_config` with `layer_digests`, of which the last holds the code. By default `main_script` runs."""
    command = ["python3", f"/{CODE_DIRECTORY}/{main_script}"] if main_script else None
    return extend_config(raw_config, layer_digests, WorkingDir=f"/{CODE_DIRECTORY}", Cmd=command)


def build_manifest(parts: Sequence[tuple[str, int]], annotations: Mapping[str, str]) -> bytes:
    """Return the OCI manifest of `parts`: the digest and size of the configuration, then of each layer."""
    config, *layers = ({"digest": f"sha256:{digest}", "size": size} for digest, size in parts)
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": {"mediaType": "application/vnd.oci.image.config.v1+json", **config},
        "layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar", **layer} for layer in layers],
        "annotations": dict(annotations),
    }
    return json.dumps(manifest).encode()
