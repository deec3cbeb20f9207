"""`blindrun-baseline` on 50,000 generated texts, whose words follow Zipf's law."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.measurements import Measurement

TRAIN_TEXT_COUNT, TEST_TEXT_COUNT, VOCABULARY_SIZE = 40_000, 10_000, 50_000
# Memory is at its peak within the first epochs.
SYSTEMS = {
    "hagnn": ["features=tfidf", "layer=transformer", "epochs=3"],
    "gae": ["encoder_epochs=3", "epochs=1"],
}


def run_benchmark():
    rng = np.random.default_rng(0)
    word_weights = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    word_indices = rng.choice(
        VOCABULARY_SIZE, (TRAIN_TEXT_COUNT + TEST_TEXT_COUNT, 25), p=word_weights / word_weights.sum()
    )
    lines = [
        json.dumps({"id": f"t{index}", "text": " ".join(f"w{word}" for word in words), "label": str(index % 2)}) + "\n"
        for index, words in enumerate(word_indices)
    ]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "train.jsonl").write_text("".join(lines[:TRAIN_TEXT_COUNT]))
        Path(directory, "items.jsonl").write_text("".join(lines[TRAIN_TEXT_COUNT:]))
        for name, settings in SYSTEMS.items():
            command = [sys.executable, "-m", "blindrun_baselines", name, "--set", *settings]
            started_at = time.perf_counter()
            pid = os.spawnv(
                os.P_NOWAIT, sys.executable, [*command, "--train", directory, "-i", directory, "-o", directory]
            )
            _, status, usage = os.wait4(pid, 0)
            assert status == 0
            note = f"{time.perf_counter() - started_at:.0f} s with {' '.join(settings)}"
            yield Measurement(
                f"{name} on 50,000 texts: peak memory", usage.ru_maxrss / 1024, "MB", at_most=4096, note=note
            )
