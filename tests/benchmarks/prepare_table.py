"""Time `blindrun prepare table` on 250,000 rows and on 1,000, including the bundle's check.

With BLINDRUN_REFERENCE, the `blindrun` command of another version, both run in turn, and their ratio is measured.
"""

import os
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.benchmarks.scoring_data import BLINDRUN
from tests.benchmarks.text_table import write_table

ROW_COUNTS, REPEAT_COUNT, TARGET_RATIO = (250_000, 1000), 3, 3
ARGUMENTS = ("prepare", "table", "table.csv", "--slice", "lang", "--positive", "hateful", "-o", "bundle")


def run_benchmark():
    commands = [BLINDRUN, *filter(None, [os.environ.get("BLINDRUN_REFERENCE")])]
    for row_count in ROW_COUNTS:
        with tempfile.TemporaryDirectory() as directory:
            write_table(Path(directory, "table.csv"), row_count)
            rounds = [[_time_command(command, directory) for command in commands] for _ in range(REPEAT_COUNT)]
        (cpu_s, wall_s), *references = map(min, zip(*rounds, strict=True))
        name = f"prepare table, {row_count:,} rows"
        yield Measurement(f"{name}: CPU time", cpu_s, "s", note=f"{wall_s:.2f} s wall-clock")
        for reference_cpu_s, reference_wall_s in references:
            yield Measurement(
                f"{name}: the reference's CPU time over ours",
                reference_cpu_s / cpu_s,
                "x",
                at_least=TARGET_RATIO if row_count == max(ROW_COUNTS) else None,
                note=f"{reference_cpu_s:.2f} s of CPU time, {reference_wall_s:.2f} s wall-clock",
            )


def _time_command(command, directory):
    """Return the CPU time and the wall-clock time of `command` in seconds."""
    shutil.rmtree(Path(directory, "bundle"), ignore_errors=True)
    start_s = _get_children_cpu_s()
    wall_s = measure_seconds(
        lambda: subprocess.run([command, *ARGUMENTS], cwd=directory, check=True, capture_output=True)
    )
    return _get_children_cpu_s() - start_s, wall_s


def _get_children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
