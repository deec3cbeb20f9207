"""The writer of profiling bundles, which have one XML feed per author in PAN's layout."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import PAN_TRUTH_FILE, SEPARATOR, format_feed
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.kinds.profiling.inputs import has_size_leak
from blindrun_tasks.sources.base.draft import END_OF_POST, BundleDraft, Item, PreparationReport
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.baselines.selection import list_profiling_baselines
from blindrun_tasks.sources.writers.users import (
    UsersById,
    assign_random_ids,
    assign_split_ids,
    build_split_specs,
    build_user_bundle,
    sample_smoke_users,
)
from blindrun_tasks.spec import parse_spec

LABELS = ("0", "1")
SMOKE_AUTHOR_COUNT = 20  # in each language
_FORMAT_SECTION = """

## What a system does

The formats are PAN's, so software written for PAN 2021 runs unchanged: `mySoftware -i $inputDataset -o $outputDir`.

It reads `$inputDataset/<lang>/<id>.xml`, each with one author's posts as `<document>` elements. `$trainDataset` has
labelled authors in the same layout, with a `truth.txt` of `id:::label` lines for each language.

It writes `$outputDir/<lang>/<id>.xml` for every author, with `<author id="..." lang="en" type="0"/>`. A table with an
`id` and a `label` works too.

Systems are ranked by `mean_accuracy`, the mean of the languages' accuracies. A submission that omits a language is
scored on the others, and has no overall rank.
"""


def create_author(posts: Iterable[str], label: str, lang: str, source_id: str = "") -> Item:
    """Return an item for an author with `posts`."""
    text = "".join(post.replace(END_OF_POST, " ") + END_OF_POST for post in posts)
    return Item(text, label, id=source_id, fields={"lang": lang})


def get_posts(feed: Item) -> list[str]:
    return feed.text.split(END_OF_POST)[:-1]


def build_profiling_draft(
    title: str, introduction: str, train: list[Item], test: list[Item], options: Options
) -> BundleDraft:
    """Return the draft of a profiling task. --title overrides `title`."""
    languages = {feed.fields["lang"] for feed in (*train, *test)}
    fields = {
        "title": options.title or title,
        "kind": "profiling",
        "labels": LABELS,
        "positive": LABELS[1],
        "splits": build_split_specs(test, options),
        "baselines": list_profiling_baselines(languages, is_pan_corpus=_has_pan_dimensions(train, test)),
        "limits": {"output_files": max(10_000, 2 * len(test)), "time_s": 7200},
    }
    spec = parse_spec(fields, "These options do not define a valid task")
    return BundleDraft(
        spec, introduction.strip() + _FORMAT_SECTION, test=test, train=train, resources=options.resources
    )


def _has_pan_dimensions(train: list[Item], test: list[Item]) -> bool:
    """Return whether the data has the languages, author counts and post counts of PAN 2021's official split."""
    author_counts = [{lang: len(feeds) for lang, feeds in _group_by_language(part).items()} for part in (train, test)]
    return author_counts == [{"en": 200, "es": 200}, {"en": 100, "es": 100}] and all(
        feed.text.count(END_OF_POST) == 200 for feed in (*train, *test)
    )


def write_feeds(draft: BundleDraft, output: Path, *, separate_smoke: bool = False) -> PreparationReport:
    """Write `draft` as a profiling bundle to `output`.

    The smoke authors are training authors under other ids. With `separate_smoke`, they are removed from train/.
    """
    if draft.test and not draft.spec.splits["test"].public_labels:
        _reject_leaking_post_counts(draft.test)
    smoke = [
        feed
        for feeds in _group_by_language(draft.train).values()
        for feed in sample_smoke_users(feeds, SMOKE_AUTHOR_COUNT)
    ]
    if separate_smoke:
        smoke_groups = {feed.group for feed in smoke}
        draft.train = [feed for feed in draft.train if feed.group not in smoke_groups]
    if untrained_languages := sorted(_group_by_language(draft.test).keys() - _group_by_language(draft.train).keys()):
        draft.notices.append(
            f"No training author writes in {', '.join(untrained_languages)}, so the baselines cannot run."
        )
    splits = assign_split_ids(draft, smoke)
    with build_user_bundle(draft, splits, output) as (bundle, report):
        for lang, feeds in _group_by_language(draft.train).items():
            feeds_by_id = dict(sorted((feed.id, feed) for feed in feeds)) if feeds[0].id else assign_random_ids(feeds)
            _write_feed_files(bundle.train_dir, feeds_by_id, labelled=True)
            lines = (f"{id_}{SEPARATOR}{feed.label}\n" for id_, feed in feeds_by_id.items())
            write_text(bundle.train_dir / lang / PAN_TRUTH_FILE, lines)
        for name, feeds_by_id in splits.items():
            _write_feed_files(bundle.get_input_directory(name), feeds_by_id, labelled=False)
    return report


def _group_by_language(feeds: Sequence[Item]) -> dict[str, list[Item]]:
    languages = sorted({feed.fields["lang"] for feed in feeds})
    return {lang: [feed for feed in feeds if feed.fields["lang"] == lang] for lang in languages}


def _reject_leaking_post_counts(hidden: list[Item]) -> None:
    """Raise InputError if the post counts of the `hidden` authors leak the label, overall or in a language."""
    for feeds in (hidden, *_group_by_language(hidden).values()):
        post_counts = [len(get_posts(feed)) for feed in feeds]
        if has_size_leak(post_counts, [feed.label for feed in feeds]):
            raise InputError(
                t"The number of an author's posts, from {min(post_counts):,} to {max(post_counts):,}, leaks the "
                t"label. Keep the same number for every author with {OptionRef('posts')} {max(min(post_counts), 1)}."
            )


def _write_feed_files(directory: Path, feeds_by_id: UsersById, *, labelled: bool) -> None:
    """Write the feeds in id order, so that neither timestamps nor the directory listing correlate with the label."""
    for id_, feed in feeds_by_id.items():
        lang = feed.fields["lang"]
        write_text(
            directory / lang / f"{id_}.xml", [format_feed(lang, get_posts(feed), feed.label if labelled else None)]
        )
