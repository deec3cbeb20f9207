"""`make bench` runs all benchmarks, and `python -m tests.benchmarks NAME ...` the named ones.

Each module's `run_benchmark` yields its measurements.
"""

import importlib
import subprocess
import sys

BENCHMARKS = [
    "startup",
    "trivial_run",
    "cpu_per_run",
    "code_submission",
    "endpoint_relay",
    "registry_push",
    "large_upload",
    "bootstrap",
    "million_rows",
    "prepare_table",
    "bias_task",
    "bias_tests",
    "calibration",
    "jackknife",
    "large_site",
    "all_interfaces",
    "deadline_load",
    "encoding",
    "fine_tuning",
    "graph_training",
    "large_graph",
    "saved_systems",
]

if len(sys.argv) == 2:
    for measurement in importlib.import_module(f"tests.benchmarks.{sys.argv[1]}").run_benchmark():
        print(measurement, flush=True)
else:
    # One process for each benchmark: Django can be set up only once, and a process's peak memory cannot be reset.
    for name in sys.argv[1:] or BENCHMARKS:
        subprocess.run([sys.executable, "-m", "tests.benchmarks", name], check=True)
