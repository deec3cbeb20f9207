"""Push a 2 GB image through the registry and score it, then push it again with a 1 MB change."""

import os
import subprocess
import tempfile
from pathlib import Path

from blindrun_runners.engine.docker_api import connect
from blindrun_runners.images.load import load_image
from tests.benchmarks.large_upload import LAYER_BYTES, MAX_TEAM_MB, SETUP_SCRIPT, write_large_archive
from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.support import services
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import BLINDRUN, build_clean_environment, get_peak_memory_mb, get_process_tree
from tests.support.registry import run_site_with_registry


def run_benchmark():
    with tempfile.TemporaryDirectory() as temporary_directory, services.run_isolated_docker() as docker_host:
        directory, client = Path(temporary_directory), connect(docker_host)
        archive, _ = write_large_archive(directory)
        base = load_image(client, archive, max_unpacked_bytes=2 * LAYER_BYTES)
        archive.unlink()
        (directory / "system").mkdir()
        (directory / "system/Dockerfile").write_text(f"FROM {base}\nCOPY code /code\n")
        with (
            run_site_with_registry(directory, docker_host, MAX_TEAM_MB=MAX_TEAM_MB) as (site, chunk_sizes),
            site.run_worker("bench"),
        ):
            paths = {
                "bundle": str(write_bundle(directory / "bundle")),
                "archive": str(write_busybox_archive(directory / "s.tar")),
            }
            account = {"BLINDRUN_URL": site.url, "BLINDRUN_TOKEN": site.run_python(SETUP_SCRIPT.format(**paths))}
            environment = build_clean_environment(
                HOME=temporary_directory, DOCKER_HOST=docker_host, DOCKER_BUILDKIT="0", **account
            )

            def submit_change():
                (directory / "system/code").write_bytes(os.urandom(1 << 20))
                chunk_sizes.clear()
                command = [*BLINDRUN, "submit", "yes-no", directory / "system", "--command", GOOD_COMMAND, "--wait"]
                process = subprocess.run(command, env=environment, capture_output=True, text=True)
                assert process.returncode == 0, process.stderr
                assert "Uploading" not in process.stderr

            try:
                first_s, first_mb = measure_seconds(submit_change), sum(chunk_sizes) / 2**20
                second_s, second_mb = measure_seconds(submit_change), sum(chunk_sizes) / 2**20
                peak_mb = max(map(get_peak_memory_mb, get_process_tree(site.process.pid)))
            finally:
                for image in site.run_python(
                    "result = [image.image_id for image in Image.objects.exclude(reference='')]"
                ):
                    client.api.remove_image(image, force=True, noprune=True)
                client.api.remove_image(base, force=True)
    yield Measurement(
        "1 MB change to a 2 GB image: pushed", second_mb, "MB", at_most=1.1, note=f"first push {first_mb:.0f} MB"
    )
    note = f"first score after {first_s:.0f} s; the worker shares the engine that built it"
    yield Measurement("1 MB change to a 2 GB image: build to score", second_s, "s", note=note)
    yield Measurement("2 GB image from the registry: the site's largest process", peak_mb, "MB", at_most=300)
