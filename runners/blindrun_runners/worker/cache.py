"""The worker's cache of files on disk and images in the engine, keyed by digest and limited by free disk space."""

import json
import os
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.errors import APIError

from blindrun_runners.cache.disk_cache import DiskCache
from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError
from blindrun_runners.images.incremental import supports_incremental_load
from blindrun_runners.images.load import find_image
from blindrun_runners.worker.api_client import WorkerApiClient

RESERVED_FRACTION, MAX_RESERVED_BYTES = 0.1, 20 << 30
MIN_FREE_BYTES = 16 << 20
IMAGE_RECORD_FILE = "note.json"


class WorkerCache:
    def __init__(self, root: Path, api_client: WorkerApiClient, client: DockerClient) -> None:
        self.api_client, self.client = api_client, client
        self.disk_cache = DiskCache(root, on_eviction=self._evict_image)
        self.disk_cache.clear_temporary_directories()
        self.image_load_lock = threading.Lock()
        engine_info = docker_api.get_engine_info(client)
        self.loads_incrementally = supports_incremental_load(engine_info)
        self._storage_paths = [
            root,
            *map(_find_accessible_ancestor, docker_api.get_storage_directories(engine_info)),
        ]

    def free_disk_space(self, size_bytes: int = 0) -> None:
        """Evict items until each disk has `size_bytes` free, plus RESERVED_FRACTION of its size or MAX_RESERVED_BYTES
        if that is less.
        """

        def has_free_space() -> bool:
            disks = map(shutil.disk_usage, self._storage_paths)
            return all(
                disk.free - size_bytes > min(RESERVED_FRACTION * disk.total, MAX_RESERVED_BYTES) for disk in disks
            )

        self.disk_cache.evict(until=has_free_space)

    def require_disk_space(self) -> None:
        """Raise EngineError if a disk has less than MIN_FREE_BYTES after eviction.

        A worker that claimed runs with a full disk would use up their retries.
        """
        for disk in self._storage_paths:
            if shutil.disk_usage(disk).free < MIN_FREE_BYTES:
                self.free_disk_space()
            if shutil.disk_usage(disk).free < MIN_FREE_BYTES:
                raise EngineError(f"The disk of {disk} is full, so this worker claims no runs. Free some space.")

    def read_image_records(self) -> dict[Path, dict[str, Any]]:
        """Return the record of each cached image by its cache directory.

        A record has the image's `id`, whether this worker added it to the engine (`ours`), and whether it is `loaded`.
        That of an image with parts also has the digests of its `layers`.
        """
        return {
            path.parent: json.loads(path.read_text())
            for path in self.disk_cache.list_items(f"image-*/{IMAGE_RECORD_FILE}")
        }

    def list_digests(self) -> list[str]:
        """Return the digests of the cached files that came from the site. A hub model's revision is shorter."""
        suffixes = {item.name.rpartition("-")[2] for item in self.disk_cache.list_items()}
        return sorted(suffix for suffix in suffixes if re.fullmatch("[0-9a-f]{64}", suffix))

    def remove_digests(self, digests: set[str]) -> None:
        """Delete the items and loaded images of `digests`. Those that are still in use stay, for a later call."""
        for item in self.disk_cache.list_items():
            if item.name.rpartition("-")[2] in digests:
                with suppress(APIError):  # a stopped run's container is not removed yet
                    self.disk_cache.remove(item, on_removal=self._remove_image)

    def _evict_image(self, item: Path) -> None:
        with suppress(APIError):  # another user's container uses it
            self._remove_image(item)

    def _remove_image(self, item: Path) -> None:
        """Remove the image of the evicted `item` from the engine, if this worker loaded it, no other item refers to it
        and it has no tag.
        """
        if not (item / IMAGE_RECORD_FILE).exists() or not item.name.startswith("image-"):
            return
        records = self.read_image_records()
        record = records.pop(item)
        if record["ours"] and all(other_record["id"] != record["id"] for other_record in records.values()):
            image = find_image(self.client, str(record["id"]))
            if image and not image["RepoTags"]:
                self.client.api.remove_image(image["Id"], noprune=True)


def _find_accessible_ancestor(directory: Path) -> Path:
    return next(path for path in (directory, *directory.parents) if os.access(path, os.F_OK))
