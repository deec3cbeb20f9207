"""Adding a layer to an image archive, without an engine and without unpacking the existing layers."""

import hashlib
import io
import json
import tarfile
from pathlib import Path
from typing import IO, cast

from blindrun_runners.images.streams import Stream
from blindrun_runners.images.writer import stream_image_archive


def add_layer(archive: Path, root: Path, output_path: Path) -> None:
    """Write the trusted `archive` to `output_path` with the files under `root` as a new top layer.

    The layer is reproducible: it depends only on the files' names and content.
    """
    layer = _build_layer(root)
    with tarfile.open(archive) as source, output_path.open("wb") as output:

        def open_member(name: str) -> IO[bytes]:
            return cast(IO[bytes], source.extractfile(name))

        (manifest,) = json.load(open_member("manifest.json"))
        config = json.load(open_member(manifest["Config"]))
        config["rootfs"]["diff_ids"].append(f"sha256:{hashlib.sha256(layer).hexdigest()}")
        config["history"].append({"created": config["created"], "created_by": "COPY . /"})
        layers = [*map(open_member, manifest["Layers"]), io.BytesIO(layer)]
        contents = (
            (index, _get_size(content), Stream(content.read).iter_chunks()) for index, content in enumerate(layers)
        )
        output.writelines(stream_image_archive(json.dumps(config).encode(), list(range(len(layers))), contents))


def _get_size(content: IO[bytes]) -> int:
    size = content.seek(0, io.SEEK_END)
    content.seek(0)
    return size


def _build_layer(root: Path) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as layer:
        for path in sorted(root.rglob("*")):
            member = tarfile.TarInfo(path.relative_to(root).as_posix())
            member.type, member.mode = (tarfile.DIRTYPE, 0o755) if path.is_dir() else (tarfile.REGTYPE, 0o644)
            content = b"" if path.is_dir() else path.read_bytes()
            member.size = len(content)
            layer.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
