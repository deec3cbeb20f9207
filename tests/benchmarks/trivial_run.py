"""A trivial run from queued to scored, interleaved with a plain `docker run --rm` of the same command."""

import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import django

from blindrun_runners.engine.docker_api import connect
from blindrun_runners.images.load import load_image
from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.support import services
from tests.support.bundles import GOOD_COMMAND, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, create_database, wait_until

ROUND_COUNT = 20
POLL_DELAY_S = 1.5


def run_benchmark():
    for uses_postgres in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            docker_s, blindrun_s = pool.submit(_measure_medians, uses_postgres).result()
        name = f"Trivial run / docker run, {'PostgreSQL and Redis' if uses_postgres else 'embedded defaults'}"
        yield Measurement(
            name, blindrun_s / docker_s, "x", at_most=1.0, note=f"{blindrun_s * 1000:.0f} ms / {docker_s * 1000:.0f} ms"
        )


def _measure_medians(uses_postgres):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o755)
        docker_host = stack.enter_context(services.run_isolated_docker())
        settings = {}
        if uses_postgres:
            settings["DATABASE_URL"] = create_database(stack.enter_context(services.run_private_postgres()))
            settings["BROKER_URL"] = stack.enter_context(services.run_private_redis())
        site = stack.enter_context(Site(directory, docker_host, **settings))
        stack.enter_context(site.run_worker("bench"))
        os.environ.update(site.settings, DJANGO_SETTINGS_MODULE="blindrun.settings")
        django.setup()
        from tests.support.scenario import create_scenario

        bundle, archive = write_bundle(directory / "bundle"), write_busybox_archive(directory / "image.tar")
        scenario = create_scenario(bundle, archive)
        scenario.update_phase(quota=1000)
        image = load_image(connect(docker_host), archive, max_unpacked_bytes=1 << 30)
        docker_command = ["docker", "--host", docker_host, "run", "--rm", "--network", "none"]
        docker_command += [
            "-v",
            f"{bundle}/splits/smoke/input:/in:ro",
            "-e",
            "inputDataset=/in",
            "-e",
            "outputDir=/tmp",
        ]
        docker_command += [image, "sh", "-c", GOOD_COMMAND]

        def time_smoke_run():
            submission = scenario.submit(command=GOOD_COMMAND)
            time.sleep(POLL_DELAY_S)  # polling would compete for CPU time with the timed run
            wait_until(submission.runs.filter(hidden=True, state="finished").exists)
            run = submission.runs.get(hidden=False)
            return (run.ended_at - run.queued_at).total_seconds()

        time_smoke_run()
        rounds = [
            (measure_seconds(lambda: subprocess.run(docker_command, check=True)), time_smoke_run())
            for _ in range(ROUND_COUNT)
        ]
        return tuple(statistics.median(times) for times in zip(*rounds, strict=True))
