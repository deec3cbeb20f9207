"""Shared setup of the neural benchmarks. BENCH_SCALE multiplies their text counts.

They use a GPU if there is one. Set CUDA_VISIBLE_DEVICES= to measure that machine's CPU.
"""

import os
import random
import tempfile
from pathlib import Path

import torch

from blindrun_baselines.files import read_examples
from blindrun_baselines.neural.hardware import get_device, get_precision
from blindrun_tasks.sources.catalogue import prepare
from tests.benchmarks.measurements import measure_seconds
from tests.support.tiny_models import FILLERS, generate_texts

BASE_MODEL = "google-bert/bert-base-multilingual-cased"
SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 128
CORPORA = {"xhate999": "xhate999", "tweeteval": "tweeteval/datasets/offensive"}


def scale_count(count):
    """Return `count` times BENCH_SCALE. The default is 20 on a GPU, where startup would otherwise dominate."""
    return max(8, round(count * float(os.environ.get("BENCH_SCALE", 20 if get_device().type == "cuda" else 1))))


def sample_texts(source, count):
    """Return up to `count` texts and labels from the training data of `source`, and the name of their origin."""
    rng = random.Random(0)
    if not (data_directory := os.environ.get("BLINDRUN_DATA")):
        texts, labels = generate_texts(count)
        # Comments are mostly short, with a long tail.
        tails = (rng.choices(FILLERS, k=int(rng.lognormvariate(3, 0.9))) for _ in texts)
        return [" ".join([text, *tail]) for text, tail in zip(texts, tails, strict=True)], labels, "generated"
    with tempfile.TemporaryDirectory() as directory:
        prepare(source, Path(data_directory, CORPORA[source]), Path(directory, "bundle"))
        examples = read_examples(Path(directory, "bundle/train"), ["train.jsonl"])
    distinct = list({str(example.text): example.label for example in examples}.items())
    texts, labels = zip(*rng.sample(distinct, min(count, len(distinct))), strict=True)
    return list(texts), list(labels), source


def iterate_precisions():
    """Set BLINDRUN_PRECISION to each precision that the hardware supports, and yield its name."""
    os.environ.pop("BLINDRUN_PRECISION", None)
    for name in ["bfloat16"] * (get_precision() == torch.bfloat16) + ["float32"]:
        os.environ["BLINDRUN_PRECISION"] = name
        yield name
    del os.environ["BLINDRUN_PRECISION"]


def get_gpu_target(ratio):
    """Return the target `ratio` on a GPU, and None on a CPU, where the comparison has no target."""
    return ratio if get_device().type == "cuda" else None


def describe_hardware():
    return torch.cuda.get_device_name() if get_device().type == "cuda" else f"CPU, threads: {torch.get_num_threads()}"


def time_call(function, *arguments):
    """Call `function` with `arguments`. Return the seconds until the device has finished, and the result."""
    results = []

    def call_and_synchronise():
        results.append(function(*arguments))
        if get_device().type == "cuda":
            torch.cuda.synchronize()

    return measure_seconds(call_and_synchronise), results[0]
