"""The comparison of team names as a reader sees them."""

import hashlib
import re
import unicodedata

# Persian, Indic scripts and emoji need a joiner between two non-ASCII characters, and emoji a variation selector.
_ORTHOGRAPHIC_PATTERN = re.compile(r"(?<=[^\x00-\x7f])(?:[\ufe0e\ufe0f]|[\u200c\u200d](?=[^\x00-\x7f\u200c\u200d]))")
# Characters without a glyph that are outside the categories of control and format characters.
_BLANK_PATTERN = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def find_invisible_character(name: str) -> str | None:
    """Return the first invisible character of `name` that its script does not need."""
    return next(filter(_is_invisible, _ORTHOGRAPHIC_PATTERN.sub("", name)), None)


def compute_name_key(name: str) -> str:
    """Return a digest of `name` that ignores letter case, Unicode normalisation form and invisible characters."""
    if not (name.isascii() and name.isprintable()):
        visible = "".join(character for character in name if not _is_invisible(character))
        name = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())
    return hashlib.sha256(" ".join(name.lower().split()).encode()).hexdigest()


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Co", "Cs") or bool(_BLANK_PATTERN.match(character))
