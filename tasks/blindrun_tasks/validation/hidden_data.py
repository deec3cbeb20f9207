"""Extracting a hidden split's secret texts and labels from its files, for a task of any kind."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from blindrun_tasks.core.normalisation import normalise_text
from blindrun_tasks.declarations.kinds import Kind
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import read_first_bytes
from blindrun_tasks.formats.pan import is_xml, read_feed
from blindrun_tasks.spec.bundle_layout import ITEM_IDS_FILE, ITEMS_FILE, SEED_FILE, SUBGROUPS_FILE, Bundle
from blindrun_tasks.validation.nested_files import FileWalker, PlainFile
from blindrun_tasks.validation.public_data_leaks import (
    MAX_SEARCH_BYTES,
    MAX_SEARCH_BYTES_PER_FILE,
    HiddenData,
    check_labels,
    check_text_overlap,
    count_words,
    list_public_paths,
    read_label_maps,
    read_text_prefix,
    search_files,
    split_words,
)
from blindrun_tasks.validation.text_extraction import extract_texts

_MAX_REPEAT_COUNT = 2  # a string that a split has more often is an instruction or a label's name
_MIN_INPUT_WORD_COUNT = 3
_MIN_REFERENCE_WORD_COUNT = 8  # a shorter reference text, such as a name, is in any training data
_MIN_TRUTH_WORD_COUNT = 30  # for a whole file of truth to be recognised by its words
_TOLERATED_LABEL_FRACTION = 0.1
_TOLERATED_SUBSTRING_FRACTION = 0.2


def check_evaluator_leaks(bundle: Bundle) -> list[str]:
    """Raise InputError if the public files of an evaluator's `bundle` disclose a hidden split, and return warnings."""

    def walk_directory(directory: Path) -> Iterator[PlainFile]:
        return FileWalker().walk_paths(bundle.root, directory.rglob("*"))

    hidden = []
    for split in (name for name, settings in bundle.spec.splits.items() if not settings.public_labels):
        files = map(
            walk_directory,
            (bundle.get_input_directory(split), bundle.get_truth_path(split), bundle.get_input_directory("smoke")),
        )
        hidden.append(read_hidden_data(bundle.spec.kind_declaration, split, *files))
        for file in walk_directory(bundle.get_input_directory(split)):
            check_labels(file, hidden[-1:])
    walker = FileWalker()
    public_files = walker.walk_paths(bundle.root, list_public_paths(bundle))
    return search_files(public_files, hidden, walker.incomplete) if hidden else []


def read_hidden_data(
    kind: Kind, split: str, inputs: Iterable[PlainFile], truth: Iterable[PlainFile], smoke_inputs: Iterable[PlainFile]
) -> HiddenData:
    """Return the secrets of the `split` whose files are `inputs` and `truth`, in a task of the given `kind`."""
    hidden = HiddenData(split, tolerated_label_fraction=_TOLERATED_LABEL_FRACTION)
    if kind.has_evaluator:
        hidden.tolerated_substring_fraction = _TOLERATED_SUBSTRING_FRACTION
        hidden.texts = _read_evaluator_texts(inputs, {hash(content) for _, content in _read_contents(smoke_inputs)})
    else:
        hidden.texts = read_item_texts(inputs)
    reference_texts: list[str] = []
    for file, content in _read_contents(truth):
        if PurePosixPath(file.name).name in (SEED_FILE, SUBGROUPS_FILE, ITEM_IDS_FILE):
            continue
        hidden.label_maps += read_label_maps(file.path)
        if kind.has_evaluator and content:
            reference_texts += extract_texts(content)
            if len(words := split_words(content)) >= _MIN_TRUTH_WORD_COUNT and len(set(words)) > 1:
                hidden.truth_hashes.add(hash(tuple(words)))
    hidden.reference_texts = _select_distinctive(reference_texts, _MIN_REFERENCE_WORD_COUNT) - hidden.texts
    return hidden


def read_item_texts(inputs: Iterable[PlainFile]) -> set[str]:
    """Return the texts of items.jsonl, or the posts of a profiling task's feeds, among a split's `inputs`."""
    texts: list[str] = []
    for file in inputs:
        if PurePosixPath(file.name).name == ITEMS_FILE:
            with file.path.open(encoding="utf-8", errors="replace") as lines:
                for line in lines:
                    with suppress(ValueError):  # an empty line, or the last of a file that was truncated
                        texts.append(json.loads(line, strict=False).get("text", ""))
        elif is_xml(file.path):
            with suppress(InputError):
                texts += read_feed(file.path)[1]
    return set(map(normalise_text, texts)) - {""}


def compare_item_texts(name: str, public_texts: Collection[str], hidden: HiddenData) -> list[str]:
    """Raise InputError if `public_texts`, those of the split called `name` in messages, are many of `hidden`'s."""
    public_keys = {_remove_punctuation(text) for text in public_texts}
    shared = {text for text in hidden.texts if text in public_texts or _remove_punctuation(text) in public_keys}
    return check_text_overlap(name, shared, hidden.texts, hidden.split, is_hidden=True)


def _remove_punctuation(text: str) -> str:
    return " ".join(split_words(text)) or text


def _read_evaluator_texts(inputs: Iterable[PlainFile], smoke_hashes: set[int]) -> set[str]:
    """Return the distinctive texts of an evaluator task's `inputs`.

    If there are other inputs, a file in `smoke_hashes` is a public resource, such as a collection to search.
    """
    private_texts: list[str] = []
    shared_texts: list[str] = []
    has_private_file = False
    for _, content in _read_contents(inputs):
        is_private = bool(content) and hash(content) not in smoke_hashes
        has_private_file |= is_private
        (private_texts if is_private else shared_texts).extend(extract_texts(content))
    if has_private_file:
        return _select_distinctive(private_texts, _MIN_INPUT_WORD_COUNT) - set(map(normalise_text, shared_texts))
    return _select_distinctive(shared_texts, _MIN_INPUT_WORD_COUNT)


def _read_contents(files: Iterable[PlainFile]) -> Iterator[tuple[PlainFile, str]]:
    """Yield each of `files` with the start of its text, which is empty for a workbook: its parts follow it."""
    remaining_bytes = MAX_SEARCH_BYTES
    for file in files:
        is_workbook = read_first_bytes(file.path).startswith(b"PK\x03\x04")
        content = "" if is_workbook else read_text_prefix(file.path, min(MAX_SEARCH_BYTES_PER_FILE, remaining_bytes))
        yield file, content
        if (remaining_bytes := remaining_bytes - len(content)) <= 0:
            return


def _select_distinctive(texts: Iterable[str], min_word_count: int) -> set[str]:
    counts = Counter(map(normalise_text, texts))
    return {
        text for text, count in counts.items() if count <= _MAX_REPEAT_COUNT and count_words(text) >= min_word_count
    }
