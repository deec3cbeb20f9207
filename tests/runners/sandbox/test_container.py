import socket
import threading

import pytest

from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from tests.support.images import make_member


def test_container_has_no_network(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run(f"ls /sys/class/net; echo secret | nc -w 1 127.0.0.1 {listener.getsockname()[1]} 2>/dev/null")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert result.exit_status == "crashed"
    assert result.log == "lo\n"


def test_container_can_connect_to_own_loopback(run):
    server = "nc -l -p 8000 -e echo hello & "
    assert run(server + "until nc localhost 8000 2>/dev/null; do :; done; hostname -i").log == "hello\n127.0.0.1\n"


def test_container_has_no_privileges(run):
    status = dict(line.split(":\t") for line in run("grep -E '^(Cap|NoNew|Seccomp:)' /proc/1/status").log.splitlines())
    assert {int(value, 16) for name, value in status.items() if name.startswith("Cap")} == {0}
    assert status["NoNewPrivs"] == "1"
    assert status["Seccomp"] == "2"


def test_container_root_is_not_host_root(run, docker_client):
    if get_isolation_mode(docker_client.info()) != "userns-remap":
        pytest.skip("only userns-remap shows the host's ids in the map")
    container_uid, host_uid, _ = run("cat /proc/self/uid_map").log.split()
    assert container_uid == "0"
    assert host_uid != "0"


def test_only_tmpfs_and_output_are_writable(run, job):
    job.input_dir.chmod(0o777)
    job.train_dir.chmod(0o777)
    paths = "/a /bin/a /etc/hosts /etc/hostname /etc/resolv.conf $inputDataset/a $trainDataset/a"
    paths += " /run/a /var/tmp/a /tmp/a /dev/shm/a"
    result = run(f"for path in {paths} $outputDir/a; do touch $path 2>/dev/null && echo $path; done")
    assert result.log.split() == ["/tmp/a", "/dev/shm/a", "/tira-data/output/a"]


def test_background_process_does_not_delay_exit(run):
    assert run("sleep 600 & echo done").exit_status == "finished"


def test_run_is_cancelled_while_log_streams(run):
    cancel = threading.Event()
    result = run("echo started; sleep 600", cancel=cancel, on_log=lambda _: cancel.set())
    assert result.exit_status == "cancelled"
    assert result.log == "started\n"


def test_healthcheck_is_disabled(run, make_image):
    healthcheck = {"Test": ["CMD", "touch", "/tira-data/output/checked"], "Interval": 10**7}
    assert run("sleep 0.7", image=make_image(Healthcheck=healthcheck)).files == {}


def test_image_cannot_request_gpus(run, make_image):
    image = make_image(Env=["NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_VISIBLE_DEVICES=0"], Cmd=["env"])
    assert [line for line in run(image=image).log.split() if "NVIDIA" in line] == ["NVIDIA_VISIBLE_DEVICES=void"]


@pytest.mark.parametrize("volume", ["/models", "//models/", "/other/../models"])
def test_volume_retains_files_and_is_read_only(run, make_image, volume):
    image = make_image(make_member("models/weights", "weights\n", mode=0o600), Volumes={volume: {}})
    result = run("cat /models/weights; touch /models/a 2>&1", image=image)
    assert result.log == "weights\ntouch: /models/a: Read-only file system\n"


def test_volumes_at_sandbox_paths_have_no_effect(run, make_image):
    paths = ["/tmp", "/tmp/cache", "/dev/shm", "/tira-data", "/tira-data/output/", "/tira-data/input"]
    sizes = "for d in /tmp /tmp/cache /dev/shm; do head -c 9000000 /dev/zero > $d/a 2>/dev/null; wc -c < $d/a; done"
    image = make_image(Volumes={path: {} for path in [*paths, "/tira-data/input-run"]})
    result = run(f"cp $inputDataset/* $outputDir; {sizes}", image=image, shm_mb=4)
    assert result.files == {"data.txt": b"input data\n"}
    assert result.log.split() == [str(4 * 2**20)] * 3


@pytest.mark.parametrize("paths", [["data"], ["/"], ["/tira-data/output/a"], [f"/{index}" for index in range(9)]])
def test_unsafe_volumes_are_rejected(run, make_image, paths):
    result = run("true", image=make_image(Volumes={path: {} for path in paths}))
    assert result.exit_status == "crashed"
    assert "from the Dockerfile" in result.detail


@pytest.mark.parametrize("path", ["/a,target=/b", "/tmp/a:size=1g", '/a"b', "/a\nb"])
def test_volume_path_cannot_add_mount_options(run, make_image, path):
    result = run("true", image=make_image(Volumes={path: {}}))
    assert result.exit_status == "crashed"
    assert "contains a comma" in result.detail


def test_external_kill_raises_engine_error(run, docker_client, list_resources):
    def kill_from_outside(_):
        name = next(name for name in list_resources() if name.endswith("run")).lstrip("/")
        threading.Thread(target=docker_client.api.kill, args=[name]).start()

    with pytest.raises(EngineError, match="from outside"):
        run("echo started; sleep 600", on_log=kill_from_outside)


def test_image_cannot_request_other_nvidia_devices(run, make_image):
    device_variables = [
        "NVIDIA_MOFED=enabled",
        "NVIDIA_MOFED=enabled",
        "NVIDIA_IMEX_CHANNELS=0",
        "DOCKER_RESOURCE_GPU=all",
    ]
    log = run(image=make_image(Env=[*device_variables, "NVIDIA_TF32_OVERRIDE=0"], Cmd=["env"])).log
    variables = {line for line in log.split() if line.startswith(("NVIDIA", "DOCKER"))}
    assert variables == {"NVIDIA_VISIBLE_DEVICES=void", "NVIDIA_TF32_OVERRIDE=0"}
