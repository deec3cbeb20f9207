"""PAN 2021's hate speech spreaders, and PAN 2020's fake news spreaders, which have the same files."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import normalise_id, normalise_label
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import LANGUAGE, SEPARATOR, is_xml, quote_display_name, read_feed, read_pan_truth
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.sources.base.draft import Item, PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.base.options import Options, select_languages
from blindrun_tasks.sources.pipeline.file_discovery import get_release_paths, list_files, open_release
from blindrun_tasks.sources.writers.feeds import LABELS, build_profiling_draft, create_author, get_posts, write_feeds
from blindrun_tasks.sources.writers.users import split_users

_INTRODUCTION = "Given an author's posts, predict whether they are a spreader (`1`) or not (`0`)."
_LANGUAGE_DIRECTORY = re.compile(r"[a-z]{2}")


class _Feed(NamedTuple):
    id: str
    posts: list[str]
    class_label: str  # the `class` attribute, or ""


AuthorKey = tuple[str, str]  # language and normalised id


@declare_importer("test", "truth", "test_share", "languages", "posts", "seed", "title", "public_labels")
def prepare_pan21(path: Path, output: Path, options: Options) -> PreparationReport:
    if options.posts is not None and options.posts < 1:
        raise InputError(t"{OptionRef('posts')} must be at least 1; got {options.posts}.")
    notices: list[str] = []
    authors = _read_release(path, None if options.test else options.truth, options, notices)
    hidden = _read_release(options.test, options.truth, options, notices) if options.test else []
    public = {(normalise_id(author.id), author.text) for author in authors}
    if shared_ids := [author.id for author in hidden if (normalise_id(author.id), author.text) in public]:
        raise InputError(
            f"Both releases have {format_count(len(shared_ids), 'author')}: {format_examples(shared_ids)}. "
            "Keep each in one release."
        )
    train, test = split_users(authors, hidden, options, notices)
    draft = build_profiling_draft("Spreader profiling", _INTRODUCTION, train, test, options)
    draft.input_paths, draft.notices = list(get_release_paths(path, options).values()), notices
    return write_feeds(draft, output)


def _read_release(path: Path, truth: Path | None, options: Options, notices: list[str]) -> list[Item]:
    """Return the authors in `path`, labelled by `truth`, or else by its truth files or `class` attributes."""
    with open_release(path) as root:
        files = list_files(root.resolve())
        feeds = _read_feeds(path, list(filter(is_xml, files)))
        labels = {} if truth else _read_labels(files, feeds)
    if truth:
        with open_release(truth) as root:
            if not (labels := _read_labels(list_files(root.resolve()), feeds)):
                raise InputError(f"{truth} has no labels. It needs <lang>/truth.txt, with lines ID{SEPARATOR}LABEL.")
    languages = select_languages(options, {lang for lang, _ in feeds})
    authors = []
    for lang in sorted(languages):
        language_feeds = {author_key: feed for author_key, feed in sorted(feeds.items()) if author_key[0] == lang}
        if labels.keys().isdisjoint(language_feeds) and all(feed.class_label for feed in language_feeds.values()):
            labels |= {author_key: feed.class_label for author_key, feed in language_feeds.items()}
            notices.append(
                f"{quote_value(path.name)} has no truth.txt for {lang}, so the labels are the class attributes."
            )
        _check_labels(path, language_feeds, labels)
        authors += [
            create_author(feed.posts[: options.posts], labels[author_key], lang, feed.id)
            for author_key, feed in language_feeds.items()
        ]
        notices.append(f"Read {format_count(len(language_feeds), 'author')} in {lang} from {quote_value(path.name)}.")
    if ids_without_text := [author.id for author in authors if not any(map(str.strip, get_posts(author)))]:
        notices.append(
            f"Kept {format_count(len(ids_without_text), 'author')} with no text: {format_examples(ids_without_text)}."
        )
    return authors


def _read_feeds(release: Path, paths: list[Path]) -> dict[AuthorKey, _Feed]:
    if not paths:
        raise InputError(f"{release} has no <lang>/<author id>.xml files. If it contains zip files, pass one of those.")
    feeds = {}
    directories: dict[str, Path] = {}
    for path in paths:
        root, posts = read_feed(path)
        directory_name = path.parent.name.lower()
        lang = root.get("lang", "").lower() or directory_name
        if not LANGUAGE.fullmatch(lang) or (
            _LANGUAGE_DIRECTORY.fullmatch(directory_name) and directory_name != lang[:2]
        ):
            raise InputError(
                f"{quote_display_name(path)} needs a lang attribute, such as en, that matches its directory."
            )
        if directories.setdefault(lang, path.parent) != path.parent:
            raise InputError(
                t"{release} has authors in {lang} in two directories. Pass only the training release, and the test "
                t"release with {OptionRef('test')}."
            )
        if (
            (lang, normalise_id(path.stem)) in feeds
            or path.stem != path.stem.strip()
            or not _is_valid_author_id(path.stem)
        ):
            raise InputError(
                f"The name of {quote_display_name(path)} repeats another's, or cannot be an id. Rename it."
            )
        class_label = normalise_label(root.get("class", ""))
        feeds[lang, normalise_id(path.stem)] = _Feed(path.stem, posts, class_label if class_label in LABELS else "")
    return feeds


def _is_valid_author_id(author_id: str) -> bool:
    return author_id.isprintable() and SEPARATOR not in author_id


def _read_labels(files: list[Path], feeds: dict[AuthorKey, _Feed]) -> dict[AuthorKey, str]:
    """Return the labels in <lang>/truth.txt, <lang>.txt, truth-<lang>.txt, or one file for all languages."""
    languages = defaultdict(set)
    for lang, key in feeds:
        languages[key].add(lang)
    all_languages = {lang for lang, _ in feeds}
    labels = {}
    for path in filter(_is_truth_file, files):
        table = read_pan_truth(path)
        file_languages = all_languages.intersection(re.split(r"[\W_]", path.stem.lower())) or all_languages & {
            path.parent.name.lower()
        }
        ids, row_labels = table.columns["id"], list(map(normalise_label, table.columns["label"]))
        table.reject_rows(
            (row for row, label in enumerate(row_labels) if label not in LABELS), "an invalid label", "Use 0 or 1."
        )
        row_languages = [languages[normalise_id(author_id)] & (file_languages or all_languages) for author_id in ids]
        unknown_rows = [row for row, candidates in enumerate(row_languages) if not candidates]
        problem = f"an author without an XML file ({format_examples([ids[row] for row in unknown_rows])})"
        table.reject_rows(unknown_rows, problem, "Is it the truth of this release?")
        ambiguous_rows = (row for row, candidates in enumerate(row_languages) if len(candidates) > 1)
        table.reject_rows(ambiguous_rows, "an id that several languages use", "Give each language its own truth.txt.")
        repeated = []
        for row, (author_id, [lang]) in enumerate(zip(ids, row_languages, strict=True)):
            if (lang, normalise_id(author_id)) in labels:
                repeated.append(row)
            labels[lang, normalise_id(author_id)] = row_labels[row]
        table.reject_rows(repeated, "an author who already has a label", "Keep one line for each author.")
    return labels


def _is_truth_file(path: Path) -> bool:
    if is_xml(path) or path.stem.lower() == "readme":
        return False
    with open_text(path, errors="replace") as file:
        return path.name.lower() == "truth.txt" or SEPARATOR in file.read(4096).lstrip().partition("\n")[0]


def _check_labels(release: Path, feeds: dict[AuthorKey, _Feed], labels: dict[AuthorKey, str]) -> None:
    if unlabelled := [feed.id for author_key, feed in feeds.items() if author_key not in labels]:
        raise InputError(
            t"{release} has no label for {format_count(len(unlabelled), 'author')}: {format_examples(unlabelled)}. "
            t"List them in truth.txt, or name a separate release of the labels with {OptionRef('truth')}."
        )
    if differing := [feed.id for author_key, feed in feeds.items() if feed.class_label not in ("", labels[author_key])]:
        raise InputError(
            f"The class attribute contradicts the truth for {format_count(len(differing), 'author')}: "
            f"{format_examples(differing)}. Correct one of them."
        )
