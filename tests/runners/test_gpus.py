import pytest

from blindrun_runners.engine.nvml import list_gpus
from blindrun_runners.errors import EngineError
from blindrun_runners.gpus import can_open_device, check_gpu, get_hint, get_usable_gpus, select_gpus
from tests.support.gpus import GPUS


def test_device_check_opens_the_device_in_a_container(docker_client):
    assert can_open_device(docker_client, "/dev/null")
    assert not can_open_device(docker_client, "/dev/nvidia0")


def test_gpu_that_the_engine_cannot_provide_raises_engine_error(docker_client):
    with pytest.raises(EngineError, match=r"cannot use the GPU GPU-aaaaaaaa: .+ set CUDA_VISIBLE_DEVICES"):
        check_gpu(docker_client, GPUS[0])


@pytest.mark.parametrize(
    ("error_message", "expected"),
    [
        ('could not select device driver "" with capabilities: [[gpu compute utility]]', "Install the NVIDIA"),
        ("failed to discover GPU vendor from CDI: no known GPU vendor found", "Install the NVIDIA"),
        ("createContainer hook #0: open /run/docker/containerd/daemon/1/config.json: permission denied", "exec root"),
        ("CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=GPU-a", "nvidia-ctk cdi generate"),
        ("it cannot open /dev/nvidia0", "docker run --gpus all"),
    ],
)
def test_hint_matches_engine_error(error_message, expected):
    assert expected in get_hint(error_message)


def test_every_gpu_of_this_machine_is_usable(docker_client, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert get_usable_gpus(docker_client) == list_gpus()


@pytest.mark.parametrize(("visible", "indices"), [(None, [0, 1, 2]), ("2, 0", [0, 2]), ("GPU-bb", [1]), ("-1", [])])
def test_visible_devices_select_gpus(visible, indices):
    assert select_gpus(GPUS, visible) == [GPUS[index] for index in indices]
