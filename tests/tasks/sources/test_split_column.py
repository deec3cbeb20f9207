"""`prepare table` on a table that assigns its rows to training, development and test data."""

import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.sources.synthetic_corpora import generate_remarks, read_labelled_items, save_table

ROWS = generate_remarks(40, "row")
PARTS = ["train"] * 22 + ["dev"] * 6 + ["test"] * 12


@pytest.fixture
def prepare_columns(tmp_path):
    def prepare_columns(columns, **options):
        rows = [(*row, *cells) for row, *cells in zip(ROWS, *columns.values(), strict=True)]
        path = save_table(tmp_path / "data.csv", [("text", "label", *columns), *rows])
        report = prepare("table", path, tmp_path / "bundle", Options(**options))
        return [sum(report.counts.get(part, {}).values()) for part in ("train", "dev", "test")], report.notices

    return prepare_columns


@pytest.mark.parametrize(
    ("name", "spellings", "options"),
    [
        ("split", {}, {}),
        ("Data Set", {"train": "Training ", "dev": "validation", "test": "TEST"}, {}),
        ("use", {"dev": "val"}, {"split_column": "Use"}),
    ],
)
def test_split_column_is_kept(prepare_columns, tmp_path, name, spellings, options):
    counts, notices = prepare_columns({name: [spellings.get(part, part) for part in PARTS]}, **options)
    assert counts == [22, 6, 12]
    assert f"Kept the split of the column {name!r}" in " ".join(notices)
    assert {item["text"] for item in read_labelled_items(tmp_path / "bundle")} == {text for text, _ in ROWS[28:]}


def test_test_share_draws_a_new_split_with_a_notice(prepare_columns):
    counts, notices = prepare_columns({"split": PARTS}, test_share=0.2)
    assert counts == [32, 0, 8]
    assert "Did not use the column 'split'" in " ".join(notices)


def test_column_with_other_values_is_ignored(prepare_columns):
    assert prepare_columns({"fold": range(40), "dataset": ["news", "test"] * 20})[0] == [32, 0, 8]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"split": ["", *PARTS[1:]]}, {}, r"unknown value of 'split' \(''\) in 1 row \(row 2\)"),
        ({"split": ["train", "held out"] * 20}, {}, "unknown value of 'split' .'held out'. in 20 rows"),
        ({"split": PARTS, "old split": PARTS[::-1]}, {}, "Several columns could be the split: 'split', 'old split'"),
        ({"split": PARTS}, {"split_column": "part"}, "no other column 'part'"),
        ({"split": PARTS}, {"split_column": "split", "test_share": 0.5}, "cannot be combined"),
        ({"split": ["test"] * 40}, {"split_column": "split"}, "no row to train"),
    ],
)
def test_ambiguous_split_is_rejected(prepare_columns, columns, options, message):
    with pytest.raises(InputError, match=message):
        prepare_columns(columns, **options)
