import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blindrun_runners.cache.disk_cache import MAX_IDLE_S, DiskCache


def add_items(cache, **ages_s):
    for key, age_s in ages_s.items():
        with cache.acquire(key, lambda _: None) as item:
            pass
        os.utime(item, (time.time() - age_s,) * 2)


def list_keys(cache):
    return sorted(item.name for item in cache.list_items())


def test_eviction_is_least_recently_used_and_skips_items_in_use(tmp_path):
    cache = DiskCache(tmp_path)
    add_items(cache, oldest=400, old=300, recent=200, new=100)
    with cache.acquire("oldest", pytest.fail):
        cache.evict(until=lambda: len(list_keys(cache)) <= 2)
    assert list_keys(cache) == ["new", "oldest"]


def test_expired_item_is_evicted_despite_free_space(tmp_path):
    cache = DiskCache(tmp_path)
    add_items(cache, expired=MAX_IDLE_S + 1, recent=1)
    cache.evict(until=lambda: True)
    assert list_keys(cache) == ["recent"]


def test_item_is_populated_once_and_atomically(tmp_path):
    cache, populate_calls = DiskCache(tmp_path), []
    with (
        pytest.raises(ZeroDivisionError),
        cache.acquire("item", lambda directory: (directory / "partial").touch() or 1 / 0),
    ):
        pass

    def list_files(_):
        with cache.acquire("item", populate_calls.append) as item:
            return list(item.iterdir())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(list_files, range(8))) == [[]] * 8
    assert len(populate_calls) == 1
