"""Removal and masking of links, mentions, hashtags and retweet prefixes.

Each pattern also matches PAN's mask for it.
"""

import re

LINK = re.compile(r"(?:https?://|\bwww\.)\S+|\[URL\]|#URL#", re.IGNORECASE)
MENTION = re.compile(r"(?<!\w)@\w+|#USER#")
HASHTAG = re.compile(r"#HASHTAG#|(?<!&)(?<!#URL)(?<!#USER)#(?!URL#|USER#)[^\s!-/:-@\[-^`{-~]+")
RETWEET = re.compile(r"^ *RT\b(?: *(?:@\w+|#USER#))? *:?", re.MULTILINE)

MASKS = {"#URL#": LINK, "#HASHTAG#": HASHTAG, "#USER#": MENTION}


def remove_patterns(text: str, *patterns: re.Pattern[str]) -> str:
    """Return `text` without the matches of `patterns`, and with its whitespace collapsed."""
    for pattern in patterns:
        text = pattern.sub(" ", text)
    return " ".join(text.split())


def clean_post(text: str) -> str:
    """Return `text` without its retweet prefix, links and mentions. Emoji and letter case are preserved."""
    return remove_patterns(text, RETWEET, LINK, MENTION)


def convert_hashtags_to_words(text: str) -> str:
    return " ".join(HASHTAG.sub(lambda tag: " " + tag[0].strip("#"), text).split())


def mask_post(text: str) -> str:
    """Return `text` with PAN's masks in place of its links, hashtags and mentions."""
    for mask, pattern in MASKS.items():
        text = pattern.sub(mask, text)
    return text
