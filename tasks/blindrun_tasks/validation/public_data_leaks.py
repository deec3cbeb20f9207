"""Searching a bundle's public files for a hidden split's texts or labels."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import normalise_label, normalise_text, parse_number
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import TABLE_SUFFIXES, Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.spec.bundle_layout import Bundle
from blindrun_tasks.validation.label_leaks import is_label_determined
from blindrun_tasks.validation.nested_files import FileWalker, PlainFile
from blindrun_tasks.validation.text_extraction import extract_texts, extract_token_sentences

MAX_SEARCH_BYTES_PER_FILE = 16 << 20  # of each file
MAX_SEARCH_BYTES = 128 << 20
_MIN_LEAK_COUNT = 10
_TOLERATED_FRACTION = 0.1
_MIN_WORD_COUNT = 3  # shorter texts are in any lexicon
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"  # Thai, kana and Han, which are compared by character
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_CHARACTERS_PER_UNSPACED_WORD = 3
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")
# The first word of a normalised text, where no escape sequence can change it.
_PLAIN_FIRST_WORD = re.compile(r"""[ @#"'(*>-]*+([a-z0-9]++)[ ,.:!?'_]""")
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TARGET_FIELDS = ("labels", "spans", "distribution", "value")  # a file of a mixed task has several
_MIN_COPY_CORRELATION = 0.99
_LIST_PUNCTUATION = str.maketrans("", "", "[]{}()\"' ")
_LABEL_SCHEMA = TableSchema(
    [
        Column("id", fallback_pattern="* id"),
        Column("label", ("label", "gold", "class")),
        Column("track", required=False),
    ],
    errors="replace",
)
_LENIENT_LABEL_SCHEMA = replace(
    _LABEL_SCHEMA,
    columns=[
        Column("id", ("id", "uid", "guid", "idx", "index", "key"), fallback_pattern="* id"),
        Column(
            "label",
            ("label", "gold", "class", "answer", "truth", "target", "value", "score", *_TARGET_FIELDS),
            fallback_pattern="*label*",
            allows_lists=True,
        ),
        *(Column(field, required=False, allows_lists=True) for field in _TARGET_FIELDS),
        Column("track", required=False),
    ],
    headerless_keys=("id", "label"),
)


@dataclass
class HiddenData:
    """The texts and labels of the hidden `split` that teams must not learn. Texts are normalised."""

    split: str
    texts: set[str] = field(default_factory=set)  # of its inputs
    reference_texts: set[str] = field(default_factory=set)  # long texts of an evaluator's truth, such as summaries
    label_maps: list[dict[str, str]] = field(default_factory=list)  # from id to label, for each track or file
    truth_hashes: set[int] = field(default_factory=set)  # of the words of each file of an evaluator's truth
    tolerated_label_fraction: float = 0
    tolerated_substring_fraction: float = 0  # of the texts, that occur only inside longer ones, as with templates


def check_text_overlap(
    source_name: str, shared_texts: set[str], texts: set[str], split: str, *, is_hidden: bool
) -> list[str]:
    """Return a warning if `source_name` has `shared_texts` of the `texts` of `split`.

    Corpora repeat a few texts by accident. Raise InputError if there are more than that and the split `is_hidden`.
    """
    if not shared_texts:
        return []
    description = f"{source_name} also has {format_count(len(shared_texts), 'text')} of the split {quote_value(split)}"
    is_large_overlap = len(shared_texts) >= _MIN_LEAK_COUNT and len(shared_texts) > _TOLERATED_FRACTION * len(texts)
    if is_hidden and (is_large_overlap or len(shared_texts) == len(texts) > 2):
        raise InputError(
            f"{description} ({len(shared_texts) / len(texts):.0%}), such as "
            f"{format_examples(sorted(shared_texts), 3)}. Teams can read those, so remove them from the public data "
            "or from the split."
        )
    return [f"{description}."]


def check_public_files(bundle: Bundle, hidden: Sequence[HiddenData], compared_paths: Iterable[Path]) -> list[str]:
    """Search the public files of `bundle` for the labels and texts in `hidden`, and return warnings.

    The files in `compared_paths` are searched only for labels, since the caller has compared their texts.
    """
    if not hidden:
        return []
    paths, compared_paths, walker = set(list_public_paths(bundle)), set(compared_paths), FileWalker()
    for file in walker.walk_paths(bundle.root, paths & compared_paths):
        check_labels(file, hidden)
    return search_files(walker.walk_paths(bundle.root, paths - compared_paths), hidden, walker.incomplete)


def list_public_paths(bundle: Bundle) -> list[Path]:
    """Return the paths in `bundle` that teams can get: train/, the pages, and the splits with public labels."""
    public_splits = [name for name, split in bundle.spec.splits.items() if split.public_labels]
    directories = [bundle.train_dir, bundle.root / "pages", *map(bundle.split_dir, public_splits)]
    return [bundle.root / "README.md", *(path for directory in directories for path in directory.rglob("*"))]


def read_label_table(path: Path, schema: TableSchema = _LABEL_SCHEMA) -> Table | None:
    """Return the ids and labels in `path`, or None if it is no table with the columns of `schema`."""
    if path.suffix.lower() not in (*TABLE_SUFFIXES, ".bak", ".orig", ".old"):
        return None
    try:
        return read_table(path, schema)
    except InputError:
        return None


def read_label_maps(path: Path) -> list[dict[str, str]]:
    """Return a map from id to label for each track in `path`, if that is a table of labels with distinct ids."""
    if (
        path.stat().st_size > MAX_SEARCH_BYTES_PER_FILE
        or (table := read_label_table(path, _LENIENT_LABEL_SCHEMA)) is None
    ):
        return []
    tracks = table.columns.get("track", [""] * len(table.rows))
    ids = list(map(str.strip, table.columns["id"]))
    if not table.header_names and len(set(zip(tracks, ids, strict=True))) <= (1 - _TOLERATED_FRACTION) * len(ids):
        return []  # The first column may hold tokens.
    label_maps: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for key in (key for key in ("label", *_TARGET_FIELDS) if key in table.columns):
        for item_id, label, track in zip(ids, table.columns[key], tracks, strict=True):
            label_maps[table.header_names.get(key, key), track][item_id] = label
    return [labels for labels in label_maps.values() if any(labels.values())]


def check_labels(file: PlainFile, hidden: Sequence[HiddenData]) -> None:
    """Raise InputError if `file` has hidden ids with their labels. Other items may have the same ids."""
    for public_labels in read_label_maps(file.path):
        for data, hidden_labels in ((split_data, labels) for split_data in hidden for labels in split_data.label_maps):
            ids = public_labels.keys() & hidden_labels.keys()
            if len(ids) <= data.tolerated_label_fraction * len(hidden_labels):
                continue
            if _is_label_copy(*([labels[key] for key in ids] for labels in (public_labels, hidden_labels))):
                raise InputError(
                    f"{quote_value(file.name)} has the ids and labels of {format_count(len(ids), 'item')} of the "
                    f"hidden split {quote_value(data.split)}. Remove them, or if they are other items, give the split "
                    "random ids."
                )


def _is_label_copy(public_cells: list[str], hidden_cells: list[str]) -> bool:
    """Return whether `public_cells` determine `hidden_cells`, equal them, or are the same numbers on another scale."""
    actual, expected = (list(map(normalise_label, cells)) for cells in (public_cells, hidden_cells))
    if is_label_determined(actual, expected):
        return True
    if len(set(expected)) < _MIN_LEAK_COUNT:
        return False
    if all(
        left.translate(_LIST_PUNCTUATION) == right.translate(_LIST_PUNCTUATION)
        for left, right in zip(actual, expected, strict=True)
    ):
        return True
    with np.errstate(all="ignore"):  # NaN, for text or a constant, is below any threshold
        correlation = np.corrcoef([list(map(parse_number, cells)) for cells in (actual, expected)])[0, 1]
    return bool(abs(correlation) > _MIN_COPY_CORRELATION)


def search_for_texts(root: Path, paths: Iterable[Path], texts: Mapping[str, set[str]]) -> list[str]:
    """Search the `paths` below `root` for each split's `texts`, as `search_files` does."""
    walker, hidden = FileWalker(), [HiddenData(split, texts[split]) for split in texts]
    return search_files(walker.walk_paths(root, paths), hidden, walker.incomplete)


def search_files(files: Iterable[PlainFile], hidden: Sequence[HiddenData], incomplete: Sequence[str] = ()) -> list[str]:
    """Raise InputError if the public `files` disclose `hidden` data, and return warnings about smaller overlaps.

    Runs of words are compared, so that a file's format does not matter. `incomplete` names the files that could not
    be unpacked in full, and is read after `files` is exhausted.
    """
    index: dict[tuple[str, ...], dict[int, dict[tuple[str, ...], str]]] = defaultdict(lambda: defaultdict(dict))
    # Splitting a text is slow, so it is indexed only once a file has its first word.
    unindexed_texts = defaultdict(list)
    for text in set().union(*(data.texts | data.reference_texts for data in hidden)):
        unindexed_texts[match[1] if (match := _PLAIN_FIRST_WORD.match(text)) else ""].append(text)
    matches: dict[str, set[str]] = {}
    whole_matches: set[str] = set()
    truncated, budget = [], MAX_SEARCH_BYTES
    for file in files:
        check_labels(file, hidden)
        limit = max(0, min(MAX_SEARCH_BYTES_PER_FILE, budget))
        content = read_text_prefix(file.path, limit)
        budget -= len(content)
        truncated += [file.name] * (len(content) >= limit)
        file_words = split_words(content)
        for data in hidden:
            if data.truth_hashes and hash(tuple(file_words)) in data.truth_hashes:
                raise InputError(
                    f"{quote_value(file.name)} is a copy of the truth of the hidden split {quote_value(data.split)}. "
                    "Remove it."
                )
        file_words += split_words(" ".join(extract_token_sentences(content)))
        for first_word in unindexed_texts.keys() & {"", *file_words}:
            for text in unindexed_texts.pop(first_word):
                words = tuple(split_words(text))
                if len(words) >= _MIN_WORD_COUNT and (
                    text.isascii() or count_words(" ".join(words)) >= _MIN_WORD_COUNT
                ):
                    index[words[:_MIN_WORD_COUNT]][len(words)][words] = text
        matches[file.name] = set(_find_occurrences(file_words, index))
        if matches[file.name] and any(data.tolerated_substring_fraction for data in hidden):
            whole_texts = {tuple(split_words(text)) for text in extract_texts(content)}
            whole_matches.update(text for text in matches[file.name] if tuple(split_words(text)) in whole_texts)
    truncated = list(dict.fromkeys([*truncated, *incomplete]))
    warnings = [f"Searched only the start of {format_examples(truncated)} for hidden texts."] if truncated else []
    for data, texts in (
        (split_data, texts) for split_data in hidden for texts in (split_data.texts, split_data.reference_texts)
    ):
        shared = texts & set().union(*matches.values())
        if len(shared) < data.tolerated_substring_fraction * len(texts):
            shared &= whole_matches
        names = [name for name in matches if not matches[name].isdisjoint(shared)]
        names.sort(key=lambda name: -len(matches[name]))
        warnings += check_text_overlap(format_examples(names, 3), shared, texts, data.split, is_hidden=True)
    return warnings


def split_words(text: str) -> list[str]:
    """Return the words of `text` in lower case, with JSON and XML escapes resolved."""
    unescaped = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else " ", text)
    if _SURROGATE.search(unescaped):
        unescaped = unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    # Twice, since XML escapes the `&amp;` that tweets come with.
    return _WORD.findall(normalise_text(html.unescape(html.unescape(unescaped))))


def count_words(text: str) -> float:
    """Return the number of words between spaces in `text`, with an estimate for scripts that have no spaces."""
    spaced_text, character_count = _UNSPACED_CHARACTER.subn(" ", text)
    return len(spaced_text.split()) + character_count / _CHARACTERS_PER_UNSPACED_WORD


def read_text_prefix(path: Path, character_count: int) -> str:
    """Return the first `character_count` characters of `path`, with undecodable bytes replaced."""
    try:
        with open_text(path, errors="replace") as file:
            return file.read(character_count)
    except InputError:
        return ""


def _find_occurrences(
    words: list[str], index: Mapping[tuple[str, ...], Mapping[int, Mapping[tuple[str, ...], str]]]
) -> Iterator[str]:
    for position, start in enumerate(zip(*(words[skip:] for skip in range(_MIN_WORD_COUNT)), strict=False)):
        if start in index:
            for length, texts in index[start].items():
                if text := texts.get(tuple(words[position : position + length])):
                    yield text
