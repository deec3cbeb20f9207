"""A least-recently-used cache of directories, which evicts an item when it expires or disk space is low."""

import shutil
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from blindrun_runners.atomic_write import write_atomically

MAX_IDLE_S = 30 * 24 * 3600


def make_world_readable(directory: Path, *, file_mode: int = 0o644) -> None:
    """Set `directory` and its subdirectories to mode 755 and its files to `file_mode`.

    A container's user ID is unrelated to the owner's, so it needs these permissions whatever the umask.
    """
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() else file_mode)


class DiskCache:
    """A thread-safe cache of directories under `root`. An item that is in use is never evicted.

    `on_eviction` receives an item's path before the item is deleted.
    """

    def __init__(self, root: Path, *, on_eviction: Callable[[Path], None] = lambda _: None) -> None:
        self._items_directory, self._temporary_root, self._on_eviction = root / "shelf", root / "scratch", on_eviction
        self._items_directory.mkdir(parents=True, exist_ok=True)
        self._temporary_root.mkdir(exist_ok=True)
        self._lock = threading.Lock()
        self._reference_counts: Counter[str] = Counter()
        self._populate_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def clear_temporary_directories(self) -> None:
        for path in self._temporary_root.iterdir():
            shutil.rmtree(path)

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._temporary_root) as directory:
            yield Path(directory)

    def list_items(self, pattern: str = "*") -> list[Path]:
        return list(self._items_directory.glob(pattern))

    @contextmanager
    def acquire(self, key: str, populate: Callable[[Path], object]) -> Iterator[Path]:
        """Yield the directory of the item `key`, and protect it from eviction until the block ends.

        On a cache miss, `populate` fills a temporary directory, which is then renamed, so a partial item is never
        visible.
        """
        item = self._items_directory / key
        with self._lock:
            self._reference_counts[key] += 1
            populate_lock = self._populate_locks[key]
        try:
            with populate_lock:
                if not item.exists():
                    with write_atomically(item, work_directory=self._temporary_root / f"{key}.partial") as directory:
                        directory.mkdir()
                        populate(directory)
                        make_world_readable(directory)
            yield item
        finally:
            with self._lock:
                self._reference_counts -= Counter([key])
                if key not in self._reference_counts:
                    del self._populate_locks[key]
                if item.exists():
                    item.touch()

    def evict(self, *, until: Callable[[], bool]) -> None:
        """Delete the least recently used items until `until` returns True, and any item idle for MAX_IDLE_S."""
        with self._lock:
            for item in sorted(self.list_items(), key=lambda item: item.stat().st_mtime):
                if item.name in self._reference_counts:
                    continue
                if item.stat().st_mtime > time.time() - MAX_IDLE_S and until():
                    return
                self._on_eviction(item)
                self._delete_item(item)

    def remove(self, item: Path, *, on_removal: Callable[[Path], None]) -> None:
        """Delete `item` unless it is in use. It stays if `on_removal`, which receives it first, raises an error."""
        with self._lock:
            if item.name not in self._reference_counts and item.exists():
                on_removal(item)
                self._delete_item(item)

    def _delete_item(self, item: Path) -> None:
        # Renaming needs no disk space, and keeps a partly deleted item from counting as a cache hit.
        shutil.rmtree(item.rename(self._temporary_root / item.name))
