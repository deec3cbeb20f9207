import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blindrun_runners.worker.gpu_pool import GpuPool
from tests.support.gpus import GPUS


def test_pool_never_allocates_gpu_twice():
    pool, in_use = GpuPool([gpu.uuid for gpu in GPUS]), set()

    def run(_):
        acquired = pool.acquire(1)
        is_duplicate = acquired[0] in in_use
        in_use.update(acquired)
        time.sleep(0)  # switch threads while the GPU is allocated
        in_use.difference_update(acquired)
        pool.release(acquired)
        return is_duplicate

    with ThreadPoolExecutor(3) as slots:
        assert not any(slots.map(run, range(3000)))
    allocated = pool.acquire(2)
    assert set(allocated).isdisjoint(pool.acquire(1))
    with pytest.raises(ValueError, match="0 are free"):
        pool.acquire(1)
