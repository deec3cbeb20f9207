"""Saving and loading in format 2 against pickle, which format 1 used. Times are CPU seconds, the minimum of three."""

import pickle
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import torch

from blindrun_baselines.systems import CharNgram, Finetune, NgramStack, ShallowCnn, System, UserGcn
from blindrun_baselines.texts import Text
from tests.benchmarks.measurements import Measurement
from tests.benchmarks.neural_setup import sample_texts


def run_benchmark():
    for title, system in _create_systems():
        with tempfile.TemporaryDirectory() as directory:
            yield from _compare_with_pickle(title, system, Path(directory))


def _create_systems():
    texts, labels, origin = sample_texts("xhate999", 3000)
    for system in (CharNgram(), NgramStack(folds=2), ShallowCnn(epochs=1)):
        yield f"{type(system).__name__}, {len(texts):,} texts, {origin}", system.fit(texts, labels)
    users = [Text(text, id=f"user{index}") for index, text in enumerate(texts)]
    edges = [(users[a].id, users[b].id) for a, b in np.random.default_rng(0).integers(len(users), size=(200_000, 2))]
    yield "UserGcn, 200,000 edges", UserGcn(epochs=1).observe((), edges).fit(users, labels)
    system = Finetune()
    system.weights_ = {str(index): torch.rand(768, 768) for index in range(144)}
    yield "Finetune, random weights of BERT-base's size", system


def _compare_with_pickle(title, system, directory):
    def dump_pickle():
        with (directory / "reference.pickle").open("wb") as file:
            pickle.dump(system, file, protocol=5)

    def load_pickle():
        with (directory / "reference.pickle").open("rb") as file:
            pickle.load(file)

    actions = {
        "save": (lambda: system.save(directory), dump_pickle),
        "load": (lambda: System.load(directory), load_pickle),
    }
    for name, functions in actions.items():
        actual_s, pickle_s = (min(timeit.repeat(f, timer=time.process_time, number=1, repeat=3)) for f in functions)
        note = f"{actual_s:.3f} s / {pickle_s:.3f} s; {title}"
        yield Measurement(f"{type(system).__name__}.{name}: format 2 / pickle", actual_s / pickle_s, "x", note=note)
