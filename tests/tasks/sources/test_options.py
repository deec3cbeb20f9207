"""The options that the text sources share, on a table."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare, preview_table
from tests.tasks.bundles import load_test_truth, read_lines
from tests.tasks.sources.synthetic_corpora import read_labelled_items, save_lines, save_table

ROWS = [
    (n, f"text {n}", ("hate", "rude", "fine", "spam")[n * n % 7 % 4], ("", "NULL", "a", "b")[n % 4]) for n in range(40)
]
HEADER = ("post_id", "text", "label", "Who is it for?")
TEST_ROWS = [(71, "one", "hate"), (72, "two", "fine"), (73, "three", "rude")]


def prepare_rows(directory, **options):
    return prepare("table", save_table(directory / "data.csv", [HEADER, *ROWS]), directory / "out", Options(**options))


def count_labels(report):
    return {label: count + report.counts["test"].get(label, 0) for label, count in report.counts["train"].items()}


def test_labels_are_merged_and_renamed(tmp_path):
    before = count_labels(prepare_rows(tmp_path))
    assert load_test_truth(tmp_path / "out").spec.positive is None
    after = count_labels(prepare_rows(tmp_path, label_map=("HATE=1", "rude=1", "fine=0")))
    assert after == {"1": before["hate"] + before["rude"], "0": before["fine"]}
    assert load_test_truth(tmp_path / "out").spec.positive == "1"


def test_labels_can_be_swapped_and_skipped(tmp_path):
    before = count_labels(prepare_rows(tmp_path))
    report = prepare_rows(tmp_path, label_map=("hate=fine", "fine=hate", "rude="))
    assert count_labels(report) == {"fine": before["hate"], "hate": before["fine"]}
    assert any(notice.startswith(f"Skipped {before['rude']} rows") for notice in report.notices)


def test_label_columns_become_tracks(tmp_path):
    prepare_rows(tmp_path, label_columns=HEADER[2:], positive=("b",))
    spec = load_test_truth(tmp_path / "out").spec
    assert [(track.name, track.positive) for track in spec.tracks] == [("label", None), ("Who-is-it-for", "b")]
    train, hidden = read_lines(tmp_path / "out/train/train.jsonl"), read_labelled_items(tmp_path / "out")
    targets = {line["text"]: line["label"] for line in train + hidden if line["track"] != "label"}
    assert targets == {row[1]: row[3] for row in ROWS if row[3] in ("a", "b")}
    assert not {line["text"] for line in train} & {line["text"] for line in hidden}


def test_zero_test_share_writes_no_test_split(tmp_path):
    assert sum(prepare_rows(tmp_path, test_share=0).counts["train"].values()) == 40
    with open_bundle(tmp_path / "out") as bundle:
        assert list(bundle.spec.splits) == ["smoke"]


@settings(max_examples=25)
@given(st.permutations(TEST_ROWS), st.sampled_from(["id", "text", "headerless", "bare"]))
def test_truth_in_any_order_is_joined_with_texts(tmp_path_factory, shuffled, form):
    directory = tmp_path_factory.mktemp("releases")
    truth = {
        "id": [("Label", "Post ID"), *((label, f"{id_}.0") for id_, _, label in shuffled)],
        "text": [("text", "label"), *(row[1:] for row in shuffled)],
        "headerless": [row[::2] for row in shuffled],
        "bare": [row[2:] for row in TEST_ROWS],
    }[form]
    test = save_table(directory / "test.csv", [HEADER[:2], *(row[:2] for row in TEST_ROWS)])
    prepare_rows(directory, test=test, truth=save_table(directory / "truth.csv", truth))
    assert {(line["text"], line["label"]) for line in read_labelled_items(directory / "out")} == {
        row[1:] for row in TEST_ROWS
    }


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (["id,label", "71,hate", "72,fine", "99,fine"], r"lacks 1 id \('73'\) and adds 1 id \('99'\)"),
        (["id,label", "71,hate", "72,fine", "72,hate", "73,fine"], "a repeated id"),
        (["id,text,label", "71,x,hate", "72,y,fine", "73,z,fine"], "a different text"),
        (["key,label", "73,hate", "72,fine", "71,fine"], "Name the ids with --id"),
        (["hate", "fine"], "equally long"),
        (["id,label", "73,hate", "71,", "72,fine"], r"'truth.csv' has no label in 1 row \(row 3\)"),
    ],
)
def test_mismatched_truth_is_rejected(tmp_path, truth, message):
    test = save_table(tmp_path / "test.csv", [HEADER[:2], *(row[:2] for row in TEST_ROWS)])
    with pytest.raises(InputError, match=message):
        prepare_rows(tmp_path, test=test, truth=save_lines(tmp_path / "truth.csv", truth))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_map": ("hate",)}, "as OLD=NEW"),
        ({"label_map": ("hat=1",)}, "no row has that label"),
        ({"label_map": ("hate=1", "Hate=0")}, "two new labels"),
        ({"label_map": ("hate=fine", "rude=fine")}, "a task needs two"),
        ({"positive": ("hate", "rude")}, "a track has one"),
        ({"slices": ("lang",)}, "no column 'lang'"),
        ({"group_column": "author"}, "no column 'author'"),
        ({"group_column": "label"}, "Too few groups"),
    ],
)
def test_invalid_option_is_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        prepare_rows(tmp_path, **options)


def test_training_data_is_rejected_as_test_set(tmp_path):
    with pytest.raises(InputError, match=r"also has 40 texts of the split 'test' \(100%\)"):
        prepare_rows(tmp_path, test=tmp_path / "data.csv")


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a.xlsx", ",")])
@pytest.mark.parametrize("title_rows", [[], [("Survey of posts",), ()], [("Survey", "2024")]])
@pytest.mark.parametrize("header", [("Tweet ID", "Class", "Tweet"), ("nr_id", "Urteil", "Beitrag")])
def test_preview_finds_header_and_guesses_columns(tmp_path, name, separator, title_rows, header):
    rows = [[str(n), label, f"{text}, and; more"] for n, text, label, _ in ROWS]
    preview = preview_table(save_table(tmp_path / name, [*title_rows, header, *rows], delimiter=separator), rows=2)
    assert preview.columns == list(header)
    assert preview.rows == rows[:2]
    assert preview.row_count == 40
    assert preview.guesses == dict(zip(("id", "label", "text"), header, strict=True))


def test_preview_shows_nested_fields_as_json(tmp_path):
    lines = [json.dumps({"text": text, "label": n % 2, "user": {"id": n}}) for n, text, *_ in ROWS]
    preview = preview_table(save_lines(tmp_path / "a.jsonl", lines), rows=1)
    assert preview.columns == ["label", "text", "user"]
    assert preview.rows == [["0", "text 0", '{"id": 0}']]
    assert preview.guesses["id"] is None


@pytest.mark.parametrize(("lines", "message"), [([], "is empty"), (["text,label"], "no rows"), (["a"], "no header")])
def test_preview_rejects_file_without_table(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        preview_table(save_lines(tmp_path / "a.csv", lines))


@pytest.mark.parametrize("name", ["Final label", "Urteil"])
def test_preview_guesses_label_column_with_spelling_variants(tmp_path, name):
    labels = ["rude", "Rude", "not rude", "Not-rude", "NOT RUDE"]
    rows = [(n, text, "abc"[n % 3], labels[n % 5] if n else "") for n, text, *_ in ROWS]
    preview = preview_table(save_table(tmp_path / "a.xlsx", [("Nr.", "Comment text", "Site", name), *rows]))
    assert preview.guesses == {"id": "Nr.", "text": "Comment text", "label": name}


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_missing_column_error_lists_header_not_title(tmp_path, name):
    rows = [("Survey, May", "", ""), ("Nr", "Beitrag", "Urteil"), *((n, "a, b", "x") for n in range(9))]
    with pytest.raises(InputError, match="Its header has 'Nr', 'Beitrag', 'Urteil'"):
        prepare("table", save_table(tmp_path / name, rows, delimiter=";"), tmp_path / "out", Options())
