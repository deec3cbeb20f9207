"""The polars readers of large files give what the general readers give."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table, uniform
from blindrun_tasks.formats.tables.cells import is_series, parse_numbers
from blindrun_tasks.scoring import score
from tests.tasks.bundles import generate_truth, load_test_truth, write_lines, write_manual_bundle

SCHEMA = TableSchema(
    [
        Column("id"),
        Column("label"),
        Column("score", required=False, keeps_floats=True),
        Column("track", required=False),
    ],
    headerless_keys=("id", "label", "score"),
)
JSON_VALUES = [
    *('"a"', '""', '" b\\u00fc\\n"', '"a:b"', '"\\""', '"\\ud800"', '"\\ud83d\\ude00"', '"\t"', '"{"', '"0.5"'),
    *("1", "-0", "1.0", "1e18", "1e999", "0.1", "1" * 30, "NaN", "true", "null", "[1]", "{}", "01", '1, "track": 2'),
]
CSV_CELLS = ["a", "", " a", "a ", '"a"', '"a,b"', 'a"', "\ufeffa", "x^", "a,b", "\n", "\0", "#", "1_0", "5%", "é\r"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "file"


def read_in_blocks(path, block_characters):
    """Return the table's content or the error message, and whether polars has read it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uniform, "BLOCK_CHARACTERS", block_characters)
        try:
            table = read_table(path, SCHEMA)
        except InputError as error:
            return str(error), False
    is_columnar, scores = is_series(table.get_cells("id")), parse_numbers(table.get_cells("score"))
    columns = {**table.columns, "score": scores.tobytes() if np.isfinite(scores).all() else str(scores)}
    return (columns, list(table.rows), table.warnings, table.header_names), is_columnar


def compare_readers(path, lines):
    path.write_bytes("".join(lines).encode())
    actual, is_columnar = read_in_blocks(path, 64)
    assert actual == read_in_blocks(path, 1 << 20)[0]
    return is_columnar


@pytest.mark.parametrize("label", ['"yes"', "1", "true"])
@pytest.mark.parametrize("field", ["id", "label", "score", "other"])
def test_irregular_json_value_gives_same_result(path, label, field):
    def format_line(**values):
        values = {"id": "7", "label": label, "score": "0.25", "other": '"x"'} | values
        return "{" + ", ".join(f'"{name}": {value}' for name, value in values.items()) + "}\n"

    assert compare_readers(path, [format_line()] * 5)
    for value in JSON_VALUES:
        compare_readers(path, [format_line()] * 3 + [format_line(**{field: value}), format_line()])


@settings(max_examples=150)
@given(
    st.sampled_from(["id,label,score\n", "\ufeffx,label,id\r\n", "", "Title\nid,label,score\n"]),
    st.lists(st.sampled_from(CSV_CELLS), min_size=3, max_size=3).map(",".join)
    | st.sampled_from(["", ",,", "id,label,score", "a,b", *(f"{cell},1,0.5" for cell in CSV_CELLS)]),
    st.integers(0, 12),
    st.sampled_from(["", "\n", "\n\n"]),
)
def test_irregular_csv_line_gives_same_result(path, header, line, index, ending):
    lines = [f"n{number},1,0.{number}" for number in range(12)]
    assert compare_readers(path, [header, "\n".join(lines), "\n"]) != header.startswith("Title")
    compare_readers(path, [header, "\n".join([*lines[:index], line, *lines[index:]]), ending])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_scores_and_replicates_are_identical(tmp_path, monkeypatch, suffix):
    lines = [
        line | {"group": f"g{index % 7}" if index % 3 else "", "lang": "zäa"[index % 3]}
        for index, line in enumerate(generate_truth())
    ]
    bundle = write_manual_bundle(tmp_path / "bundle", lines, slices=["lang"])
    rows = [{"id": f"{line['id']} ", "label": lines[index // 2]["label"]} for index, line in enumerate(reversed(lines))]
    path = write_lines(tmp_path / f"predictions.{suffix}", rows)
    if suffix == "csv":
        path.write_text("id,label\n" + "".join(f"{row['id']},{row['label']}\n" for row in rows))
    truths = [load_test_truth(bundle)]
    [expected] = score(truths[0], path)
    monkeypatch.setattr(uniform, "BLOCK_CHARACTERS", 200)
    truths.append(load_test_truth(bundle))
    assert [is_series(track.id_index.ids) for truth in truths for track in truth.tracks.values()] == [False, True]
    for truth in truths:
        [actual] = score(truth, path)
        assert json.dumps(actual.serialise_detail()) == json.dumps(expected.serialise_detail())
        np.testing.assert_equal(actual.replicates, expected.replicates)


def test_scoring_a_small_text_file_does_not_import_polars(tmp_path):
    bundle = write_manual_bundle(tmp_path, generate_truth())
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "blindrun",
        "score",
        bundle,
        bundle / "splits/test/truth.jsonl",
    ]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "numpy" in imports
    assert "polars" not in imports
