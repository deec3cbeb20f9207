import csv
import random
from collections import Counter

import pytest

from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.generic.table import prepare_table
from blindrun_tasks.sources.writers import builder
from blindrun_tasks.validation.label_leaks import CERTAIN_Z_SCORE, has_id_leak, has_order_leak
from tests.tasks.bundles import load_test_truth, read_directory, read_lines, write_lines

SORTED = [(number, f"text {number}", "yes" if number < 60 else "no") for number in range(200)]
MIXED = [(number, *row[1:]) for number, row in enumerate(random.Random(0).sample(SORTED, len(SORTED)))]


def save_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("key", "tweet", "class"), *rows])
    return path


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "bundle"


@pytest.fixture
def prepare(tmp_path, bundle):
    def prepare(rows=MIXED, output=bundle, **options):
        table_options = Options(text_column="tweet", label_columns=("class",), **options)
        return prepare_table(save_rows(tmp_path / "data.csv", rows), output, table_options)

    return prepare


def read_test_items(bundle):
    items, truth = read_lines(bundle / "splits/test/input/items.jsonl"), read_lines(bundle / "splits/test/truth.jsonl")
    return [item | line for item, line in zip(items, truth, strict=True)]


def test_default_holdout_is_stratified_and_loses_no_row(prepare, bundle):
    report = prepare()
    assert report.counts["test"] == {"yes": 12, "no": 28}
    assert report.counts["train"] == {"yes": 48, "no": 112}
    train = read_lines(bundle / "train/train.jsonl")
    assert Counter((line["text"], line["label"]) for line in train + read_test_items(bundle)) == Counter(
        row[1:] for row in MIXED
    )
    smoke = read_lines(bundle / "splits/smoke/input/items.jsonl")
    assert smoke
    assert {line["text"] for line in smoke} <= {line["text"] for line in train}
    assert load_test_truth(bundle).spec.positive == "yes"


def test_hidden_inputs_do_not_leak_labels(prepare, bundle):
    prepare(SORTED, test_share=0.5, slices=["key"])
    assert {tuple(item) for item in read_lines(bundle / "splits/test/input/items.jsonl")} == {("id", "text")}
    ids, labels = zip(*((line["id"], line["label"]) for line in read_test_items(bundle)), strict=True)
    assert not has_order_leak(labels, CERTAIN_Z_SCORE)
    assert not has_id_leak(ids, labels, CERTAIN_Z_SCORE)


def test_one_hidden_label_changes_every_id_and_the_seed(prepare, bundle, tmp_path):
    generated_values = []
    for label in ("yes", "no"):
        prepare(test=save_rows(tmp_path / "test.csv", [(1, "a", label), (2, "b", "no"), (3, "c", "yes")]))
        generated_values.append(
            {line["id"] for line in read_test_items(bundle)} | {(bundle / "splits/test/seed.txt").read_text()}
        )
    assert not generated_values[0] & generated_values[1]


def test_same_data_and_seed_give_same_bytes(prepare, tmp_path):
    for name, seed in (("a.zip", 0), ("b.zip", 0), ("b.zip", 0), ("c.zip", 1)):
        prepare(output=tmp_path / name, seed=seed)
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes() != (tmp_path / "c.zip").read_bytes()


def test_equal_texts_and_groups_stay_in_one_split(prepare, bundle):
    same_text_rows = [(f"x{number}", f" {text.upper()}", label) for number, text, label in MIXED]
    same_group_rows = [(f"x{number}", f"unlike {number}", label) for number, _, label in MIXED]
    report = prepare(MIXED + same_text_rows + same_group_rows, group_column="key")
    assert set(Counter(line["group"] for line in read_test_items(bundle)).values()) == {3}
    assert sum(report.counts["test"].values()) == 120
    assert "Kept the repeats of 200 texts; 0 with contradictory labels." in report.notices


def test_rare_label_is_in_both_splits(prepare):
    counts = prepare([*MIXED, (900, "r1", "rare"), (901, "r2", "rare")]).counts
    assert counts["train"]["rare"] == counts["test"]["rare"] == 1


def test_non_leaking_ids_are_kept(prepare, bundle):
    prepare(id_column="key")
    assert len(read_test_items(bundle)) == 40
    assert all(MIXED[int(line["id"])][1] == line["text"] for line in read_test_items(bundle))


@pytest.mark.parametrize(
    "rows",
    [
        SORTED,
        [(f"{number}-{label}", text, label) for number, text, label in MIXED],
        [(number, text, "yes" if number % 2 else "no") for number, text, _ in MIXED],
    ],
    ids=["sorted", "named", "alternating"],
)
def test_leaking_ids_are_replaced_and_accepted_only_as_source_ids(prepare, bundle, tmp_path, rows):
    assert any("ids leak the label" in notice for notice in prepare(rows, id_column="key").notices)
    public = read_lines(bundle / "train/train.jsonl") + read_test_items(bundle)
    assert not {line["id"] for line in public} & {str(row[0]) for row in rows}
    predictions = write_lines(
        tmp_path / "p", [{"key": line["source_id"], "class": line["label"]} for line in read_test_items(bundle)]
    )
    assert score(load_test_truth(bundle, accept_source_ids=True), predictions)[0].metrics["accuracy"].value == 1
    with pytest.raises(PredictionError, match="unknown ids"):
        score(load_test_truth(bundle), predictions)


