"""SSMBA (Ng et al. 2020; thesis §6.4.1): mask words, and let the masked language model fill them in."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from blindrun_baselines.augment import Context, LabelledText
from blindrun_baselines.data.words import WORD, find_word_spans, fold_case
from blindrun_baselines.neural.batches import RowIndices
from blindrun_baselines.neural.training import run_inference
from blindrun_baselines.neural.transformer import Transformer

CANDIDATE_COUNT = 50
TOP_K = 10

Span = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Ssmba:
    """Creates `rounds` texts from each example. It masks the words in `lexicon`, or else one random word."""

    rounds: int = 1
    lexicon: Callable[[str], Collection[str]] | None = None  # returns a language's case-folded words

    def __call__(self, examples: Sequence[LabelledText], context: Context) -> list[LabelledText]:
        lexicon_words = self.lexicon(context.lang) if self.lexicon else ()
        sources = [example for _ in range(self.rounds) for example in examples if find_word_spans(example.text)]
        masked_spans = [choose_spans(example.text, lexicon_words, context.rng) for example in sources]
        texts = fill_masked_spans(
            context.pretrained(), [example.text for example in sources], masked_spans, context.rng
        )
        return [LabelledText(text, example.label) for text, example in zip(texts, sources, strict=True)]


def choose_spans(text: str, lexicon_words: Collection[str], rng: np.random.Generator) -> list[Span]:
    """Return the spans of the words of `text` that are in `lexicon_words`, or else the span of one random word."""
    word_spans = find_word_spans(text)
    return [(start, end) for start, end in word_spans if fold_case(text[start:end]) in lexicon_words] or [
        word_spans[rng.integers(len(word_spans))]
    ]


def fill_masked_spans(
    network: Transformer, texts: Sequence[str], masked_spans: Sequence[Sequence[Span]], rng: np.random.Generator
) -> list[str]:
    """Replace each of the `masked_spans` of `texts` with another whole word, sampled from the masked LM's top
    predictions.

    All other characters are unchanged.
    """
    if not texts:
        return []
    network.require_masked_lm_head()
    tokenizer = network.tokenizer
    mask_token = tokenizer.mask_token
    # A literal mask token in a text would be counted as a masked span.
    escaped_texts = [text.replace(mask_token, mask_token.swapcase()) for text in texts]
    masked_texts = [
        _replace_spans(text, text_spans, [mask_token] * len(text_spans))
        for text, text_spans in zip(escaped_texts, masked_spans, strict=True)
    ]
    ids = network.tokenise(masked_texts)
    prediction_masks = [row == tokenizer.mask_token_id for row in ids]

    def forward(rows: RowIndices) -> torch.Tensor:
        top = network.compute_masked_lm_logits(ids, rows, prediction_masks).topk(min(CANDIDATE_COUNT, len(tokenizer)))
        return torch.stack([top.values.double(), top.indices.double()], dim=1)

    filled_texts = []
    mask_counts = [int(prediction_mask.sum()) for prediction_mask in prediction_masks]
    predictions = run_inference(network, forward, [len(row) for row in ids], output_lengths=mask_counts, title="SSMBA")
    for text, text_spans, prediction in zip(texts, masked_spans, predictions, strict=True):
        logits, candidates = prediction[:, 0], prediction[:, 1].long()
        replacements = [text[start:end] for start, end in text_spans]  # a span beyond max_tokens keeps its word
        for index, (row, choices) in enumerate(zip(logits[: len(text_spans)], candidates.tolist(), strict=False)):
            words = [_decode_whole_word(tokenizer, choice) for choice in choices]
            usable_ranks = [rank for rank, word in enumerate(words) if word and word != replacements[index]][:TOP_K]
            if usable_ranks:
                replacements[index] = words[rng.choice(usable_ranks, p=row[usable_ranks].softmax(0).numpy())]
        filled_texts.append(_replace_spans(text, text_spans, replacements))
    return filled_texts


def _decode_whole_word(tokenizer: Any, token: int) -> str:
    """Return the word that `token` decodes to, or "" for punctuation or a continuation subword.

    A continuation subword that is decoded twice in a row has no space in between.
    """
    pieces = tokenizer.decode([token, token]).split()
    return pieces[0] if len(pieces) == 2 and WORD.fullmatch(pieces[0]) else ""


def _replace_spans(text: str, text_spans: Sequence[Span], replacements: Sequence[str]) -> str:
    parts, position = [], 0
    for (start, end), replacement in zip(text_spans, replacements, strict=True):
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]])
