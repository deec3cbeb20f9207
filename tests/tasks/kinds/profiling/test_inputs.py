import shutil

import pytest

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import read_lines, write_lines
from tests.tasks.pan_files import read_hidden_labels, write_release


@pytest.fixture(scope="module")
def valid_bundle(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pan")
    write_release(directory / "release", {"en": 80, "es": 80})
    prepare("pan21", directory / "release", directory / "bundle", Options(test_share=0.5))
    return directory / "bundle"


@pytest.fixture
def root(valid_bundle, tmp_path):
    return shutil.copytree(valid_bundle, tmp_path / "bundle")


def get_error_message(root):
    with open_bundle(root) as bundle, pytest.raises(InputError) as caught:
        check_bundle(bundle)
    return str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('lang="es"', 'lang="es" CLASS="1"', "has 'class', which leaks its label"),
        ('lang="es"', 'lang="es" batch="b"', "attribute 'batch' leaks labels"),
        ("<documents>", "<flag/><documents>", "element 'flag' leaks labels"),
        ("<documents>", "<!-- spreader --><documents>", "text around the posts leaks labels"),
        ("</author>", "</author>    ", "text around the posts leaks labels"),
        ("</document>", "</document> ", "spacing leaks labels"),
        ("</documents>", "<document/></documents>", "number of posts"),
    ],
)
def test_label_correlated_markup_in_one_language_is_rejected(root, old, new, message):
    for (lang, author), label in read_hidden_labels(root).items():
        path = root / f"splits/test/input/{lang}/{author}.xml"
        if (lang, label) == ("es", "1"):
            path.write_text(path.read_text().replace(old, new))
    assert message in get_error_message(root)


def test_file_names_ordered_by_label_are_rejected(root):
    lines = sorted(read_lines(root / "splits/test/truth.jsonl"), key=lambda line: line["label"])
    for index, line in enumerate(lines):
        path = root / f"splits/test/input/{line['lang']}/{line['id']}.xml"
        line["id"] = path.rename(path.with_stem(f"u{index}")).stem
    write_lines(root / "splits/test/truth.jsonl", lines)
    assert "names or their order" in get_error_message(root)


@pytest.mark.parametrize("name", ["en/truth.txt", "en/.truth.txt.swp", "notes.xml"])
def test_extra_input_files_are_rejected(root, name):
    (root / "splits/test/input" / name).write_text("a:::1")
    assert "may hold only <lang>/<id>.xml" in get_error_message(root)


def test_inputs_and_truth_must_list_the_same_authors(root):
    next(root.glob("splits/test/input/en/*.xml")).unlink()
    assert "input/ has no file for 1 author" in get_error_message(root)


def test_hidden_author_in_train_is_rejected(root):
    feed = next(root.glob("splits/test/input/en/*.xml"))
    shutil.copy(feed, root / "train/en")
    with (root / "train/en/truth.txt").open("a") as file:
        file.write(f"{feed.stem}:::1\n")
    assert "Keep each author in one split" in get_error_message(root)


def test_renamed_hidden_feed_in_smoke_is_rejected(root):
    shutil.copy(next(root.glob("splits/test/input/en/*.xml")), next(root.glob("splits/smoke/input/en/*.xml")))
    assert "Keep each author in one split" in get_error_message(root)


def test_truth_without_languages_is_rejected(root):
    path = root / "splits/test/truth.jsonl"
    write_lines(path, [{"id": line["id"], "label": line["label"]} for line in read_lines(path)])
    assert "needs its author's 'lang'" in get_error_message(root)


def test_hidden_truth_in_resources_is_rejected(root):
    (root / "train/resources").mkdir()
    (root / "train/resources/en.txt").write_text(
        "".join(f"{author_key[1]}:::{label}\n" for author_key, label in read_hidden_labels(root).items())
    )
    assert "train/ has its labels in 'en.txt'" in get_error_message(root)


def test_renamed_hidden_feeds_in_train_are_rejected(root):
    for hidden, public in zip(root.glob("splits/test/input/*/*.xml"), root.glob("train/*/*.xml"), strict=True):
        shutil.copy(hidden, public)
    assert "train/ also has 80" in get_error_message(root)
