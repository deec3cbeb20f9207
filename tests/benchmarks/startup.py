"""Whole commands on small inputs, where startup time dominates."""

import os
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.measurements import Measurement
from tests.benchmarks.scoring_data import BLINDRUN, measure_command, measure_interleaved

BASELINE = [sys.executable, "-m", "blindrun_baselines"]


def run_benchmark():
    data_directory = os.environ.get("BLINDRUN_DATA")
    with tempfile.TemporaryDirectory() as directory:
        bundle, source = (
            Path(directory, "bundle"),
            ["xhate999", Path(data_directory, "xhate999")] if data_directory else ["sample"],
        )
        prepare_command = [BLINDRUN, "prepare", *source, "-o", bundle]
        measure_command(*prepare_command)
        measure_command(
            *BASELINE, "word-ngram", "--train", bundle / "train", "-i", bundle / "splits/test/input", "-o", directory
        )
        predictions = Path(directory, "predictions.jsonl")
        commands = {
            "python -c pass": ([sys.executable, "-c", "pass"], None),
            "blindrun --help": ([BLINDRUN, "--help"], 0.2),
            "blindrun-baseline list": ([*BASELINE, "list"], None),
            f"blindrun prepare, {source[0]}": (prepare_command, None),
            f"blindrun score, {source[0]}": ([BLINDRUN, "score", bundle, predictions], 0.6),
            f"blindrun compare, {source[0]}": ([BLINDRUN, "compare", bundle, predictions, predictions], None),
        }
        usages = measure_interleaved(*(command for command, _ in commands.values()), round_count=5)
    for (name, (_, target_s)), usage in zip(commands.items(), usages, strict=True):
        yield Measurement(name, usage.seconds, "s", at_most=target_s, note=f"CPU {usage.cpu_seconds:.2f} s")
