"""Find leaked files, containers, volumes, mounts, loop devices and processes."""

import json
import os
import subprocess
import time
from pathlib import Path

from tests.soak.deployment import LEASE_S, open_docker_client, run_query
from tests.soak.machines import get_command_lines

CLEANUP_TIMEOUT_S = 10 * LEASE_S


def report_leaks(find_resources):
    """Return a message for each resource that `find_resources` still yields after CLEANUP_TIMEOUT_S."""
    deadline = time.monotonic() + CLEANUP_TIMEOUT_S
    while (resources := list(find_resources())) and time.monotonic() < deadline:
        time.sleep(0.2)
    return [f"leaked: {resource}" for resource in resources]


def find_run_resources(deployment):
    """Yield the resources of runs that still exist. Call it after the workers have stopped."""
    directories = [(deployment.local, deployment.site_home / "scratch")]
    directories += [
        (worker.machine, deployment.homes[worker.name] / "worker" / "scratch") for worker in deployment.workers
    ]
    for machine, directory in directories:
        paths = machine.get_host_path(directory).rglob("*")
        yield from (f"the file {path}" for path in paths if path.name not in ("uploads", "model-uploads"))
    for machine in (deployment.local, deployment.remote):
        yield from (f"the file {path}" for path in machine.temporary_directory.glob("blindrun-*"))
        with open_docker_client(machine) as client:
            yield from (
                f"the container {container['Names']} ({container['State']})"
                for container in client.api.containers(all=True)
            )
            yield from (f"the volume {volume['Name']}" for volume in client.api.volumes()["Volumes"] or [])
        for path in machine.list_mount_points():
            if path.startswith(("/run/engine/netns/", f"{machine.directory}/engine/")) and _is_container_mount(
                Path(path)
            ):
                yield f"the mount {path} on {machine.name}"
    yield from _find_loop_devices(deployment)
    reservations = run_query("SELECT * FROM blindrun_storagecharge WHERE kind IN ('transfer', 'pending_image')")
    yield from (f"the storage reservation {charge.kind} {charge.key}" for charge in reservations)


def _find_loop_devices(deployment):
    """Yield the loop devices whose backing file is on a worker's disk. The file has no name, so its device is used."""
    listing = subprocess.check_output(["losetup", "--list", "--json", "--output=NAME,BACK-MAJ:MIN"])
    for worker in deployment.workers:
        disk = worker.machine.get_host_path(deployment.homes[worker.name]).stat().st_dev
        for device in json.loads(listing)["loopdevices"]:
            if (device["back-maj:min"] or "").strip() == f"{os.major(disk)}:{os.minor(disk)}":
                yield f"the loop device {device['name']} of {worker.name}"


def _is_container_mount(mount):
    return mount.parent.name == "netns" or mount.name in ("merged", "_data", "shm")


def find_processes(deployment):
    """Yield the processes that still exist. Call it after every service has stopped."""
    command_lines = get_command_lines()
    orphans = deployment.orphaned_shims & set(command_lines.values())
    for pid, line in command_lines.items():
        # An orphaned shim's container may have been created but never started, which leaves runc waiting.
        is_orphan = line in orphans or (orphans and line.strip() == "runc init")
        if pid not in (1, os.getpid(), deployment.remote.pid) and not is_orphan:
            yield f"the process {line}"
