"""Downloading and caching the image, data and models of an assignment."""

import hashlib
import json
import operator
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from blindrun_runners.atomic_write import write_atomically
from blindrun_runners.cache.disk_cache import make_world_readable
from blindrun_runners.cache.hub import fetch_model
from blindrun_runners.cache.team_models import unpack_team_model
from blindrun_runners.engine import docker_api
from blindrun_runners.errors import ImageError
from blindrun_runners.images.incremental import extend_image
from blindrun_runners.images.load import has_image, load_image
from blindrun_runners.images.writer import write_archive
from blindrun_runners.job import is_team_revision
from blindrun_runners.sandbox import Sandbox
from blindrun_runners.sandbox.disk_volume import compute_volume_bytes
from blindrun_runners.worker.bytecode import replace_layers, write_bytecode_layer
from blindrun_runners.worker.cache import IMAGE_RECORD_FILE, WorkerCache
from blindrun_runners.worker.lease import Lease

# Disk space per downloaded byte: the download, its unpacked content, and the engine's copy while it loads an image.
DISK_SPACE_FACTOR = 3


class ImageSource(NamedTuple):
    """An image's expected ID, and the digests of its configuration and layers. Without `parts`, it is one archive."""

    image_id: str
    parts: list[str]


class ArtifactFetcher(ExitStack):
    """Fetches the files of one attempt, and protects them from cache eviction until it is closed."""

    def __init__(self, cache: WorkerCache, lease: Lease) -> None:
        super().__init__()
        self._cache, self._lease = cache, lease
        self._local_parts: dict[str, Path] = {}  # by digest, the parts that this worker has written itself
        self.temporary_directory = self.enter_context(cache.disk_cache.create_temporary_directory())

    def fetch_data(self, digest: str) -> Path:
        """Return the cached directory with the unpacked content of the file `digest`."""
        return self.enter_context(self._cache.disk_cache.acquire(f"data-{digest}", partial(self._unpack, digest)))

    def fetch_uncached_data(self, digest: str, *, file_mode: int = 0o644) -> Path:
        """Unpack the file `digest` and return its directory, which is deleted when this fetcher is closed."""
        directory = Path(tempfile.mkdtemp(dir=self.temporary_directory))
        self._unpack(digest, directory)
        make_world_readable(directory, file_mode=file_mode)
        return directory

    def fetch_model(self, name: str, revision: str) -> Path:
        """Return the cached directory of the model `name`, from the site if a team uploaded it or else from the hub."""

        def prepare_download(size_bytes: int) -> None:
            self._lease.require_active()
            self._cache.free_disk_space(size_bytes)

        def fetch(directory: Path) -> None:
            if not is_team_revision(revision):
                fetch_model(name, revision, directory, on_size=prepare_download)
                return
            with self._cache.disk_cache.create_temporary_directory() as temporary_directory:
                unpack_team_model(self._download(revision, temporary_directory / revision), revision, directory)

        return self.enter_context(self._cache.disk_cache.acquire(f"model-{revision}", fetch))

    def free_output_space(self) -> None:
        """Evict cached items until the disk fits the assignment's output twice: in its volume, and as a tar file."""
        self._cache.free_disk_space(2 * compute_volume_bytes(self._lease.assignment.limits))

    def fetch_image(self, sandbox: Sandbox) -> str:
        """Return the Docker image ID of the assignment, and load the image first if it is not cached.

        An image with a dependency layer also gets a layer with its byte code, which `sandbox` compiles once.
        """
        assignment = self._lease.assignment
        record_path = self._acquire_image_record(assignment.image)
        if image_id := self._find_loaded_image(record_path):
            return image_id
        source = ImageSource(assignment.image_id, assignment.image_parts)
        if assignment.dependency_layer:
            source = self._add_bytecode(source, assignment.dependency_layer, sandbox)
        return self._load_source(source, record_path)

    def _acquire_image_record(self, key: str) -> Path:
        return self.enter_context(self._cache.disk_cache.acquire(f"image-{key}", lambda _: None)) / IMAGE_RECORD_FILE

    def _find_loaded_image(self, record_path: Path) -> str:
        record: dict[str, Any] = json.loads(record_path.read_text()) if record_path.exists() else {"loaded": False}
        return str(record["id"]) if record["loaded"] and has_image(self._cache.client, record["id"]) else ""

    def _add_bytecode(self, source: ImageSource, dependency_layer: str, sandbox: Sandbox) -> ImageSource:
        """Return `source` with the byte code of `dependency_layer` directly above it, where other images share it.

        The compiler's image has no team's code, and its configuration is in the cache key, so teams share the result.
        """
        config_digest, *layers = source.parts
        config, layer_count = self._fetch_image_part(config_digest).read_bytes(), layers.index(dependency_layer) + 1
        base = self._create_source(config, layers[:layer_count], keeps_command=False)
        key = f"{base.parts[0]}-{dependency_layer}"  # an erasure matches the end of a key

        def compile_layer(directory: Path) -> None:
            record_path = self._acquire_image_record(key)
            image_id = self._find_loaded_image(record_path) or self._load_source(base, record_path)
            write_bytecode_layer(sandbox, image_id, directory, self._lease.cancelled)
            self._lease.require_active()

        for layer in self.enter_context(self._cache.disk_cache.acquire(f"bytecode-{key}", compile_layer)).iterdir():
            self._local_parts[layer.name] = layer
            layers.insert(layer_count, layer.name)
        return self._create_source(config, layers)

    def _create_source(self, raw_config: bytes, layers: list[str], *, keeps_command: bool = True) -> ImageSource:
        config = replace_layers(raw_config, layers, keeps_command=keeps_command)
        (path := self.temporary_directory / hashlib.sha256(config).hexdigest()).write_bytes(config)
        self._local_parts[path.name] = path
        return ImageSource(f"sha256:{path.name}", [path.name, *layers])

    def _load_source(self, source: ImageSource, record_path: Path) -> str:
        if image_id := self._extend_loaded_image(source, record_path):
            return image_id
        with self._cache.disk_cache.create_temporary_directory() as temporary_directory:
            archive = self._fetch_image_archive(source, temporary_directory / "image.tar")
            return self._record_load(source, record_path, partial(self._load_image, archive))

    def _extend_loaded_image(self, source: ImageSource, record_path: Path) -> str:
        """Load only the layers above those that the image shares with a loaded one. Return its ID, or "" if it cannot.

        Layers count as shared by the digests of their stored files, which the site has verified that the team owns.
        """
        cache, assignment = self._cache, self._lease.assignment
        if not (source.parts and cache.loads_incrementally):
            return ""
        config_digest, *layers = source.parts
        candidates = [
            (_count_shared_layers(layers, record.get("layers", [])), record["id"])
            for record in cache.read_image_records().values()
            if record["loaded"]
        ]
        for shared_count, base_image in sorted(candidates, reverse=True):
            if shared_count and has_image(cache.client, base_image):
                config, *new_layers = map(self._fetch_image_part, [config_digest, *layers[shared_count:]])
                cache.free_disk_space(DISK_SPACE_FACTOR * sum(layer.stat().st_size for layer in new_layers))
                extend = partial(extend_image, cache.client, config.read_bytes(), new_layers, base_image=base_image)
                return self._record_load(
                    source, record_path, partial(extend, max_unpacked_bytes=assignment.max_unpacked_image_bytes)
                )
        return ""

    def _record_load(self, source: ImageSource, record_path: Path, load: Callable[[], str]) -> str:
        """Return the image ID that `load` returns, and record it unless it is empty."""
        cache = self._cache
        with cache.image_load_lock:
            worker_image_ids = {record["id"] for record in cache.read_image_records().values() if record["ours"]}
            external_image_ids = set(docker_api.list_image_ids(cache.client)) - worker_image_ids
            write_record = partial(self._write_image_record, record_path, layers=source.parts[1:])
            # Recorded before loading, so that an image loaded just before a crash is still evicted later.
            write_record(id=source.image_id, ours=source.image_id not in external_image_ids, loaded=False)
            if image_id := load():
                write_record(id=image_id, ours=image_id not in external_image_ids, loaded=True)
        return image_id

    def _load_image(self, archive: Path) -> str:
        """Load `archive` and return the image ID, with one retry.

        An engine that is shutting down rejects a valid image with the same message as an invalid one, but fails
        differently on the retry.
        """
        max_unpacked_bytes = self._lease.assignment.max_unpacked_image_bytes
        with suppress(ImageError):
            return load_image(self._cache.client, archive, max_unpacked_bytes=max_unpacked_bytes)
        return load_image(self._cache.client, archive, max_unpacked_bytes=max_unpacked_bytes)

    def _fetch_image_archive(self, source: ImageSource, archive: Path) -> Path:
        """Write the image `source` to `archive`.

        A registry image is fetched and cached by layer, so a small change to it needs only a small download.
        """
        if not source.parts:
            return self._download(self._lease.assignment.image, archive)
        parts = [self._fetch_image_part(digest) for digest in source.parts]
        self._cache.free_disk_space(DISK_SPACE_FACTOR * sum(part.stat().st_size for part in parts))
        write_archive(parts, archive)
        return archive

    def _fetch_image_part(self, digest: str) -> Path:
        if digest in self._local_parts:
            return self._local_parts[digest]
        cached_part = self._cache.disk_cache.acquire(
            f"part-{digest}", lambda directory: self._download(digest, directory / "blob")
        )
        return self.enter_context(cached_part) / "blob"

    def _write_image_record(self, path: Path, **record: object) -> None:
        with write_atomically(path, work_directory=self.temporary_directory / IMAGE_RECORD_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(record))

    def _unpack(self, digest: str, directory: Path) -> None:
        """Download the file `digest` and extract it into `directory`.

        Data is a zip file, and a run's output is an uncompressed tar file.
        """
        with self._cache.disk_cache.create_temporary_directory() as temporary_directory:
            archive = self._download(digest, temporary_directory / digest)
            if digest == getattr(self._lease.assignment.files, "parent_output", None):
                with tarfile.open(archive, "r:") as output:
                    output.extractall(directory, filter="data")
            else:
                with zipfile.ZipFile(archive) as data:
                    data.extractall(directory)

    def _download(self, digest: str, destination: Path) -> Path:
        def free_disk_space(size_bytes: int) -> None:
            self._cache.free_disk_space(DISK_SPACE_FACTOR * size_bytes)

        for _ in self._cache.api_client.download(self._lease.assignment, digest, destination, on_size=free_disk_space):
            self._lease.require_active()
        return destination


def _count_shared_layers(layers: list[str], other_layers: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, layers, other_layers, strict=False)))
