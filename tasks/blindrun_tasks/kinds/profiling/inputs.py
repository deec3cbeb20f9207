"""Validation of a profiling bundle's feeds: consistency with the truth, and label leaks."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import find_duplicates, normalise_text
from blindrun_tasks.data.truth import TrackTruth, Truth, encode_labels
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_ignored_name
from blindrun_tasks.formats.pan import (
    LANGUAGE,
    MAX_FILE_BYTES,
    PAN_TRUTH_FILE,
    SEPARATOR,
    is_xml,
    quote_display_name,
    read_feed,
    read_pan_truth,
)
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.spec.bundle_layout import TRUTH_FILE, Bundle
from blindrun_tasks.statistics.slicing import Slicing
from blindrun_tasks.validation.label_leaks import CERTAIN_Z_SCORE, has_id_leak, is_label_determined
from blindrun_tasks.validation.public_data_leaks import HiddenData, check_public_files, check_text_overlap

_SECRET_NAME = re.compile(r"class|type|.*(label|gold|truth).*")
_DOCUMENT_TAG = re.compile(rb"</?document\b", re.IGNORECASE)
_MIN_AUTHOR_COUNT = 8  # authors with, and without, a label that the threshold test needs
_MIN_LEAK_CDF_GAP = 0.9

Author = tuple[str, str]  # language and id


@dataclass(frozen=True)
class _Feed:
    posts: tuple[str, ...]  # normalised and sorted
    markup: dict[str, str]  # everything except the posts, keyed by a description for messages
    secrets: list[str]  # the names of tags and attributes that suggest a label


def get_language_slicing(truth: TrackTruth) -> Slicing:
    """Return the slicing of `truth` by language. Raise InputError if it has none."""
    for slicing in truth.slicings:
        if all(name.startswith("lang=") and LANGUAGE.fullmatch(name[5:]) for name in slicing.names):
            return slicing
    raise InputError(f"Each line of {TRUTH_FILE} needs its author's 'lang': a code in lower case, such as en.")


def list_languages(truth: TrackTruth) -> list[str]:
    return [name.removeprefix("lang=") for name in get_language_slicing(truth).names]


def has_size_leak(sizes: Sequence[int], labels: Sequence[object]) -> bool:
    """Return whether `sizes` determine `labels`, or a threshold on them separates one label almost perfectly."""
    values, classes = np.array(sizes), np.array(labels)
    thresholds = np.unique(values)
    for label in np.unique(classes):
        samples = np.sort(values[classes == label]), np.sort(values[classes != label])
        if min(map(len, samples)) >= _MIN_AUTHOR_COUNT:
            label_cdf, rest_cdf = (np.searchsorted(sample, thresholds, "right") / len(sample) for sample in samples)
            if np.abs(label_cdf - rest_cdf).max() >= _MIN_LEAK_CDF_GAP:
                return True
    return is_label_determined(sizes, classes.tolist())


def check_data(bundle: Bundle, truths: Mapping[str, Truth]) -> list[str]:
    train = _read_training_data(bundle)
    training_posts = {feed.posts for feed in train.values() if any(feed.posts)}
    warnings = [] if train else ["train/ has no labelled authors, so the baselines have nothing to learn from."]
    public_feeds: dict[Author, _Feed] = {}
    hidden_posts = {}
    compared_paths = [bundle.train_dir / lang / f"{author}.xml" for lang, author in train]
    for split in sorted(truths, key=lambda name: not bundle.spec.splits[name].public_labels):
        [truth] = truths[split].tracks.values()
        try:
            feeds = _read_inputs(bundle.get_input_directory(split), truth)
            if bundle.spec.splits[split].public_labels:
                public_feeds |= feeds
                compared_paths += bundle.get_input_directory(split).glob("*/*.xml")
            else:
                _reject_leaks(feeds, truth)
                _reject_public_authors(feeds, train, public_feeds)
                _reject_published_truth(bundle.train_dir, truth)
                hidden_posts[split] = {post for feed in feeds.values() for post in feed.posts}
        except InputError as error:
            raise InputError(t"In the split {quote_value(split)}: {error}") from None
        if split != "smoke":
            copied = {"/".join(author) for author, feed in feeds.items() if feed.posts in training_posts}
            warnings += check_text_overlap(
                "train/", copied, set(map("/".join, feeds)), split, is_hidden=split in hidden_posts
            )
    hidden = [
        HiddenData(split, posts, label_maps=list(map(_get_label_map, truths[split].tracks.values())))
        for split, posts in hidden_posts.items()
    ]
    return warnings + check_public_files(bundle, hidden, compared_paths)


def _get_label_map(truth: TrackTruth) -> dict[str, str]:
    return dict(zip(truth.id_index, map(truth.spec.labels.__getitem__, truth.label.tolist()), strict=True))


def _summarise_feed(path: Path) -> _Feed:
    root, posts = read_feed(path)
    markup = defaultdict(list)
    secrets: set[str] = set()
    for element in root.iter():
        secrets.update(filter(_SECRET_NAME.fullmatch, [element.tag, *element.attrib]))
        for name, value in element.items():
            markup[f"attribute {quote_value(name)}"].append(value)
        if element.tag != "document":
            markup[f"element {quote_value(element.tag)}"].append((element.text or "").strip())
        markup["spacing"].append(element.tail or "")
    content = path.read_bytes().replace(path.stem.encode(errors="replace"), b"")
    segments = _DOCUMENT_TAG.split(content)
    markup["text around the posts"] += [repr(segments[0]), repr(segments[-1])] if len(segments) > 1 else []
    summary = {name: repr(sorted(set(values))) for name, values in markup.items()}
    return _Feed(tuple(sorted(map(normalise_text, posts))), summary, sorted(secrets))


def _read_training_data(bundle: Bundle) -> dict[Author, _Feed]:
    paths = [path for path in sorted(bundle.train_dir.glob("*/*.xml")) if LANGUAGE.fullmatch(path.parent.name)]
    feeds = {(path.parent.name, path.stem): _summarise_feed(path) for path in paths if not is_ignored_name(path.name)}
    labelled_authors = []
    for path in sorted(bundle.train_dir.glob(f"*/{PAN_TRUTH_FILE}")):
        table = read_pan_truth(path)
        encode_labels(table, bundle.spec.tracks[0])
        labelled_authors += [(path.parent.name, author) for author in table.columns["id"]]
    _check_same_authors(feeds, labelled_authors, directory_name="train/", truth_name=PAN_TRUTH_FILE)
    return feeds


def _read_inputs(directory: Path, truth: TrackTruth) -> dict[Author, _Feed]:
    """Return the feeds in `directory`, in the order of `truth`.

    Dotfiles are checked too: a submission can read them.
    """
    names = list_languages(truth)
    authors = list(
        zip((names[index] for index in get_language_slicing(truth).slice_indices), truth.id_index, strict=True)
    )
    files = sorted(path for path in directory.rglob("*") if path.is_file() and path.name != ".DS_Store")
    if unexpected_paths := [path for path in files if path.suffix != ".xml" or path.parent.parent != directory]:
        raise InputError(
            f"input/ holds {format_examples([str(path.relative_to(directory)) for path in unexpected_paths])}, which "
            "submissions could read. It may hold only <lang>/<id>.xml."
        )
    feeds = {(path.parent.name, path.stem): _summarise_feed(path) for path in files}
    _check_same_authors(feeds, authors, directory_name="input/", truth_name=TRUTH_FILE)
    for path, feed in zip(files, feeds.values(), strict=True):
        if feed.secrets:
            raise InputError(
                f"{quote_display_name(path)} has {format_examples(feed.secrets)}, which leaks its label. Remove it."
            )
    return {author: feeds[author] for author in authors}


def _check_same_authors(
    feeds: Mapping[Author, _Feed], labelled_authors: Sequence[Author], *, directory_name: str, truth_name: str
) -> None:
    """Raise InputError unless `feeds` and `labelled_authors` have the same authors, each once."""
    listed = set(labelled_authors)
    problems = {
        f"{truth_name} repeats": find_duplicates(list(map("/".join, labelled_authors))),
        f"{truth_name} has no line for": ["/".join(author) for author in feeds if author not in listed],
        f"{directory_name} has no file for": ["/".join(author) for author in labelled_authors if author not in feeds],
    }
    for problem, authors in problems.items():
        if authors:
            raise InputError(f"{problem} {format_count(len(authors), 'author')}: {format_examples(authors)}.")


def _reject_leaks(feeds: Mapping[Author, _Feed], truth: TrackTruth) -> None:
    """Raise InputError if the ids, sizes or markup of `feeds` leak labels, overall or within a language.

    The overall test alone would miss a leak that another language dilutes or reverses.
    """
    author_languages, all_feeds = get_language_slicing(truth).slice_indices, list(feeds.items())
    for mask in (
        author_languages >= 0,
        *(author_languages == language_index for language_index in np.unique(author_languages)),
    ):
        labels = truth.label[mask].tolist()
        authors, files = zip(*(all_feeds[index] for index in np.flatnonzero(mask)), strict=True)
        if has_id_leak([author for _, author in authors], labels, CERTAIN_Z_SCORE):
            raise InputError("The files' names or their order leak labels. Use random ids, as `prepare` does.")
        if has_size_leak([len(feed.posts) for feed in files], labels):
            raise InputError("The number of posts in a file leaks its label. Give every author the same number.")
        for name in sorted(set().union(*(feed.markup for feed in files)) - {"attribute 'lang'"}):
            values = [feed.markup.get(name, "") for feed in files]
            if is_label_determined(values, labels) or has_size_leak(list(map(len, values)), labels):
                raise InputError(f"The files' {name} leaks labels. Write every file in the same way.")


def _reject_public_authors(
    hidden: Mapping[Author, _Feed], train: Mapping[Author, _Feed], public: Mapping[Author, _Feed]
) -> None:
    public_only_posts = {feed.posts for feed in public.values() if any(feed.posts)} - {
        feed.posts for feed in train.values()
    }
    shared = [
        "/".join(author)
        for author, feed in hidden.items()
        if author in train or author in public or feed.posts in public_only_posts
    ]
    if shared:
        raise InputError(
            f"train/ or a public split also has {format_count(len(shared), 'author')} of this split: "
            f"{format_examples(shared)}. Keep each author in one split."
        )


def _reject_published_truth(train_dir: Path, truth: TrackTruth) -> None:
    """Raise InputError if a file in `train_dir` has a label of the hidden `truth`.

    Each language's truth.txt is skipped, since it has been matched with its feeds.
    """
    other_paths = set(train_dir.rglob("*")) - set(train_dir.glob(f"*/{PAN_TRUTH_FILE}"))
    for path in sorted(path for path in other_paths if path.is_file() and not is_xml(path)):
        with open_text(path, errors="replace") as file:
            lines = (line.partition(SEPARATOR) for line in file.read(MAX_FILE_BYTES).split("\n"))
            if any(label and author.strip() in truth.id_index for author, _, label in lines):
                raise InputError(
                    f"train/ has its labels in {quote_value(path.name)}, which teams can read. Remove that file."
                )
