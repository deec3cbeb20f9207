"""The file limits in docs/limits.md, each exceeded at its real size. `pytest -s` prints each rejection's CPU time."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import openpyxl
import pytest

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.data.subgroups import read_subgroups
from blindrun_tasks.formats.pan import read_xml
from blindrun_tasks.keywords.files import read_keywords
from blindrun_tasks.kinds.evaluator import read_evaluation
from blindrun_tasks.scoring import score
from blindrun_tasks.spec import parse_spec
from tests.tasks.bundles import generate_truth, load_test_truth, write_lines, write_manual_bundle
from tests.tasks.resource_limits import capture_input_error

MB = 1 << 20
HEADER = b"id,label\n"
INVALID_SLICE_VALUES = {"long": "x" * 1000, "nul": "\0", "surrogate": "\ud800"}


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return load_test_truth(write_manual_bundle(tmp_path_factory.mktemp("bundle"), generate_truth()))


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "file"
    (tmp_path / "file").unlink(missing_ok=True)


def write_content(path, content):
    """Write `content` to `path`. An integer gives a sparse file of that many bytes."""
    with path.open("wb") as file:
        file.write(b"text" if isinstance(content, int) else content)
        file.truncate(content if isinstance(content, int) else None)
    return path


def create_zip(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def create_zip_listing(entry_count, size=0):
    """Return a zip whose central directory lists one member `entry_count` times, with the declared `size`."""
    archive = create_zip({"a": b""})
    start, end = archive.index(b"PK\1\2"), archive.index(b"PK\5\6")
    listing = (archive[start : start + 24] + struct.pack("<I", size) + archive[start + 28 : end]) * entry_count
    return archive[:start] + listing + archive[end : end + 12] + struct.pack("<IIH", len(listing), start, 0)


def create_tar_header(name="a", size=0, **pax):
    info = tarfile.TarInfo(name)
    info.size, info.pax_headers = size, pax
    return info.tobuf()


def create_sparse_tar():
    header = create_tar_header(size=1, **{"GNU.sparse.major": "1", "GNU.sparse.minor": "0"})
    return gzip.compress(header + b"999999999\n") + gzip.compress(b"999\n" * MB) * 100


def create_patched_workbook(part, old, new):
    book = openpyxl.Workbook()
    book.active.append(["id", "label"])
    book.active.append(["a", "b"])
    book.save(stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert old in files[part]
    return create_zip(files | {part: files[part].replace(old, new, 1)})


def create_workbook_with_cells(cells):
    return create_patched_workbook("xl/worksheets/sheet1.xml", b"</sheetData>", cells + b"</sheetData>")


def create_workbook_with_many_sheets():
    extra_sheets = b"".join(b'<sheet name="s%d" sheetId="1" r:id="rId1"/>' % index for index in range(200))
    return create_patched_workbook("xl/workbook.xml", b"</sheets>", extra_sheets + b"</sheets>")


def create_parquet(row_count, label):
    import polars as pl  # It starts threads, and the fork server of `capture_input_error` preloads this module.

    rows = pl.select(id=pl.repeat(0, row_count, dtype=pl.Int8), label=pl.lit(label, pl.Categorical))
    rows.write_parquet(stream := io.BytesIO(), statistics=False)
    return stream.getvalue()


PREDICTIONS = {
    "gzip bytes": (lambda: gzip.compress(HEADER * MB) * 30, "decompresses to more than 268,435,456 bytes"),
    "Parquet rows": (lambda: create_parquet(200_000, "0"), "more than 100,120 rows"),
    "Parquet dictionary": (
        lambda: create_parquet(5000, "x" * MB),
        "decompresses to more than 268,435,456 bytes",
    ),
    "bytes": (lambda: 256 * MB + 1, "limit of 256 MB"),
    "rows": (lambda: HEADER + b"a,0\n" * 4_000_000, "more than 100,120 rows"),
    "blank lines": (lambda: HEADER + b"\n" * 20_000_000, "more than 20,000,000 lines"),
    "line": (lambda: 250 * MB, "a line of over 64 MB"),
    "row": (lambda: HEADER + (b'"\n"' + b"," * 1000) * 70_000, "a row of over 20,000,000 characters"),
    "cell": (lambda: HEADER + b"a," + b"x" * 10_000_001, "A cell may hold 10,000,000"),
    "columns": (lambda: b"id,label" + b",x" * 999 + b"\na,0", "more than 1,000 columns"),
    "cells under a narrow header": (lambda: HEADER + (b"," * 300_000 + b"\n") * 250, "more than 1,000 columns"),
    "label that normalises to much more": (lambda: HEADER + b"a," + "ﷺ".encode() * 9_000_000, "unknown label"),
    "id that normalises to much more": (lambda: HEADER + "ﷺ".encode() * 9_000_000 + b",0", "unknown id"),
    "JSON array": (lambda: b'[{"id": 1},' + (b" " * 1023 + b"\n") * 66_000, "over 64 MB"),
    "JSON keys": (lambda: b"{" + b'"a":0,' * 8_000_000 + b'"b":1}', "more than 100,120 rows"),
    "JSON objects": (lambda: b"[" + b"{}," * 10_000_000 + b"{}]", "3,000,000 lists and objects"),
    "JSON nesting": (lambda: b'{"id": 1, "label": 0, "x": ' + b"[" * 300 + b"]" * 300 + b"}", "over 200 levels"),
    "JSON nesting past the stack": (lambda: b'{"x": ' + b"[" * MB, "over 200 levels"),
    "JSON number": (lambda: b'{"label": 0, "id": ' + b"1" * MB + b"}", "number is too long"),
    "zip bytes": (lambda: create_zip_listing(1, 256 * MB + 1), "more than 268,435,456 bytes"),
    "zip files": (lambda: create_zip_listing(10_001), "more than 10,000 files"),
    "zip listing": (lambda: create_zip_listing(2_000_000), "more than 10,000 files"),
    "zip directories": (
        lambda: create_zip({f"{index}/{'d/' * 30}f": b"" for index in range(400)}),
        "10,000 files or directories",
    ),
    "zip depth": (lambda: create_zip({"d/" * 32 + "f": b""}), "too long or too deep"),
    "zip name": (lambda: create_zip({"f" * 256: b""}), "too long or too deep"),
    "tar bytes": (lambda: create_tar_header(size=1 << 50), "more than 268,435,456 bytes"),
    "tar header": (lambda: create_tar_header(comment="x" * 70_000), "oversized header"),
    "tar headers": (
        lambda: b"".join(create_tar_header(str(index), comment="x" * 60_000) for index in range(9)),
        "oversized header",
    ),
    "tar header fields": (lambda: create_tar_header(**dict.fromkeys(map(str, range(101)), "x")), "oversized header"),
    "tar sparse map": (create_sparse_tar, "sparse file"),
    "workbook bytes": (
        lambda: create_zip({"xl/workbook.xml": b""}).replace(b"\2\0\0\0\0\0\0\0", b"\2\0\0\0\0\0\0\x40"),
        "too large",
    ),
    "workbook area": (
        lambda: create_workbook_with_cells(b'<row r="999999"><c r="ZZ999999"><v>1</v></c></row>'),
        "too large",
    ),
    "workbook area behind a prefix": (
        lambda: create_workbook_with_cells(b'<row><a-b:c r="Z0999999"><v>1</v></a-b:c></row>'),
        "too large",
    ),
    "workbook area behind a decoy": (
        lambda: create_workbook_with_cells(b"""<row><c x="< r='A1'" r="Z999999"><v>1</v></c></row>"""),
        "too large",
    ),
    "workbook tags": (lambda: create_workbook_with_cells(b"<si>" * 11_000_000), "too large"),
    "workbook sheets": (create_workbook_with_many_sheets, "more than 200 sheets"),
}


@pytest.mark.parametrize("case", PREDICTIONS)
def test_predictions_over_limit_are_rejected(truth, path, case):
    create_content, message = PREDICTIONS[case]
    write_content(path, create_content())
    assert message in capture_input_error(lambda: score(truth, path))


def open_and_check(root):
    with open_bundle(root) as bundle:
        check_bundle(bundle)


def generate_names(count):
    return [f"n{index}" for index in range(count)]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"title": "x" * 100_000}, "larger than 100,000 bytes"),
        ({"title": "x" * 201}, "at most 200 characters"),
        ({"title": json.loads("[" * 11 + "]" * 11)}, "nest 10 levels"),
        ({"labels": generate_names(1001)}, "at most 1000 items"),
        ({"tracks": [{"name": name} for name in generate_names(51)]}, "at most 50 items"),
        ({"slices": generate_names(21)}, "at most 20 items"),
        ({"baselines": generate_names(101)}, "at most 100 items"),
        ({"models": generate_names(101)}, "at most 100 items"),
        ({"limits": {"output_mb": 10**30}}, "limits.output_mb may be 1,048,576 at most"),
        ({"title": "a\0"}, "NUL character"),
        *(({"slices": [field]}, "A slice's name has at most 1,000") for field in INVALID_SLICE_VALUES),
        ({"slices": ["many"]}, "the maximum is 2,000"),
        ({"slices": generate_names(20)}, "the maximum is 20,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_task_over_limit_is_rejected(tmp_path, spec, message):
    lines = [
        line | dict.fromkeys(generate_names(20), index % 2000) | {"many": index}
        for index, line in enumerate(generate_truth(2100))
    ]
    write_manual_bundle(tmp_path, [lines[0] | INVALID_SLICE_VALUES, *lines[1:]], **spec)
    assert message in capture_input_error(lambda: open_and_check(tmp_path))


def test_too_many_splits_are_rejected(tmp_path):
    write_manual_bundle(tmp_path, generate_truth(), splits=["smoke", *generate_names(100)])
    for name in generate_names(100):
        (write_lines(tmp_path / "splits" / name / "truth.jsonl", []).parent / "input").mkdir()
    assert "101 splits" in capture_input_error(lambda: open_and_check(tmp_path))


@pytest.mark.parametrize(
    ("name", "create_content", "message"),
    [
        ("README.md", lambda: MB + 1, "larger than 1,048,576 bytes"),
        ("splits/test/truth.jsonl", lambda: 4096 * MB + 1, "larger than 4 GB"),
        ("splits/test/input/items.jsonl", lambda: 1024 * MB, "a line of over 64 MB"),
        ("train/train.jsonl", lambda: b"{}\n" * 20_000_001, "more than 20,000,000 lines"),
        (
            "train/train.jsonl",
            lambda: json.dumps(dict.fromkeys(["id", "text", *generate_names(99)], "")).encode(),
            "100 fields",
        ),
    ],
)
def test_bundle_file_over_limit_is_rejected(tmp_path, name, create_content, message):
    path = write_content(write_manual_bundle(tmp_path, generate_truth()) / name, create_content())
    assert message in capture_input_error(lambda: open_and_check(tmp_path))
    path.unlink()


@pytest.mark.parametrize(
    ("listing", "message"), [((6, 4000 * MB), "21,474,836,480 bytes"), ((2_000_000, 0), "200,000 files")]
)
def test_bundle_archive_over_limit_is_rejected(path, listing, message):
    write_content(path, create_zip_listing(*listing))
    assert message in capture_input_error(lambda: open_and_check(path))


@pytest.mark.parametrize(
    ("read", "create_content", "message"),
    [
        (read_xml, lambda: 16 * MB + 1, "larger than 16 MB"),
        (
            read_xml,
            lambda: b'<!DOCTYPE r [<!ATTLIST a b CDATA "%s">]><r>%s</r>' % (b"x" * MB, b"<a/>" * 9999),
            "DOCTYPE",
        ),
        (
            read_xml,
            lambda: b'<r xmlns="%s">%s</r>' % (b"x" * MB, b"".join(b"<a%d/>" % index for index in range(9999))),
            "namespace",
        ),
        (read_keywords, lambda: 4 * MB + 1, "at most 4 MB"),
        (read_keywords, lambda: b"x" * 101, "invalid keywords"),
    ],
)
def test_xml_or_keyword_file_over_limit_is_rejected(path, read, create_content, message):
    write_content(path, create_content())
    assert message in capture_input_error(lambda: read(path))


def test_too_many_subgroups_are_rejected(tmp_path):
    write_lines(tmp_path / "subgroups.jsonl", [{"name": f"a={name}", "ids": []} for name in generate_names(501)])
    assert "the maximum is 500" in capture_input_error(lambda: read_subgroups(tmp_path))


@pytest.mark.parametrize(
    ("name", "create_content", "message"),
    [
        ("scores.json", lambda: MB + 1, "larger than 1,048,576 bytes"),
        ("scores.json", lambda: b"[" * MB, "not valid JSON"),
        ("evaluation.prototext", lambda: b'"\\' * (MB // 2), "no measure"),
    ],
)
def test_evaluator_output_over_limit_is_rejected(tmp_path, name, create_content, message):
    evaluator = {"convention": "codabench" if "json" in name else "tira", "metrics": {"F1": "higher"}}
    spec = parse_spec({"title": "T", "kind": "evaluator", "evaluator": evaluator})
    write_content(tmp_path / name, create_content())
    assert message in capture_input_error(lambda: read_evaluation(spec, tmp_path))
