"""The engines under test. Each `start_*` context manager yields the URL of a running engine."""

import os
import shlex
import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from blindrun_runners.provision.daemon import build_network_options, run_private_engine
from tests.engines.server import run_engine
from tests.engines.virtual_machine import start_virtual_machine

SCRIPTS = Path(__file__).parent
RUNNER_TESTS = [
    "tests/runners",
    "tests/e2e/test_submission.py",
    "tests/baselines/test_image.py::test_image_trains_and_predicts_offline_on_read_only_root",
]
# These start engines of their own, and do not depend on the one under test.
SKIP_PRIVATE_ENGINE = "--ignore=tests/runners/provision/test_daemon.py"
LIMIT_TESTS = [
    "tests/runners/sandbox/test_limits.py",
    "tests/runners/sandbox/test_disk_volume.py::test_output_larger_than_memory_limit_is_collected",
]
MISSING_CONTROLLER_TESTS = ["tests/e2e/test_missing_controllers.py"]


def mount_root_filesystem(image, temporary_directory):
    """Mount `image` in `temporary_directory`, and put its container programs first on this process's PATH."""
    subprocess.run(["sh", SCRIPTS / "mount.sh", image, temporary_directory], check=True)
    enter = [
        "unshare",
        "--mount",
        "--propagation=unchanged",
        "sh",
        str(SCRIPTS / "enter.sh"),
        str(temporary_directory / "root"),
    ]
    commands = {name: [name] for name in ("docker", "podman", "qemu-system-x86_64")}
    commands["dockerd"] = ["dockerd", f"--cgroup-parent=/{temporary_directory.name}"]
    (temporary_directory / "bin").mkdir()
    for name, command in commands.items():
        (wrapper := temporary_directory / "bin" / name).write_text(
            f'#!/bin/sh\nexec {shlex.join([*enter, *command])} "$@"\n'
        )
        wrapper.chmod(0o755)
    os.environ["PATH"] = f"{temporary_directory / 'bin'}{os.pathsep}{os.environ['PATH']}"


def start_private_engine(image, directory):
    return run_private_engine(directory, on_status=print, keep_images=False)


@contextmanager
def start_docker_with_containerd_store(image, directory):
    """Docker rejects `--userns-remap` with this store, so a container's root is the host's root."""
    url = f"unix://{directory}/docker.sock"
    command = ["dockerd", f"--host={url}", f"--data-root={directory}/data", "--feature=containerd-snapshotter=true"]
    command += [f"--{name}={value}" for name, value in build_network_options().items()]
    with run_engine(command, url, directory / "engine.log"):
        yield url


@contextmanager
def start_podman(image, directory):
    url = f"unix://{directory}/podman.sock"
    # By default a build raises these limits to 1,048,576, which fails where root lacks CAP_SYS_RESOURCE.
    (config := directory / "containers.conf").write_text(
        '[containers]\ndefault_ulimits = ["nofile=4096", "nproc=4096"]'
    )
    command = ["env", f"CONTAINERS_CONF_OVERRIDE={config}", "podman", f"--root={directory}/data", "--runtime=runc"]
    command += ["--cgroup-manager=cgroupfs", "--events-backend=file", "system", "service", "--time=0", url]
    with run_engine(command, url, directory / "engine.log"):
        yield url


@dataclass(frozen=True)
class Engine:
    start: Callable
    pytest_arguments: list[str]


ENGINES = {
    "docker": Engine(start_private_engine, [*RUNNER_TESTS, "tests/deploy/test_client_addresses.py"]),
    "docker-containerd": Engine(start_docker_with_containerd_store, [*RUNNER_TESTS, SKIP_PRIVATE_ENGINE]),
    "podman": Engine(start_podman, [*RUNNER_TESTS, SKIP_PRIVATE_ENGINE]),
    "docker-cgroup-v2": Engine(partial(start_virtual_machine, engine="docker"), LIMIT_TESTS),
    "podman-cgroup-v2": Engine(partial(start_virtual_machine, engine="podman"), LIMIT_TESTS),
    "docker-rootless": Engine(partial(start_virtual_machine, engine="rootless"), MISSING_CONTROLLER_TESTS),
}
