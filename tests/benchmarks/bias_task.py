"""The bias task with 50 keywords on 3,000 items, against scikit-learn's point scores; and HMRF on 100,000 texts."""

import json
import math
import sys
import tempfile
from pathlib import Path

import numpy as np

from blindrun_tasks.keywords.hmrf import extract_keywords
from blindrun_tasks.sources.generic.bias import prepare_bias
from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.benchmarks.scoring_data import BLINDRUN, measure_interleaved, write_task

REFERENCE_SCRIPT = r"""
import sys
import numpy as np, pandas as pd
from sklearn.metrics import roc_auc_score

split, predictions, keywords = sys.argv[1:]
rows = pd.read_json(f"{split}/truth.jsonl", lines=True).merge(pd.read_csv(predictions), on="id")
rows = rows.merge(pd.read_json(f"{split}/input/items.jsonl", lines=True), on="id")
positive, aucs = rows["label_x"] == 1, []
for keyword in open(keywords).read().split():
    has = rows["text"].str.contains(rf"\b{keyword}\b", case=False)
    aucs.append([roc_auc_score(positive[m], rows["score"][m]) for m in (has, has != positive, has == positive)])
print((roc_auc_score(positive, rows["score"]) + ((np.array(aucs) ** -5).mean(axis=0) ** -0.2).sum()) / 4)
"""


def run_benchmark():
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_task(directory, 3000, keyword_count=50)
        bundle, predictions, keywords = directory / "bias", directory / "predictions.csv", directory / "keywords.txt"
        prepare_bias(directory / "bundle", bundle, keywords=keywords)
        actual, reference = measure_interleaved(
            [BLINDRUN, "score", bundle, predictions, "--json"],
            [sys.executable, "-c", REFERENCE_SCRIPT, bundle / "splits/test", predictions, keywords],
        )
    assert math.isclose(json.loads(actual.output)["metrics"]["bias_auc"]["value"], float(reference.output))
    note = f"CPU {actual.cpu_seconds:.2f} s; scikit-learn without intervals {reference.seconds:.2f} s"
    yield Measurement("Bias task, 50 keywords, 3,000 items: whole command", actual.seconds, "s", at_most=1, note=note)

    rng = np.random.default_rng(0)
    texts = [" ".join(f"word{rank}" for rank in row) for row in (rng.zipf(1.2, (100_000, 22)) % 100_000).tolist()]
    is_positive = (rng.random(len(texts)) < 0.4).tolist()
    yield Measurement(
        "HMRF on 100,000 texts of 22 words",
        measure_seconds(lambda: extract_keywords(texts, is_positive)),
        "s",
        at_most=5,
    )
