from collections import Counter

import numpy as np
import pytest

from blindrun_baselines.augment import LabelledText, augment_examples, load_augmenter
from blindrun_baselines.augment.eda import Eda
from blindrun_baselines.core.errors import BaselineError

EDA = Eda(synonyms={"rude": ["impolite"], "the": ["yon"]})
WORDS = ["the", "very", "Rude,", "reply", "came", "today"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_replace_keeps_punctuation_and_stop_words(rng):
    assert {" ".join(EDA.replace_synonyms([*WORDS], rng)) for _ in range(9)} == {"the very impolite, reply came today"}


def test_insert_adds_synonym_and_keeps_order(rng):
    extended = EDA.insert_synonyms([*WORDS], rng)
    extended.remove("impolite")
    assert extended == WORDS


def test_swap_moves_two_words(rng):
    swapped = EDA.swap_words([*WORDS], rng)
    assert Counter(swapped) == Counter(WORDS)
    assert sum(old != new for old, new in zip(WORDS, swapped, strict=True)) == 2


def test_delete_removes_word_fraction_but_never_all_words(rng):
    assert len(EDA.delete_words(WORDS * 500, rng)) == pytest.approx(2700, abs=60)
    assert Eda(synonyms={}, word_fraction=1).delete_words(["only"], rng) == ["only"]


def test_eda_adds_one_text_per_round_with_same_label(context):
    added = Eda(synonyms=EDA.synonyms, rounds=8)([LabelledText(" ".join(WORDS), "1"), LabelledText(" ", "0")], context)
    assert [label for _, label in added] == ["1"] * 8
    assert sum("impolite" in text for text, _ in added) == 4


def test_later_augmenter_receives_earlier_additions(context):
    def append_mark(examples, context):
        return [(text + "!", label) for text, label in examples]

    assert [text for text, _ in augment_examples([LabelledText("a", "0")], [append_mark, append_mark], context)] == [
        "a",
        "a!",
        "a!",
        "a!!",
    ]


@pytest.mark.parametrize("returned", [[("text", "2")], ["01"], [("text", 1)], None])
def test_invalid_augmenter_output_is_rejected(context, returned):
    with pytest.raises(BaselineError, match=r"must return \(text, label\) pairs"):
        augment_examples([LabelledText("a", "0")], [lambda examples, context: returned], context)


@pytest.mark.parametrize("name", ["missing.py:f", "math:nothing", "math:pi", "no name"])
def test_invalid_augmenter_name_is_rejected(name):
    with pytest.raises(BaselineError, match=r"file\.py:name"):
        load_augmenter(name)
