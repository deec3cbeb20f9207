import bz2
import csv
import gzip
import json
import lzma
import zipfile
from compression import zstd

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_archive
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.formats.tables.text import open_text

SCHEMA = TableSchema([Column("text"), Column("label")])
EXPECTED_COLUMNS = {"text": ["süß, oder?", "two"], "label": ["1", "0"]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "file"


def read_content(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, SCHEMA)


def write_workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"süß, oder?",1\ntwo,0',
        "\ufeffText;LABEL\r\nsüß, oder?;1\r\n;\r\n\r\ntwo;0\r\n",
        "sep=|\nlabel|text\r1|süß, oder?\r0|two\r",
        "My export, May\n\n\ttext\tlabel\t\n0\tsüß, oder?\t1\t\n1\ttwo\t0\t\n",
        'label, text\n1, "süß, oder?"\nlabel, text\n0, two\n',
        "text\tlabel\r\nsüß, oder?\t1\r\ntwo\t0\r\n".encode("utf-16"),
        '{"text": "süß, oder?", "label": 1.0}\r\n\r\n{"label": "0", "text": "two", "x": [1]}',
        '[\n {"Text": "süß, oder?", "label": 1},\n {"Text": "two", "label": 0}\n]',
    ],
)
def test_file_variants_give_same_columns(path, content):
    assert read_content(path, content).columns == EXPECTED_COLUMNS


def test_workbook_is_read_from_sheet_with_required_columns(path):
    write_workbook(
        path, [["notes"]], [["Title"], [], [None, "Text", "Label"], [None, "süß, oder?", 1], [None, "two", 0.0]]
    )
    table = read_table(path, SCHEMA)
    assert table.columns == EXPECTED_COLUMNS
    assert table.rows == [4, 5]


def test_two_matching_sheets_are_rejected(path):
    write_workbook(path, *[[["text", "label"], ["a", 1]]] * 2)
    with pytest.raises(InputError, match="several sheets"):
        read_table(path, SCHEMA)


def test_invalid_first_line_of_jsonl_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"Line 1 of 'a\.jsonl'"):
        read_content(tmp_path / "a.jsonl", '# exported\n{"text": "a", "label": 1}')


def test_shared_string_expansion_over_limit_is_rejected(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/workbook.xml", "")
        book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>")
        book.writestr("xl/worksheets/sheet1.xml", "<sheetData>" + '<row><c t="s"><v>0</v></c></row>' * 1000)
    with pytest.raises(InputError, match="too large"):
        read_table(path, SCHEMA)


def test_distant_cell_is_rejected_before_allocation(path):
    book = write_workbook(path, [["text", "label"]])
    book.worksheets[1]["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="cell far outside"):
        read_table(path, SCHEMA)


@pytest.mark.parametrize("texts", [['"open', "middle", "end"], ['"open', "middle", 'shut"'], ['"a" b', "c", "d"]])
def test_unmatched_quotes_in_unquoted_tsv_lose_no_row(path, texts):
    table = read_content(path, "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))
    assert table.columns["text"] == texts
    assert "quotes do not pair up" in table.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        ("text,label\n", "no rows"),
        ("tweet;label\na;1", "no column 'text'. Its header has 'tweet', 'label'"),
        ("text,label,label\na,1,0", "several columns"),
        ("text,label\na,1\nb, c,0", "Row 3 .* more cells"),
        ('text,label\na,1\n"b, c,0\nd,1', "from line 3"),
        ("text,label\nsüß,1".encode("cp1252"), "--encoding"),
        ('{"text": "a", "label": 1}\n{"text": "b", "lab', "Line 2"),
        ('{"text": "a", "label": [1]}', "a list or an object"),
        ('{"text": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: ascii(value[:25]),
)
def test_invalid_table_error_names_cause(path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(path, content)


TEXTS = st.text(st.sampled_from("ab ,;|\t\n\"'\\é😀\u2028"), max_size=8).map(lambda text: f"<{text}>")
TABLES = st.lists(st.tuples(TEXTS, st.sampled_from(["0", "1", "NULL"])), min_size=1, max_size=8)


@given(TABLES, st.sampled_from([",", ";", "|", "\t", "jsonl"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_rows_round_trip(path, rows, delimiter, encoding):
    # Such a cell can be identical to rows of an unquoted file, which is the more likely interpretation.
    assume(delimiter != "\t" or not any("\t" in text and "\n" in text for text, _ in rows))
    with path.open("w", encoding=encoding, newline="") as file:
        if delimiter == "jsonl":
            file.writelines(
                json.dumps({"text": text, "label": label}, ensure_ascii=False) + "\n" for text, label in rows
            )
        else:
            csv.writer(file, delimiter=delimiter).writerows([("text", "label"), *rows])
    assert list(zip(*read_table(path, SCHEMA).columns.values(), strict=True)) == rows


@given(st.sampled_from([b"", b"text,label\n", b'{"text": ', b"PK\x03\x04", b"\xff\xfe"]), st.binary(max_size=40))
def test_arbitrary_bytes_are_read_or_raise_input_error(path, start, rest):
    try:
        table = read_content(path, start + rest)
    except InputError:
        return
    assert len(table.columns["text"]) == len(table.columns["label"]) == len(table.rows) > 0


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress])
def test_compressed_table_is_read_and_is_no_archive(path, compress):
    content = compress('text,label\n"süß, oder?",1\ntwo,0'.encode("utf-16"))
    assert read_content(path, content).columns == EXPECTED_COLUMNS
    assert not is_archive(path)
    with pytest.raises(InputError, match="incomplete compressed file"):
        read_content(path, content[:-9])


def test_encoding_error_names_line_and_other_encodings(path):
    path.write_bytes("text,label\rone,0\rcafé garçon,1".encode("mac_roman"))
    with pytest.raises(InputError, match=r"not cp1252 text: the first invalid byte is in line 3\..* try mac_roman"):
        read_table(path, TableSchema(SCHEMA.columns, encoding="cp1252"))
    with pytest.raises(InputError, match=r"in line 3\. Save it as UTF-8\.$"), open_text(path) as file:
        file.read()
