"""`docker save` archives written directly from the machine's static busybox, so that tests need no registry."""

import functools
import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

HOST_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


def compute_digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def make_member(name, content=b"", **fields):
    """Return a member for `build_tar`. `fields` are attributes of tarfile.TarInfo."""
    content = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def build_tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for info, content in members:
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@functools.cache
def build_busybox_layer():
    busybox = shutil.which("busybox")
    assert busybox, "The tests need a static busybox: apt-get install busybox-static"
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return build_tar(
        [
            make_member("bin", type=tarfile.DIRTYPE, mode=0o755),
            make_member("tmp", type=tarfile.DIRTYPE, mode=0o1777),
            make_member("bin/busybox", Path(busybox).read_bytes(), mode=0o755),
            *(
                make_member(f"bin/{name}", type=tarfile.SYMTYPE, linkname="busybox")
                for name in applets
                if name != "busybox"
            ),
        ]
    )


def build_image_config(layers, config=None, architecture=None):
    return json.dumps(
        {
            "architecture": architecture or HOST_ARCHITECTURE,
            "os": "linux",
            "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], **(config or {})},
            "rootfs": {"type": "layers", "diff_ids": [compute_digest(layer) for layer in layers]},
        }
    ).encode()


def build_legacy_members(config, layers, tag=None):
    """Return the members of an archive in the layout of Docker 24 and earlier."""
    config_name = compute_digest(config).removeprefix("sha256:") + ".json"
    names = [f"{index:064x}/layer.tar" for index in range(len(layers))]
    manifest = [{"Config": config_name, "RepoTags": [tag] if tag else None, "Layers": names}]
    return [
        *map(make_member, names, layers, strict=True),
        make_member(config_name, config),
        make_member("manifest.json", json.dumps(manifest)),
    ]


def write_layers_archive(path, layers, *, config=None, architecture=None, tag=None):
    path = Path(path)
    path.write_bytes(build_tar(build_legacy_members(build_image_config(layers, config, architecture), layers, tag)))
    return path


def write_busybox_archive(path, *, files=None, config=None, architecture=None, tag=None):
    """Write an image of busybox and the executable `files` (content by path) to `path`.

    `config` has Docker's keys, such as Cmd, Entrypoint and User.
    """
    layers = [build_busybox_layer()]
    if files:
        layers.append(build_tar(make_member(name.lstrip("/"), content, mode=0o755) for name, content in files.items()))
    return write_layers_archive(path, layers, config=config, architecture=architecture, tag=tag)


def build_oci_members(*images, compress=bytes):
    """Return the members of an OCI archive of `images`, pairs of a config and layers.

    It has a nested index and an attestation.
    """
    blobs = {}

    def add_blob(content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        blobs["blobs/" + compute_digest(content).replace(":", "/")] = content
        return {"digest": compute_digest(content), "size": len(content)}

    manifests = [
        add_blob({"config": add_blob(config), "layers": [add_blob(compress(layer)) for layer in layers]})
        for config, layers in images
    ]
    attestation = {
        "config": add_blob({"architecture": "unknown", "os": "unknown"}),
        "layers": [add_blob({"predicate": {}})],
    }
    absent_platform = {"digest": compute_digest(b"not saved"), "size": 9}
    index = {"manifests": [add_blob({"manifests": [*manifests, add_blob(attestation), absent_platform]})]}
    return [
        *(make_member(name, content) for name, content in sorted(blobs.items())),
        make_member("index.json", json.dumps(index)),
        make_member("oci-layout", '{"imageLayoutVersion": "1.0.0"}'),
    ]
