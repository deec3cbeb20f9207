"""Large synthetic tasks for the scoring benchmarks, and timing of whole commands."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

BLINDRUN = str(Path(sys.executable).with_name("blindrun"))


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def measure_command(*command):
    """Run `command` and return its resource usage.

    The caller must use little memory: a child's peak starts at its parent's.
    """
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def measure_interleaved(*commands, round_count=3):
    """Run `commands` interleaved, `round_count` times, and return the usage of each one's fastest run."""
    return [
        min(runs)
        for runs in zip(*([measure_command(*command) for command in commands] for _ in range(round_count)), strict=True)
    ]


def write_task(directory, item_count, keyword_count=0):
    """Write a bundle in the format of `prepare`, and shuffled predictions in three formats, to `directory`."""
    import polars as pl  # not in the process that measures

    rng = np.random.default_rng(0)
    label = rng.integers(2, size=item_count)
    scores = 1 / (1 + np.exp(0.8 - 1.6 * label + rng.normal(size=item_count)))
    ids, labels = [f"t{number:015x}" for number in rng.integers(1 << 60, size=item_count).tolist()], label.tolist()
    bundle, keywords = directory / "bundle", [f"word{number}" for number in range(keyword_count)]
    for split, indices in (("smoke", range(0)), ("test", range(item_count))):
        root = bundle / "splits" / split
        (root / "input").mkdir(parents=True)
        truth = [{"id": ids[i], "label": str(labels[i]), "group": f"g{ids[i]}"} for i in indices]
        truth = truth or [{"id": "s", "label": "1", "group": "s"}]
        _write_lines(root / "truth.jsonl", truth)
        (root / "seed.txt").write_text(split)
        if keyword_count:
            texts = ({"id": line["id"], "text": " ".join([*rng.choice(keywords, 2), line["id"]])} for line in truth)
            _write_lines(root / "input/items.jsonl", texts)
    (bundle / "train").mkdir()
    (bundle / "task.yaml").write_text("title: Synthetic\nlabels: [0, 1]\npositive: 1\n")
    (directory / "keywords.txt").write_text("\n".join(keywords))
    order = rng.permutation(item_count)
    rows = [(ids[i], int(score > 0.5), round(score, 6)) for i, score in zip(order, scores[order].tolist(), strict=True)]
    (directory / "predictions.csv").write_text("id,label,score\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    _write_lines(directory / "predictions.jsonl", ({"id": a, "label": str(b), "score": c} for a, b, c in rows))
    pl.read_csv(directory / "predictions.csv").write_parquet(directory / "predictions.parquet")


def _write_lines(path, records):
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


if __name__ == "__main__":
    write_task(Path(sys.argv[1]), int(sys.argv[2]))
