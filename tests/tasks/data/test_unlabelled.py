"""Converting a user's table to a system's input."""

import csv
import json
import random

import pytest

from blindrun_tasks.data.unlabelled import write_unlabelled_items
from blindrun_tasks.errors import InputError


def convert(directory, rows, **options):
    with (directory / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    warnings = write_unlabelled_items(directory / "table.csv", directory / "input", **options)
    return [json.loads(line) for line in (directory / "input/items.jsonl").read_text().splitlines()], warnings


def test_texts_are_preserved_and_labels_are_left_out(tmp_path):
    rng = random.Random(0)
    texts = ["a" + "".join(rng.choices('ab ,;"\t\né中\u2028', k=20)) + "z" for _ in range(200)]
    items, warnings = convert(tmp_path, [["label", "Text"], *(["yes", text] for text in texts)], fields=["lang"])
    assert items == [{"id": str(number), "text": text, "lang": ""} for number, text in enumerate(texts, 1)]
    assert "no column 'lang'" in warnings[0]


def test_fields_are_stripped_and_empty_texts_are_reported(tmp_path):
    items, warnings = convert(tmp_path, [["id", "text", "lang"], ["a", "x", "en "], ["b", "", "de"]], fields=["lang"])
    assert [item["lang"] for item in items] == ["en", "de"]
    assert warnings == ["The text is empty in 1 row (row 3)."]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "text"], ["a", "x"], ["a", "y"]], "a repeated id"),
        ([["id", "text"], ["", "x"]], "no id"),
        ([["id", "tweet"], ["a", "x"]], "has no column"),
    ],
)
def test_invalid_table_is_rejected(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        convert(tmp_path, rows)
