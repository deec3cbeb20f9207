"""Peak memory of the client, site and worker while a 2 GB image goes from `blindrun submit` to its score."""

import hashlib
import json
import os
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from blindrun_runners.engine.docker_api import connect
from tests.benchmarks.measurements import Measurement
from tests.support import services
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import build_busybox_layer, build_image_config, compute_digest, write_busybox_archive
from tests.support.live_site import BLINDRUN, Site, build_clean_environment, get_peak_memory_mb, get_process_tree

LAYER_BYTES = 2 << 30
MAX_TEAM_MB = 20_000  # the default depends on the disk's size
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
result = create_token(create_scenario(Path({bundle!r}), Path({archive!r})).owner, name="bench")
"""


def write_large_archive(directory, size=LAYER_BYTES):
    """Write an image of BusyBox and a layer of `size` random bytes. Return the archive's path and the image ID."""
    weights, layer, archive = directory / "weights", directory / "layer.tar", directory / "large.tar"
    with weights.open("wb") as file:
        for _ in range(size >> 20):
            file.write(os.urandom(1 << 20))
    with tarfile.open(layer, "w") as tar:
        tar.add(weights, "weights")
    config = json.loads(build_image_config([build_busybox_layer()]))
    with layer.open("rb") as file:
        config["rootfs"]["diff_ids"].append("sha256:" + hashlib.file_digest(file, "sha256").hexdigest())
    manifest = [{"Config": "config.json", "Layers": ["base.tar", "layer.tar"]}]
    small_files = {"base.tar": build_busybox_layer(), "config.json": json.dumps(config).encode()}
    small_files["manifest.json"] = json.dumps(manifest).encode()
    with tarfile.open(archive, "w") as tar:
        tar.add(layer, layer.name)
        for name, content in small_files.items():
            (directory / name).write_bytes(content)
            tar.add(directory / name, name)
    weights.unlink(), layer.unlink()
    return archive, compute_digest(small_files["config.json"])


def run_benchmark():
    with tempfile.TemporaryDirectory() as temporary_directory, services.run_isolated_docker() as docker_host:
        directory = Path(temporary_directory)
        archive, image_id = write_large_archive(directory)
        with Site(directory, docker_host, MAX_TEAM_MB=MAX_TEAM_MB) as site, site.run_worker("bench") as worker:
            paths = {
                "bundle": str(write_bundle(directory / "bundle")),
                "archive": str(write_busybox_archive(directory / "s.tar")),
            }
            token = site.run_python(SETUP_SCRIPT.format(**paths))
            environment = build_clean_environment(
                HOME=temporary_directory, XDG_CONFIG_HOME=temporary_directory, DOCKER_HOST=docker_host
            )
            process_options = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            subprocess.run([*BLINDRUN, "login", site.url, "--token", token], check=True, **process_options)
            start = time.monotonic()
            command = [*BLINDRUN, "submit", "yes-no", archive, "--command", GOOD_COMMAND, "--wait"]
            _, status, usage = os.wait4(subprocess.Popen(command, **process_options).pid, 0)
            assert status == 0, f"`blindrun submit` ended with wait status {status}; expected 0."
            duration_s = time.monotonic() - start
            peaks = {
                "submit": usage.ru_maxrss / 1024,
                "site": max(map(get_peak_memory_mb, get_process_tree(site.process.pid))),
                "worker": max(map(get_peak_memory_mb, get_process_tree(worker.pid))),
            }
        for image in connect(docker_host).images.list(filters={"dangling": True}):
            if image.id == image_id:
                image.remove()
    note = ", ".join(f"{name} {peak:.0f}" for name, peak in peaks.items()) + f"; scored after {duration_s:.0f} s"
    yield Measurement("2 GB image: the largest process", max(peaks.values()), "MB", at_most=300, note=note)
