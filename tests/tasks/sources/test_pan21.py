import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import format_feed, read_feed
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import load_test_truth, read_directory
from tests.tasks.pan_files import generate_author_id, read_hidden_labels, write_prediction_files, write_release

SMALL_SIZES = {"en": 6, "es": 6}


def prepare_pan21(path, output, **options):
    return prepare("pan21", path, output, Options(**options))


def test_holdout_is_stratified_and_inputs_omit_label(tmp_path):
    labels = write_release(tmp_path / "release")
    report = prepare_pan21(tmp_path / "release", bundle := tmp_path / "b")
    hidden = read_hidden_labels(bundle)
    assert report.counts["train"] == {"0": 32, "1": 32}
    assert hidden.items() <= labels.items()
    assert set(Counter((lang, label) for (lang, _), label in hidden.items()).values()) == {4}
    inputs = read_directory(bundle / "splits/test/input")
    assert set(inputs) == {f"{lang}/{author}.xml" for lang, author in hidden}
    for name, content in inputs.items():
        original = (tmp_path / "release" / name).read_text() + "\n"
        assert content.decode() == original.replace(' class="0"', "").replace(' class="1"', "")
    for lang in ("en", "es"):
        lines = (bundle / f"train/{lang}/truth.txt").read_text().split()
        assert set(lines) == {f"{key[1]}:::{y}" for key, y in labels.items() if key[0] == lang and key not in hidden}
        author, label = lines[0].split(":::")
        assert f'class="{label}"' in (bundle / f"train/{lang}/{author}.xml").read_text()
    prepare_pan21(tmp_path / "release", tmp_path / "other", seed=1)
    assert read_hidden_labels(tmp_path / "other") != hidden


def test_zip_of_windows_files_gives_same_bundle(tmp_path):
    write_release(release := tmp_path / "packed/release", SMALL_SIZES)
    prepare_pan21(release, tmp_path / "clean")
    for path in release.glob("*/*"):
        lines = path.read_text().split("\n")
        text = "\r\n".join(lines if path.suffix == ".xml" else ["", *reversed(lines)]).replace(":::", " ::: ")
        path.write_bytes(text.encode("utf-8-sig"))
    (release / "en/._a.xml").write_bytes(b"\0\5")
    (release / "README.txt").write_text("Lines are id:::label")
    prepare_pan21(shutil.make_archive(tmp_path / "release", "zip", tmp_path / "packed"), tmp_path / "zipped")
    assert read_directory(tmp_path / "zipped") == read_directory(tmp_path / "clean")


@pytest.mark.parametrize("name", ["{lang}/truth.txt", "{lang}.txt", "truth-{lang}.txt", "all.txt"])
def test_test_set_and_truth_can_be_separate_releases(tmp_path, name):
    write_release(tmp_path / "training", SMALL_SIZES)
    labels = write_release(tmp_path / "test", SMALL_SIZES, labelled=False)
    with pytest.raises(InputError, match="--truth"):
        prepare_pan21(tmp_path / "training", tmp_path / "b", test=tmp_path / "test")
    for (lang, author), label in labels.items():
        (path := tmp_path / "gold" / name.format(lang=lang)).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(f"{author}:::{label}\n")
    truth = path if name == "all.txt" else tmp_path / "gold"
    prepare_pan21(tmp_path / "training", tmp_path / "b", test=tmp_path / "test", truth=truth)
    assert read_hidden_labels(tmp_path / "b") == labels


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        (lambda release, lang, number: f"{release}-{lang}-{number}", "leak the label"),
        (lambda release, lang, number: generate_author_id(release, number), "used twice"),
    ],
)
def test_leaking_or_duplicate_ids_are_replaced_and_accepted_as_source_ids(tmp_path, name, reason):
    write_release(tmp_path / "training", SMALL_SIZES)
    labels = write_release(tmp_path / "test", name=name)
    report = prepare_pan21(tmp_path / "training", tmp_path / "b", test=tmp_path / "test")
    assert any(reason in notice for notice in report.notices)
    assert read_hidden_labels(tmp_path / "b").keys().isdisjoint(labels)
    [result] = score(
        load_test_truth(tmp_path / "b", accept_source_ids=True), write_prediction_files(tmp_path / "p", labels)
    )
    assert result.metrics["mean_accuracy"].value == 1


def test_leaking_post_count_is_rejected_without_posts_option(tmp_path):
    write_release(tmp_path / "release", posts=lambda label: 2 + label)
    with pytest.raises(InputError, match="--posts 2"):
        prepare_pan21(tmp_path / "release", tmp_path / "b", test_share=0.5)
    prepare_pan21(tmp_path / "release", tmp_path / "b", test_share=0.5, posts=2)
    assert {len(read_feed(path)[1]) for path in (tmp_path / "b").rglob("*.xml")} == {2}


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("truth.txt", lambda text: text.replace(":::0", ":::1", 1), "class attribute contradicts"),
        ("truth.txt", lambda text: text + text.split()[0], "already has a label in 1 row .row 7"),
        ("truth.txt", lambda text: text + "nobody:::1", "without an XML file .'nobody'"),
        ("truth.txt", lambda text: text.partition("\n")[2], "no label for 1 author"),
        ("truth.txt", lambda text: text.replace(":::1", ":::2"), "Use 0 or 1"),
        ("truth.txt", lambda text: text.replace(":::", ","), "ID:::LABEL"),
        ("*.xml", lambda text: text[:-20], "not well-formed"),
        ("*.xml", lambda text: text.replace('"en"', '"es"'), "matches its directory"),
        ("*.xml", lambda text: '<author id="a" type="0"/>', "not an author's feed"),
        ("*.xml", lambda text: '<!DOCTYPE a [<!ENTITY x "y">]>' + text, "declares XML entities"),
    ],
)
def test_invalid_release_is_rejected_and_writes_nothing(tmp_path, name, corrupt, message):
    write_release(tmp_path / "release", SMALL_SIZES)
    path = next((tmp_path / "release/en").glob(name))
    path.write_text(corrupt(path.read_text()))
    with pytest.raises(InputError, match=message):
        prepare_pan21(tmp_path / "release", tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_mixed_releases_are_rejected(tmp_path):
    write_release(training := tmp_path / "both/training", SMALL_SIZES)
    write_release(tmp_path / "both/test", SMALL_SIZES)
    with pytest.raises(InputError, match="two directories"):
        prepare_pan21(tmp_path / "both", tmp_path / "b")
    with pytest.raises(InputError, match="Both releases have 12 authors"):
        prepare_pan21(training, tmp_path / "b", test=training)


@given(st.lists(st.text(st.sampled_from("]>&<![ \n\té😀a\x85")) | st.just("]]>]]>")))
def test_feed_round_trips(tmp_path_factory, posts):
    path = tmp_path_factory.getbasetemp() / "feed.xml"
    path.write_bytes(format_feed("en", posts).encode())
    assert read_feed(path)[1] == posts
