import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import Item, read_items


@given(
    items=st.lists(st.builds(Item, id=st.text(), text=st.text(), track=st.none() | st.text()), min_size=1),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    line_end=st.sampled_from(["\n", "\r\n", "\n \n"]),
)
def test_items_round_trip(tmp_path_factory, items, encoding, line_end):
    directory = tmp_path_factory.mktemp("items")
    lines = line_end.join(json.dumps(vars(item), ensure_ascii=False) for item in items)
    (directory / "items.jsonl").write_bytes(lines.encode(encoding))
    assert read_items(directory) == items


def test_empty_file_is_rejected(tmp_path):
    (tmp_path / "items.jsonl").write_text("\n")
    with pytest.raises(BaselineError, match="is empty"):
        read_items(tmp_path)


def test_long_numeric_id_is_preserved(tmp_path):
    (tmp_path / "items.jsonl").write_text('{"id": 1234567890123456789012, "text": "a"}')
    assert read_items(tmp_path) == [Item("1234567890123456789012", "a")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"id": "2", "te', "line 2 is not a JSON object"),
        (b"[" * 5000, "line 2 is not a JSON object"),
        (b'{"id": "2", "text": null}', 'line 2 needs a string as its "text"'),
        (b'{"id": "2", "text": "caf\xe9"}', "not UTF-8"),
    ],
    ids=["truncated", "nested", "no text", "latin-1"],
)
def test_invalid_line_is_rejected_with_cause(tmp_path, line, message):
    (tmp_path / "items.jsonl").write_bytes(b'{"id": "1", "text": "a"}\n' + line)
    with pytest.raises(BaselineError, match=message):
        read_items(tmp_path)
