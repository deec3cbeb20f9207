"""Word tokenisation and case folding."""

import regex

# Combining marks are included, so that Hindi's vowel signs stay in their word.
WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")


def fold_case(word: str) -> str:
    """Return `word` case-folded.

    Turkish dotted and dotless i are merged, since upper case does not distinguish them.
    """
    return word.casefold().replace("i\N{COMBINING DOT ABOVE}", "i").replace("ı", "i")


def find_word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in WORD.finditer(text)]


def split_words(text: str) -> list[str]:
    return WORD.findall(fold_case(text))
