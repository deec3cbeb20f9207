"""The bias task on TweetEval's `hate`: the power of its paired test, and the time for the tie marks of 1,000 runs."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.generic.bias import prepare_bias
from tests.benchmarks.measurements import Measurement
from tests.support.simulation import Sample, compare_runs, find_ties, score_run
from tests.tasks.bundles import load_test_truth

TRIAL_COUNT, RUN_COUNT = 100, 1000


def run_benchmark():
    if not (data_directory := os.environ.get("BLINDRUN_DATA")):
        return
    with tempfile.TemporaryDirectory() as directory:
        original = Path(directory, "hate")
        prepare("tweeteval", Path(data_directory, "tweeteval"), original, Options(dataset="hate"))
        for min_class_size in (0, 10):
            prepare_bias(original, bundle := Path(directory, str(min_class_size)), min_class_size=min_class_size)
            truth = load_test_truth(bundle).tracks["main"]
            sample = Sample(
                truth.subgroups.is_positive.astype(int), truth.group, truth.slicings[0], None, truth.subgroups
            )
            rng = np.random.default_rng(0)
            p_values = [
                compare_runs(sample, *_draw_runs(sample, [1.5, 1.0], rng), "bias_auc").p_value
                for _ in range(TRIAL_COUNT)
            ]
            detected = np.array(p_values) <= 0.05
            note = f"{TRIAL_COUNT} trials; {detected[:12].sum()} of the first 12"
            yield Measurement(
                f"Power, d = 1.5 and 1.0, --min-class-size {min_class_size}", 100 * detected.mean(), "%", note=note
            )

    runs = _draw_runs(sample, np.linspace(0, 2, RUN_COUNT), rng)
    start = time.process_time()
    note = f"{find_ties(sample, runs, 'bias_auc').sum()} tied"
    yield Measurement(f"CPU time for the tie marks of {RUN_COUNT:,} runs", time.process_time() - start, "s", note=note)


def _draw_runs(sample, separations, rng):
    """Return a run with scores d * (y - 0.5) + N(0, 1) for each d in `separations`."""
    return [score_run(sample, rng.normal(separation * (sample.label - 0.5))) for separation in separations]
