"""Normalisation of ids, labels and texts, so that equivalent spellings compare equal."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

_INTEGER = re.compile(r"\+?(-?\d+)[.,]0{1,2}|\+?(-?\d+)\.0{4,}")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")
_SCIENTIFIC_NUMBER = re.compile(r"[-+]?\d(?:[.,]\d{1,20})?[eE][-+]\d{1,3}")
_EXPONENTIAL_INTEGER = re.compile(r"\d\.(\d+)e\+(\d\d)", re.ASCII)
_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[-_ ]+(?=[^\W\d_])")
_MAX_NAME_LENGTH = 500
_BOOLEAN_LABELS = {"true": "1", "false": "0"}

ROUNDED_IDS_HINT = "A spreadsheet has rounded these long ids: import that column as text, and save the file again."


def normalise_cell(value: str) -> str:
    """Return `value` without the padding and the `.0` suffix that spreadsheets and data frames add."""
    value = value.strip()
    number = _INTEGER.fullmatch(value)
    return (number[1] or number[2]) if number else value


def normalise_text(text: str) -> str:
    """Return a comparison key for `text`: NFKC-normalised, case-folded, and with whitespace collapsed."""
    key = unicodedata.normalize("NFKC", text).casefold()
    if not key.isprintable() or "  " in key:  # The space is the only printable whitespace character.
        return " ".join(key.split())
    return text if (key := key.strip()) == text else key  # shares the memory and the cached hash of `text`


def _normalise_name(name: str) -> str:
    """Return a comparison key for `name`. A long one is not normalised, since NFKC can expand text 18-fold."""
    name = normalise_cell(name)
    return normalise_text(name) if len(name) <= _MAX_NAME_LENGTH else name


def normalise_label(label: str) -> str:
    """Return a comparison key for `label`, which also ignores a final full stop and maps true/false to 1/0."""
    key = _normalise_name(label).removesuffix(".") or label.strip()
    return _BOOLEAN_LABELS.get(key, key)


def normalise_spelling(label: str) -> str:
    """Return a looser key than `normalise_label`, under which `not hate`, `not-hate` and `not_hate` are equal."""
    return _WORD_SEPARATOR.sub(" ", normalise_label(label))


def normalise_id(item_id: str) -> str:
    """Return a comparison key for `item_id`, which ignores letter case, leading zeros and a number's notation."""
    key = _normalise_name(item_id)
    # As numpy.savetxt writes it. A number with fewer digits, or beyond a float's precision, may have been rounded.
    if "e+" in key and (match := _EXPONENTIAL_INTEGER.fullmatch(key)):
        number = float(key)
        if len(match[1]) >= int(match[2]) and number.is_integer() and number < 2**53:
            key = str(int(number))
    return key.lstrip("0") if key.isdigit() else key


def expand_scientific_notation(value: str) -> str:
    """Return `value` in decimal notation if it is in scientific notation (`1E+00` gives `1`), or else unchanged."""
    number = _SCIENTIFIC_NUMBER.fullmatch(value.strip())
    return f"{float(number[0].replace(',', '.')):.15g}" if number else value


def parse_number(cell: str) -> float:
    """Return the number in `cell`, which may have a decimal comma or a percent sign, or NaN if it holds none."""
    text = cell.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan


def is_rounded_id(item_id: str) -> bool:
    """Return whether `item_id` is in the scientific notation to which a spreadsheet rounds long numbers."""
    return _ROUNDED_NUMBER.fullmatch(item_id) is not None


def index_values(values: Iterable[str]) -> dict[str, int]:
    """Map each distinct one of `values` to its index in order of first appearance."""
    return {value: index for index, value in enumerate(dict.fromkeys(values))}


def find_duplicates(values: Sequence[str]) -> list[str]:
    """Return the distinct `values` that occur more than once."""
    return [value for value, count in Counter(values).items() if count > 1]