def test_anomalies_are_kept_and_reported(prepare, tmp_path):
    test = save_rows(tmp_path / "test.csv", [(1, "text 1", "NO "), (2, "", "yes."), (3, "new", "maybe")])
    report = prepare(test=test)
    assert report.counts["test"] == {"no": 1, "yes": 1, "maybe": 1}
    for message in (
        "'NO' as the label 'no'",
        "'yes.' as the label 'yes'",
        "1 row with an empty text",
        "1 with contradictory",
        "also has 1 text",
        "'maybe'",
    ):
        assert message in " ".join(report.notices)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ((900, "a", ""), {}, r"no label in 1 row \(row 202\)"),
        ((900, "a", "#N/A"), {}, "instead of a label"),
        ((5, "a", "no"), {"id_column": "key"}, "repeats 1 id: '5'"),
        (("1.23457E+18", "a", "no"), {"id_column": "key"}, "spreadsheet has rounded"),
        ((900, "a", "no"), {"positive": ("hate",)}, "not among the labels"),
        ((900, "a", "no"), {"test_share": 20}, "between 0 and 1"),
        ((900, "a", "no"), {"encoding": "latin-99"}, "no encoding"),
    ],
)
def test_invalid_input_leaves_existing_bundle_unchanged(prepare, bundle, row, options, message):
    prepare()
    before = read_directory(bundle)
    with pytest.raises(InputError, match=message):
        prepare([*MIXED, row], **options)
    assert read_directory(bundle) == before


def test_write_failure_leaves_no_files(prepare, tmp_path, monkeypatch):
    def fail(bundle):
        raise OSError("No space left on device")

    prepare()
    before = read_directory(tmp_path)
    monkeypatch.setattr(builder, "check_bundle", fail)
    with pytest.raises(OSError, match="No space"):
        prepare(seed=1)
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize(("prepared", "file"), [(False, "notes.txt"), (True, "README.md"), (True, "train/lexicon.txt")])
def test_user_files_in_output_are_not_overwritten(prepare, bundle, prepared, file):
    prepare() if prepared else bundle.mkdir()
    (bundle / file).write_text("local edit")
    with pytest.raises(InputError, match="was not replaced"):
        prepare()
    assert (bundle / file).read_text() == "local edit"


def test_hyphens_and_underscores_between_words_make_no_new_label(prepare):
    spellings = ["not rude", "not rude", "Not-Rude", "not_rude", "1", "-1"]
    report = prepare([(number, f"text {number}", spellings[number % 6]) for number in range(120)])
    assert set(report.counts["test"]) == {"not rude", "1", "-1"}


def test_duplicate_row_counts_once(prepare):
    number, text, label = MIXED[3]
    report = prepare([*MIXED, (number, f"{text} ", label.upper())], id_column="key")
    assert sum(report.counts["train"].values()) + sum(report.counts["test"].values()) == len(MIXED)
    assert "Skipped 1 row of 'data.csv' (row 202)" in " ".join(report.notices)


@pytest.mark.parametrize("cell", ["", "#N/A"])
def test_map_hint_for_unlabelled_rows_works(prepare, cell):
    with pytest.raises(InputError, match=f"adding '{cell}=' to --map"):
        prepare([*MIXED, (900, "a", cell)])
    assert "Skipped 1 row" in " ".join(prepare([*MIXED, (900, "a", cell)], label_map=(f"{cell}=",)).notices)


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_rows_that_the_map_removes_are_reported_apart_from_unlabelled_rows(prepare, kind):
    rows = [(number, text, str(index % 2)) for index, (number, text, _) in enumerate(MIXED)]
    report = prepare([*rows, (900, "a", "?"), (901, "b", ""), (902, "c", "?")], label_map=("?=", "="), kind=kind)
    assert [notice for notice in report.notices if notice.startswith("Skipped")] == [
        "Skipped 2 rows of 'data.csv' whose label --map removes (row 202, 204).",
        "Skipped 1 row of 'data.csv' without a label (row 203).",
    ]


def test_spellings_of_a_slice_are_one_slice(prepare, bundle):
    sites = ["Twitter", "twitter ", "Twitter", "Forum"]
    prepare([(sites[number % 4], text, label) for number, text, label in MIXED], slices=["key"])
    assert {line["key"] for line in read_test_items(bundle)} == {"Twitter", "Forum"}


def test_encoding_option_does_not_affect_unicode_files(prepare, bundle, tmp_path):
    (test := tmp_path / "test.csv").write_text("tweet;class\nsüß;no\ngemein;yes\n", encoding="cp1252")
    prepare([*MIXED, (900, "schön", "no")], test=test, encoding="cp1252")
    assert {"süß", "schön"} <= {
        line["text"] for line in read_test_items(bundle) + read_lines(bundle / "train/train.jsonl")
    }
