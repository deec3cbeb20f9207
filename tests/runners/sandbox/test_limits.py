"""The limits that the kernel enforces. `make test-engines` also runs these on cgroup v2."""

import pytest

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError


def build_cgroup_query(v2, v1):
    return f"cat /sys/fs/cgroup/{v2} 2>/dev/null || cat /sys/fs/cgroup/{v1}"


def test_tmpfs_is_size_limited_and_executable(run):
    fill = "for d in /tmp /dev/shm; do head -c 9000000 /dev/zero > $d/a 2>/dev/null; wc -c < $d/a; rm $d/a; done"
    result = run(f"{fill}; cp /bin/busybox /tmp/echo; /tmp/echo ran", shm_mb=8)
    assert result.log.split() == [str(4 * 2**20), str(8 * 2**20), "ran"]


@pytest.mark.parametrize("command", ["tail /dev/zero", "tail /dev/zero; sleep 0.2; echo carried on"])
def test_out_of_memory_is_detected_in_any_process(run, command):
    result = run(command, memory_mb=16)
    assert result.exit_status == "out_of_memory"
    assert "16 MB" in result.detail


def test_exit_code_137_is_not_reported_as_out_of_memory(run):
    assert run("exit 137").exit_status == "crashed"


def test_swap_is_disabled(run):
    swap = run(build_cgroup_query("memory.swap.max", "memory/memory.memsw.limit_in_bytes")).log
    assert int(swap) in (0, 64 * 2**20)  # v1 counts memory and swap together


def test_peak_memory_is_measured(run):
    result = run("head -c 20000000 /dev/zero > /dev/shm/a; sleep 3")
    assert 20_000_000 < result.peak_memory_bytes <= 64 * 2**20


def test_cpus_are_limited_and_clamped_to_the_machine(run, docker_client):
    quota = build_cgroup_query("cpu.max", "cpu/cpu.cfs_quota_us")
    assert run(quota, cpus=0.5).log.split()[0] == "50000"
    assert run(quota, cpus=4096).log.split()[0] == str(docker_client.info()["NCPU"] * 100_000)


def test_processes_are_limited(run):
    result = run("for i in $(seq 500); do sleep 60 & echo $i; done", pids=20)
    assert max(int(line) for line in result.log.splitlines() if line.isdigit()) == 19
    assert "At most 20 processes" in result.detail


def test_fork_bomb_is_contained(run):
    result = run("bomb() { bomb | bomb & }; bomb; while :; do :; done", pids=30, cpus=0.2, time_s=1)
    assert result.exit_status in ("timed_out", "crashed")
    assert run("echo alive").log == "alive\n"


def test_time_limit_applies_despite_ignored_signals_and_closed_streams(run, make_image):
    command = "trap '' TERM INT HUP; echo a > $outputDir/a; exec >&- 2>&-; while :; do sleep 1; done"
    result = run(command, image=make_image(StopSignal="SIGCONT"), time_s=1)
    assert result.exit_status == "timed_out"
    assert result.exit_code is None


def test_open_file_limit_overrides_engine_default(run, monkeypatch):
    monkeypatch.setattr("blindrun_runners.sandbox.container.MAX_OPEN_FILES", 3000)
    assert run("ulimit -n; ulimit -Hn").log.split() == ["3000", "3000"]


def test_swappiness_is_zero_on_cgroup_v1(run, docker_client):
    if docker_client.info()["CgroupVersion"] != "1":
        pytest.skip("only cgroup v1 has swappiness")
    assert run("cat /sys/fs/cgroup/memory/memory.swappiness").log == "0\n"


def test_limit_discarded_by_engine_raises_engine_error(run, docker_client, monkeypatch):
    """On cgroup v2 Docker discards a swappiness with a warning, as it does any limit whose controller is missing."""
    info = docker_api.get_engine_info(docker_client)
    if info["CgroupVersion"] != "2" or docker_api.is_podman(info):
        pytest.skip("only Docker on cgroup v2 discards swappiness")
    monkeypatch.setattr(docker_api, "get_engine_info", lambda _: info | {"CgroupVersion": "1"})
    with pytest.raises(EngineError, match=r"without a limit.*swappiness"):
        run("true")
