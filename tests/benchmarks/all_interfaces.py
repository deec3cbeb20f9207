"""Time a task from its spreadsheet to its deletion through each interface, at a usual size and at ten times that.

Each measurement is for the large size, and its note gives the usual size's. `python -m tests.benchmarks.all_interfaces
SCALE [JOB ...]` prints the timings of one size as they are taken. The jobs are the modules of `interfaces`.
"""

import importlib
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import django

from tests.benchmarks.interfaces.timer import Timer, Timing
from tests.benchmarks.measurements import Measurement
from tests.support.live_site import Site

JOBS = ("offline", "results", "exports", "participation", "hosting", "systems", "deletion")


def run_benchmark():
    usual, large = (_time_in_subprocess(scale) for scale in (1, 10))
    for name, timing in large.items():
        note = f"{1000 * usual.get(name, Timing()).wall_s:.0f} ms at the usual size; {timing.format_details()}"
        yield Measurement(name, 1000 * timing.wall_s, "ms", note=note)
    _require_success(usual, large)


def _time_in_subprocess(scale):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_jobs, scale, JOBS).result()


def _time_jobs(scale, jobs, *, is_verbose=False):
    with tempfile.TemporaryDirectory() as directory, Site(Path(directory), "", SHARE_READS_ABOVE=0) as site:
        os.environ.update(site.settings, DJANGO_SETTINGS_MODULE="blindrun.settings")
        django.setup()
        from tests.benchmarks.interfaces.workload import Workload

        with closing(Timer(site, is_verbose=is_verbose)) as timer, Workload(site, timer, scale) as workload:
            for job in jobs:
                with timer.record_failure(job):
                    importlib.import_module(f"tests.benchmarks.interfaces.{job}").time_interfaces(timer, workload)
        return timer.timings


def _require_success(*timings_by_size):
    failures = {name: timing.failure for timings in timings_by_size for name, timing in timings.items()}
    failures = {name: failure for name, failure in failures.items() if failure}
    assert not failures, f"These operations failed, so their timings are invalid: {failures}"


if __name__ == "__main__":
    _require_success(_time_jobs(float(sys.argv[1]), sys.argv[2:] or JOBS, is_verbose=True))
