from blindrun_runners.worker.cache import WorkerCache


def test_erasing_a_dependency_layer_removes_what_was_derived_from_it(docker_client, tmp_path):
    cache, (config, layer, other_layer) = WorkerCache(tmp_path, None, docker_client), (c * 64 for c in "abc")
    for key in (f"part-{layer}", f"bytecode-{config}-{layer}", f"image-{config}-{layer}", f"part-{other_layer}"):
        with cache.disk_cache.acquire(key, lambda _: None):
            pass
    assert cache.list_digests() == [layer, other_layer]
    cache.remove_digests({layer})
    assert [item.name for item in cache.disk_cache.list_items()] == [f"part-{other_layer}"]
