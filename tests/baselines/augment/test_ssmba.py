import numpy as np

from blindrun_baselines.augment import LabelledText
from blindrun_baselines.augment.ssmba import Ssmba, choose_spans, fill_masked_spans
from blindrun_baselines.data.words import WORD


def find_changed_words(before, after):
    assert WORD.split(before) == WORD.split(after)
    return [old for old, new in zip(WORD.findall(before), WORD.findall(after), strict=True) if old != new]


def test_ssmba_changes_one_word_and_nothing_else(shots, context):
    examples = [
        *shots["en"],
        LabelledText("  Ünknown,\tWORDS 😀 stay…", "1"),
        LabelledText("so [MASK] rude [MASK]", "1"),
    ]
    added = Ssmba(rounds=3)(examples, context)
    assert len(added) == 3 * len(examples)
    for old, new in zip(examples * 3, added, strict=True):
        assert len(find_changed_words(old.text, new.text)) == 1
        assert new.label == old.label


def test_ssmba_replaces_lexicon_words_or_else_random_word(context):
    augmenter = Ssmba(lexicon=lambda lang: {"en": {"rude", "vile"}}[lang])
    examples = [LabelledText("so RUDE, a vile post", "1"), LabelledText("a kind post", "0"), LabelledText("?!", "0")]
    with_lexicon_words, without_lexicon_words = augmenter(examples, context)
    assert find_changed_words(examples[0].text, with_lexicon_words.text) == ["RUDE", "vile"]
    assert len(find_changed_words(examples[1].text, without_lexicon_words.text)) == 1


def test_replacement_is_among_top_predictions(context):
    network = context.pretrained()
    ids = network.tokenise(["a [MASK] post"])
    logits = network.compute_masked_lm_logits(ids, np.arange(1), [ids[0] == network.tokenizer.mask_token_id])[0]
    ranked = [
        word for word in network.tokenizer.convert_ids_to_tokens(logits.argsort(descending=True)) if word.isalpha()
    ]
    replacements = {
        text.split()[1] for text in fill_masked_spans(network, ["a rude post"] * 40, [[(2, 6)]] * 40, context.rng)
    }
    assert len(replacements) > 1
    assert replacements <= set(ranked[:12]) - {"rude"}


def test_word_beyond_max_tokens_is_unchanged(context):
    text = "so " * 100 + "rude"
    assert fill_masked_spans(context.pretrained(), [text], [[(300, 304)]], context.rng) == [text]


def test_turkish_capitals_match_the_lexicon():
    assert choose_spans("çok ÇİRKİN ve KIRIK", {"çirkin", "kirik"}, None) == [(4, 10), (14, 19)]
