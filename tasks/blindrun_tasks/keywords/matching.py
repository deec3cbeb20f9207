"""Tokenisation, and whole-word matching of keywords in texts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache

from blindrun_tasks.core.normalisation import normalise_text

# Turkish has dotted and dotless i in both cases, and phone keyboards type curly apostrophes.
_EQUIVALENT_CHARACTERS = (("i\N{COMBINING DOT ABOVE}", "i"), ("ı", "i"), ("’", "'"))
_NON_WORD_MARKUP = re.compile(r"https?://\S+|www\.\S+|@\w+|&#?\w+;|#(?:user|url|hashtag)#", re.IGNORECASE)


@cache
def get_word_character_class() -> str:
    """Return a regex character class for word characters. `\\w` would split Hindi or Thai words at vowel signs."""
    marks = (chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code)).startswith("M"))
    return rf"[\w{''.join(marks)}]"


def tokenise_text(text: str) -> list[str]:
    """Return the lower-case words and single punctuation marks of `text`. A mention or a link becomes a full stop."""
    return _get_token_pattern().findall(_NON_WORD_MARKUP.sub(" . ", unicodedata.normalize("NFKC", text).lower()))


def mask_mentions_and_links(text: str) -> str:
    """Return `text` with each mention and link replaced by a full stop and spaces, which preserves all offsets."""
    return _NON_WORD_MARKUP.sub(lambda match: ".".ljust(len(match[0])), text)


@cache
def _get_token_pattern() -> re.Pattern[str]:
    return re.compile(rf"{get_word_character_class()}+|\S")


def normalise_for_matching(text: str) -> str:
    """Return the comparison key of `text` for keyword matching."""
    key = normalise_text(text)
    for variant, plain in _EQUIVALENT_CHARACTERS:
        key = key.replace(variant, plain)
    return key


def deduplicate_keywords(keywords: Iterable[str]) -> list[str]:
    """Return `keywords` in lower case, without blank ones and those that are equivalent to an earlier one."""
    first_by_key: dict[str, str] = {}
    for keyword in keywords:
        first_by_key.setdefault(
            normalise_for_matching(keyword), " ".join(unicodedata.normalize("NFC", keyword).lower().split())
        )
    return [keyword for key, keyword in first_by_key.items() if key]


def find_keywords(keywords: Iterable[str], texts: Iterable[str]) -> dict[str, list[int]]:
    """Map each of `keywords` to the indices of the `texts` that contain it as whole words, in any letter case."""
    keys = list(map(normalise_for_matching, texts))
    return {keyword: _find_matching_texts(normalise_for_matching(keyword), keys) for keyword in keywords}


def has_keyword(keywords: Iterable[str], texts: Sequence[str]) -> list[bool]:
    """Return for each of `texts` whether it contains any of `keywords`."""
    matched_indices = {index for indices in find_keywords(keywords, texts).values() for index in indices}
    return [index in matched_indices for index in range(len(texts))]


def _find_matching_texts(keyword: str, texts: list[str]) -> list[int]:
    is_word = re.compile(get_word_character_class()).match
    # An emoji or a hashtag's # needs no space beside it.
    needs_start_boundary, needs_end_boundary = is_word(keyword[0]), is_word(keyword[-1])

    def has_whole_word_match(text: str) -> bool:
        start = -1
        while (start := text.find(keyword, start + 1)) >= 0:
            joined_before = needs_start_boundary and start and is_word(text, start - 1)
            if not (joined_before or (needs_end_boundary and is_word(text, start + len(keyword)))):
                return True
        return False

    return [index for index, text in enumerate(texts) if keyword in text and has_whole_word_match(text)]
