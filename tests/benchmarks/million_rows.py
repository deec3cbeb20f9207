"""`blindrun score` with intervals on a million rows, against a polars script that computes only the point scores."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from tests.benchmarks.measurements import Measurement
from tests.benchmarks.scoring_data import BLINDRUN, measure_command, measure_interleaved

REFERENCE_SCRIPT = """
import json, sys
import polars as pl

scan = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}[sys.argv[2].rpartition(".")[2]]
truth = pl.scan_ndjson(sys.argv[1]).select("id", actual=pl.col("label") == "1")
predictions = scan(sys.argv[2]).select("id", "score", predicted=pl.col("label").cast(pl.Int8) == 1)
actual, predicted = pl.col("actual"), pl.col("predicted")
tp, fp, fn, tn, rank_sum = truth.join(predictions, on="id").select(
    tp=(actual & predicted).sum(), fp=(~actual & predicted).sum(), fn=(actual & ~predicted).sum(),
    tn=(~actual & ~predicted).sum(), rank_sum=pl.col("score").rank().filter(actual).sum(),
).collect().row(0)
positives, negatives = tp + fn, tn + fp
f1, negative_f1 = 2 * tp / (2 * tp + fp + fn), 2 * tn / (2 * tn + fp + fn)
print(json.dumps({
    "macro_f1": (f1 + negative_f1) / 2, "f1": f1, "precision": tp / (tp + fp), "recall": tp / positives,
    "weighted_f1": (f1 * positives + negative_f1 * negatives) / (positives + negatives),
    "accuracy": (tp + tn) / (positives + negatives),
    "roc_auc": (rank_sum - positives * (positives + 1) / 2) / (positives * negatives),
}))
"""


def run_benchmark():
    with tempfile.TemporaryDirectory() as directory:
        measure_command(sys.executable, "-m", "tests.benchmarks.scoring_data", directory, 1_000_000)
        bundle = Path(directory, "bundle")
        for format_name, suffix in (("CSV", "csv"), ("JSON Lines", "jsonl"), ("Parquet", "parquet")):
            predictions = Path(directory, f"predictions.{suffix}")
            actual, reference = measure_interleaved(
                [BLINDRUN, "score", bundle, predictions, "--json"],
                [sys.executable, "-c", REFERENCE_SCRIPT, bundle / "splits/test/truth.jsonl", predictions],
            )
            metrics = json.loads(actual.output)["metrics"]
            expected = json.loads(reference.output)
            assert {name: metrics[name]["value"] for name in expected} == pytest.approx(expected, rel=1e-9)
            note = f"{reference.seconds:.2f} s / {actual.seconds:.2f} s; "
            note += f"CPU {reference.cpu_seconds:.2f} s / {actual.cpu_seconds:.2f} s"
            name = f"Million rows, {format_name}"
            yield Measurement(
                f"{name}: polars script / score", reference.seconds / actual.seconds, "x", at_least=1, note=note
            )
            yield Measurement(
                f"{name}: peak memory", actual.peak_mb, "MB", at_most=500, note=f"polars {reference.peak_mb:.0f} MB"
            )
