"""Alignment of a transformer's subword tokens with words."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from blindrun_baselines.neural.transformer import Transformer
from blindrun_tasks.keywords.matching import get_word_character_class, mask_mentions_and_links

AlignedWords = list[tuple[str, list[int]]]  # each occurrence of a word, with its tokens' positions


def align_words(network: Transformer, texts: Sequence[str]) -> list[AlignedWords]:
    """Return the lower-cased words of each of `texts`, with the positions of their tokens."""
    sanitised_texts = [text.encode(errors="replace").decode() for text in texts]
    encoded = network.tokenizer(
        sanitised_texts, truncation=True, max_length=network.max_tokens, return_offsets_mapping=True
    )
    return list(map(_align_offsets, sanitised_texts, encoded["offset_mapping"], strict=True))


def _align_offsets(text: str, offsets: Sequence[tuple[int, int]]) -> AlignedWords:
    matches = list(
        re.finditer(
            f"{get_word_character_class()}+", mask_mentions_and_links(text[: max(end for _, end in offsets) + 100])
        )
    )
    starts, token_positions = [word.start() for word in matches], dict[int, list[int]]()
    for position, (start, end) in enumerate(offsets):
        index = bisect_right(starts, end - 1) - 1
        if start < end and index >= 0 and end <= matches[index].end():
            token_positions.setdefault(index, []).append(position)
    return [(matches[index][0].lower(), positions) for index, positions in token_positions.items()]
