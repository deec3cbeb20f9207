"""The source `composed`: synthetic authors built from labelled tweets, for real text in PAN's format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import normalise_text
from blindrun_tasks.data.truth import encode_labels
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base.draft import Item, PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.sources.corpora.tweeteval import SUBTASK, read_tweeteval
from blindrun_tasks.sources.pipeline.corpus import get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import list_files, open_release
from blindrun_tasks.sources.writers.feeds import LABELS, build_profiling_draft, create_author, write_feeds
from blindrun_tasks.sources.writers.users import split_users
from blindrun_tasks.spec import TrackSpec

MIN_HATEFUL_POSTS = 10
DEFAULT_POST_COUNT = 30
TEST_FRACTION = 1 / 3  # as in PAN 2021
_MIN_AUTHOR_COUNT = 12
_MASKS = re.compile(r"(?P<URL>https?://\S+)|(?P<USER>@\w+)|(?P<HASHTAG>#\w+)")
_TITLE = "Hate speech spreaders (composed authors)"
_INTRODUCTION = f"""
**These authors are composed. They are no real people, and this is not PAN's corpus.** A program assigned the tweets
of TweetEval's `hate` set (Barbieri et al. 2020; from HatEval, Basile et al. 2019), each to one author only. The tweets
and their labels are public, and some are offensive. Scores here cannot be compared with PAN's.

Given an author's posts, predict whether they spread hate speech (`1`) or not (`0`). A spreader has at least
{MIN_HATEFUL_POSTS} hateful posts. Users, links and hashtags are masked as in PAN's files.
"""


@declare_importer("posts", "test_share", "seed", "title", "public_labels")
def prepare_composed(path: Path, output: Path, options: Options) -> PreparationReport:
    notices: list[str] = []
    tweets = _read_tweets(path, notices)
    post_count = DEFAULT_POST_COUNT if options.posts is None else options.posts
    distinct = _deduplicate_tweets(Item(_mask_entities(tweet.text), tweet.label) for tweet in tweets)
    authors = compose_authors(
        distinct, "en", post_count=post_count, rng=SeededRandom.from_items(distinct, options.seed)
    )
    if len(authors) < _MIN_AUTHOR_COUNT:
        raise InputError(
            t"{format_count(len(distinct), 'tweet')} are too few for authors of {post_count:,} posts. "
            t"Lower {OptionRef('posts')}."
        )
    draft = build_profiling_draft(
        _TITLE, _INTRODUCTION, *split_users(authors, [], options, notices, default_fraction=TEST_FRACTION), options
    )
    if "composed" not in draft.spec.title.lower():
        draft.spec.title = f"{draft.spec.title[:180]} (composed authors)"
    draft.input_paths, draft.notices = [path], notices
    draft.notices.append(
        f"Composed {format_count(len(authors), 'author')} of {post_count} posts from "
        f"{format_count(len(tweets), 'tweet')}. Skipped {len(tweets) - len(distinct):,} that are blank, repeated or "
        f"labelled both ways, and {len(distinct) - len(authors) * post_count:,} that were left over."
    )
    return write_feeds(draft, output, separate_smoke=True)


def compose_authors(tweets: Sequence[Item], lang: str, *, post_count: int, rng: SeededRandom) -> list[Item]:
    """Return equally many spreaders and other authors, with `post_count` posts each, until `tweets` run out.

    Each tweet is used at most once.
    """
    if post_count < MIN_HATEFUL_POSTS:
        raise InputError(
            t"A spreader has at least {MIN_HATEFUL_POSTS} hateful posts, so {OptionRef('posts')} cannot be lower; "
            t"got {post_count}."
        )
    non_hateful, hateful = (
        rng.permute(label, [tweet.text for tweet in tweets if tweet.label == label]) for label in LABELS
    )
    count_ranges = range(MIN_HATEFUL_POSTS), range(MIN_HATEFUL_POSTS, min(post_count, 2 * MIN_HATEFUL_POSTS) + 1)
    authors: list[Item] = []
    while True:
        counts = [rng.permute(f"hateful {len(authors)} {count_range}", count_range)[0] for count_range in count_ranges]
        if sum(counts) > len(hateful) or 2 * post_count - sum(counts) > len(non_hateful):
            return authors
        for label, count in zip(LABELS, counts, strict=True):
            feed = [(hateful if index < count else non_hateful).pop() for index in range(post_count)]
            authors.append(create_author(rng.permute(f"feed {len(authors)}", feed), label, lang))


def _read_tweets(path: Path, notices: list[str]) -> list[Item]:
    """Return the tweets of all three parts, since the holdout is by author."""
    with open_release(path) as root:
        has_several_datasets = sum(file.name.lower() == "train_text.txt" for file in list_files(root)) > 1
        _, names, batches = read_tweeteval(root, Options(dataset="hate" if has_several_datasets else None), notices)
    if names and names[-1].lower() != "hate":
        raise InputError(f"{path} is not TweetEval's hate set: its labels are {format_examples(names)}. Pass that set.")
    track = TrackSpec.model_validate({"name": "main", "labels": names or LABELS})
    return [
        Item(text, str(label))
        for table in (batch.table for batch in batches)
        for text, label in zip(table.columns["text"], encode_labels(table, track, get_label_key(SUBTASK)), strict=True)
    ]


def _mask_entities(text: str) -> str:
    return " ".join(_MASKS.sub(lambda match: f"#{match.lastgroup}#", text).split())


def _deduplicate_tweets(tweets: Iterable[Item]) -> list[Item]:
    """Return one of each distinct tweet, without blank ones and those with conflicting labels.

    Call it after masking, which makes more tweets equal.
    """
    copies = defaultdict(list)
    for tweet in tweets:
        copies[normalise_text(tweet.text)].append(tweet)
    return [
        duplicates[0] for text, duplicates in copies.items() if text and len({tweet.label for tweet in duplicates}) == 1
    ]
