import random

import numpy as np

from blindrun_baselines.systems import NgramStack
from blindrun_baselines.texts import Text


def test_informative_members_get_largest_weights():
    """Only word order determines the label, and only the members with word bigrams can detect it."""
    texts = [f"{pair} n{n}" for n in range(20) for pair in ("dog bites man", "man bites dog")]
    system = NgramStack().fit(texts, ["dull", "news"] * 20)
    words, pairs, characters = system.member_weights_.reshape(3, 3).sum(axis=1)
    assert pairs > 2 * max(words, characters)
    assert system.predict(["a man bites dog", "a dog bites man"]) == ["news", "dull"]


def test_members_that_memorise_groups_give_low_confidence():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(100)]
    texts = [Text(f"{word} {copy}", group=word) for word in words for copy in "xy"]
    scores = NgramStack().fit(texts, ["a", "a", "b", "b"] * 50).predict_scores(texts)
    assert np.mean(scores.max(axis=1)) < 0.9
