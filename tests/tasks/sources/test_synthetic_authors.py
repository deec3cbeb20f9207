import pytest

from blindrun_tasks.core.normalisation import normalise_text
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import read_feed
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import load_test_truth, read_directory
from tests.tasks.pan_files import read_hidden_labels


@pytest.fixture
def corpus(tmp_path):
    """A TweetEval copy whose parts repeat each other's tweets under other user names, with one conflicting label."""
    directory = tmp_path / "tweeteval/datasets/hate"
    directory.mkdir(parents=True)
    (directory / "mapping.txt").write_text("0\tnot-hate\n1\thate")
    for index, part in enumerate(("train", "val", "test")):
        numbers = range(300 * index, 300 * index + 600)
        rows = [(f"@{part} {'rude' if n % 3 == 0 else 'calm'} {n} #tag", int(n % 3 == 0)) for n in numbers]
        rows += [("", 0), ("unclear", index % 2)]
        (directory / f"{part}_text.txt").write_text("".join(f"{text}\n" for text, _ in rows))
        (directory / f"{part}_labels.txt").write_text("".join(f"{label}\n" for _, label in rows))
    return tmp_path / "tweeteval"


def read_all_posts(bundle):
    paths = [*bundle.glob("train/*/*.xml"), *bundle.glob("splits/*/input/*/*.xml")]
    return [post for path in paths for post in read_feed(path)[1]]


def test_spreaders_have_ten_hateful_posts_and_no_tweet_repeats(corpus, tmp_path):
    prepare("composed", corpus, bundle := tmp_path / "b", Options(title="Feeds"))
    labels = read_hidden_labels(bundle)
    assert set(labels.values()) == {"0", "1"}
    for (lang, author), label in labels.items():
        posts = read_feed(bundle / f"splits/test/input/{lang}/{author}.xml")[1]
        assert len(posts) == 30
        assert (sum("rude" in post for post in posts) >= 10) == (label == "1")
    posts = read_all_posts(bundle)
    assert len(set(posts)) == len(posts) > 900
    assert all(post.startswith("#USER# ") for post in posts)
    assert all(post.endswith(" #HASHTAG#") for post in posts)
    assert load_test_truth(bundle).spec.title == "Feeds (composed authors)"
    assert "not PAN's" in (bundle / "README.md").read_text()
    prepare("composed", corpus, tmp_path / "again", Options(title="Feeds"))
    assert read_directory(tmp_path / "again") == read_directory(bundle)


@pytest.mark.parametrize(("posts", "message"), [(9, "cannot be lower"), (200, "too few")])
def test_invalid_post_count_is_rejected(corpus, tmp_path, posts, message):
    with pytest.raises(InputError, match=message):
        prepare("composed", corpus, tmp_path / "b", Options(posts=posts))


def test_published_tweets_give_balanced_disjoint_splits(data_directory, tmp_path):
    report = prepare("composed", data_directory / "tweeteval", tmp_path / "b")
    assert all(abs(counts["0"] - counts["1"]) <= 1 for counts in report.counts.values())
    assert sum(report.counts["test"].values()) > 100
    posts = list(map(normalise_text, read_all_posts(tmp_path / "b")))
    assert len(set(posts)) == len(posts)
