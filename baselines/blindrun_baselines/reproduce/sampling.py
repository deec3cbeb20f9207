"""Stratified subsampling of training sets, for low-resource experiments."""

from collections import defaultdict

import numpy as np

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import Example


def sample_examples(examples: list[Example], *, size: float | None, draw: int) -> list[Example]:
    """Return a stratified sample of `examples`. `size` is a count, or a fraction if it is below 1.

    Shots are always included, and are not counted. For one `draw`, a smaller sample is a subset of every larger one.
    """
    if size is None:
        return examples
    if not size:
        if shots := [example for example in examples if getattr(example.text, "shot", False)]:
            return shots
        raise BaselineError("train_size 0 leaves only the shots, and this task has none.")
    by_label = defaultdict(list)
    for index, example in enumerate(examples):
        if not getattr(example.text, "shot", False):
            by_label[example.label].append(index)
    total = sum(map(len, by_label.values()))
    count = max(round(size * total), len(by_label)) if size < 1 else int(size)
    if not len(by_label) <= count <= total:
        raise BaselineError(
            f"train_size must be from {len(by_label)} (the labels) to {total:,} (the training texts); got {count:,}."
        )
    rng = np.random.default_rng(draw)
    ranked_indices = sorted(
        (rank and (rank + 0.5) / len(indices), index)  # each label's first text comes before any second
        for _, indices in sorted(by_label.items())
        for rank, index in enumerate(rng.permutation(indices).tolist())
    )
    dropped = {index for _, index in ranked_indices[count:]}
    return [example for index, example in enumerate(examples) if index not in dropped]
