"""The worker's check of disk volumes."""

from functools import partial
from pathlib import Path

from blindrun.operations.checks import run_check
from blindrun.operations.worker_doctor import _check_disk_volume


def test_doctor_warns_only_if_stage_output_is_held_in_memory(docker_client, tmp_path):
    on_disk, in_memory = (
        run_check("stage output", partial(_check_disk_volume, docker_client, home))
        for home in (tmp_path, Path("/dev/shm"))
    )
    assert (on_disk.verdict, in_memory.verdict) == ("ok", "warning")
    assert "held in memory, because /dev/shm is on a tmpfs" in in_memory.detail
    assert not any(tmp_path.iterdir())
