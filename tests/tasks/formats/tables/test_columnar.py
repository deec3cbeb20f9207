import io
import json
import random

import polars as pl
import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.validation.nested_files import FileWalker

ALL_COLUMNS = TableSchema([], select_extra=list)
WRITERS = ["write_parquet", "write_ipc", "write_ipc_stream"]


@pytest.mark.parametrize("writer", WRITERS)
def test_cells_are_read_as_csv_would_have_them(tmp_path, writer):
    frame = pl.DataFrame(
        {
            "text": ["süß", None],
            "^id.*$": [2**62 + 1, None],
            "label": pl.Series(["a", "b"], dtype=pl.Categorical),
            "flag": [True, False],
            "number": [1.0, float("nan")],
            "single": pl.Series([0.1, 2], dtype=pl.Float32),
            "spans": [[[0, 3]], []],
            "votes": [{"süß": 0.5}, None],
            "__index_level_0__": [7, 3],
        }
    )
    getattr(frame, writer)(tmp_path / "file")
    table = read_table((tmp_path / "file").rename(tmp_path / "a[1]*"), ALL_COLUMNS)
    assert list(table.rows) == [1, 2]
    assert table.extra_columns == {
        "text": ["süß", ""],
        "^id.*$": [str(2**62 + 1), ""],
        "label": ["a", "b"],
        "flag": ["true", "false"],
        "number": ["1", ""],
        "single": ["0.1", "2"],
        "spans": ["[[0, 3]]", "[]"],
        "votes": ['{"süß": 0.5}', ""],
    }


def test_class_names_and_named_range_index_are_read_from_metadata(tmp_path):
    class_label = {"names": ["none", "hate"], "_type": "ClassLabel"}
    features = {"label": class_label, "tags": {"feature": class_label, "_type": "List"}}
    index = {"kind": "range", "name": "id", "start": 10, "stop": 14, "step": 2}
    metadata = {"huggingface": {"info": {"features": features}}, "pandas": {"index_columns": [index]}}
    pl.DataFrame({"label": [1, 0], "tags": [[0], [0, 1]]}).write_parquet(
        tmp_path / "file", metadata={key: json.dumps(value) for key, value in metadata.items()}
    )
    table = read_table(tmp_path / "file", TableSchema([Column("id"), Column("label"), Column("tags")]))
    assert table.columns == {"id": ["10", "12"], "label": ["1", "0"], "tags": ["[0]", "[0, 1]"]}
    assert table.class_names == {"label": ["none", "hate"], "tags": ["none", "hate"]}


@pytest.mark.parametrize(
    "column",
    [pl.Series([[None] * 20_000], dtype=pl.List(pl.Int8)), pl.Series(["x" * 200_000]), pl.Series([["x" * 2000] * 100])],
    ids=["values", "page", "dictionary in a list"],
)
def test_parquet_that_expands_past_max_bytes_is_rejected(tmp_path, column):
    pl.DataFrame({"text": column}).write_parquet(tmp_path / "file", statistics=False)
    with pytest.raises(InputError, match="decompresses to more than 100,000 bytes"):
        read_table(tmp_path / "file", TableSchema([Column("text")], max_bytes=100_000))


@pytest.mark.parametrize("writer", WRITERS)
def test_truncated_file_is_rejected(tmp_path, writer):
    getattr(pl.DataFrame({"text": list(map(str, range(200)))}), writer)(stream := io.BytesIO())
    for size in random.Random(0).sample(range(8, len(stream.getvalue()) - 64), 10):
        (tmp_path / "file").write_bytes(stream.getvalue()[:size])
        with pytest.raises(InputError, match=r"damaged|no rows"):
            read_table(tmp_path / "file", ALL_COLUMNS)


def test_leak_check_reads_parquet_rows(tmp_path):
    pl.DataFrame({"id": [4], "text": ["a hidden text"]}).write_parquet(tmp_path / "a.parquet")
    walker = FileWalker()
    contents = [json.loads(file.path.read_text()) for file in walker.walk("a.parquet", tmp_path / "a.parquet")]
    assert contents == [{"id": "4", "text": "a hidden text"}]
    assert not walker.incomplete
