"""A mutation fuzzer for the file readers: `python -m tests.tasks.fuzzing READER FIRST_SEED END_SEED`."""

import gzip
import io
import json
import random
import re
import sys
import tarfile
import tempfile
import traceback
import warnings
import zipfile
from pathlib import Path

import openpyxl

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import unpack_archive
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.kinds.evaluator import read_evaluation
from blindrun_tasks.scoring import check_format, score
from blindrun_tasks.sources.catalogue import Options, prepare, preview_table
from blindrun_tasks.spec import parse_spec
from tests.tasks.bundles import generate_truth, load_test_truth, read_directory, write_lines, write_manual_bundle
from tests.tasks.pan_files import read_hidden_labels, write_release
from tests.tasks.resource_limits import set_resource_limits

EDGE_CASE_VALUES = [
    *rb"""null true [] {} [[]] {"a":{}} "" -1 0 1e999 NaN 0.5 4294967295 "\u0000" "\ud800" "\UFFFFFFFF" 1.""".split(),
    *rb"""" ' \ , ; : = ::: < > &#0; &x; <a/> <![CDATA[ { [ # ~ *a &a .. / XFD1048576 A0 smoke test lang a=b""".split(),
    *(b"!!%s x" % tag for tag in b"int float bool timestamp binary set omap pairs".split()),
    *(
        b"",
        b" ",
        b"\0",
        b"\n",
        b"\r",
        b"\t",
        b"\xff",
        b"\xef\xbb\xbf",
        "²".encode(),
        b"9" * 400,
        b"[" * 900 + b"]" * 900,
    ),
]
_TOKEN = re.compile(rb'"[^"\n]*"|[\w.]+')
SHEET_PART = "xl/worksheets/sheet1.xml"
CELL_VALUES = b"""-1e12 1e9 -1e9 1e300 -1e308 2958466 -693594 -1 0 60 1e-320 NaN inf -inf 9223372036854775807 4294967296
    0000-00-00 9999-12-31T23:59:60 -0001-01-01 24:00:00 PT99999999999H #REF! x""".split()
# A pattern for a part of a cell, and its replacements.
CELL_MUTATIONS = [
    *[(re.compile(rb"(?<=<v>)[^<]*"), CELL_VALUES)] * 3,
    (re.compile(rb'(?<= t=")[^"]*'), b"n s b d e str inlineStr x".split()),
    (re.compile(rb'(?<= s=")[^"]*'), b"0 1 4 99 -1 4294967296 x".split()),
    (re.compile(rb'(?<= r=")[^"]*'), b"A1 A0 0 1 H9 A B-1 XFE1 A1048577 ZZZZZZZ1 A4294967296 $A$1 a1".split()),
    (re.compile(rb'(?<= ref=")[^"]*'), b"A1 H9:A1 A0:A0 A1:XFD1048576 : A1:B2:C3".split()),
]


def mutate_bytes(content, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        start = rng.randint(0, len(content))
        tokens, lines = list(_TOKEN.finditer(content)), content.splitlines(keepends=True)
        match rng.randrange(9):
            case 0:
                content = content[:start]
            case 1:
                content = content[:start] + rng.choice(EDGE_CASE_VALUES) + content[start:]
            case 2 if lines:
                lines[rng.randrange(len(lines))] = rng.choice([b"", rng.choice(lines) * 2])
                content = b"".join(lines)
            case 3 if tokens:
                content = content.replace(rng.choice(tokens)[0], rng.choice(EDGE_CASE_VALUES))
            case 4 | 5 | 6 if tokens:
                token, replacement = rng.choice(tokens), rng.choice([*EDGE_CASE_VALUES, rng.choice(tokens)[0]])
                replacement = b'"%s"' % replacement if token[0].startswith(b'"') and rng.random() < 0.4 else replacement
                content = content[: token.start()] + replacement + content[token.end() :]
            case _:
                new_bytes = rng.choice([rng.randbytes(1), b"\xff" * rng.choice([1, 2, 4, 8]), bytes(4), b"\x80"])
                content = content[:start] + new_bytes + content[start + len(new_bytes) :]
    return content


def mutate_one_file(files, rng):
    name = rng.choice(sorted(files))
    return files | {name: mutate_bytes(files[name], rng)}


def create_zip(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def create_tar(files, tar_format):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w", format=tar_format) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.pax_headers = len(content), {"size": str(len(content)), "mtime": "1.5"}
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue().rstrip(b"\0")


def repair_checksums(tar):
    """Return `tar` with its header checksums recomputed, so that a mutated header is parsed."""
    blocks = [tar[start : start + 512].ljust(512, b"\0") for start in range(0, len(tar) + 1024, 512)]
    checksums = (b"%06o\0 " % (sum(block[:148] + block[156:]) + 256) for block in blocks)
    return b"".join(
        block[:148] + checksum + block[156:] if b"ustar" in block else block
        for block, checksum in zip(blocks, checksums, strict=True)
    )


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def create_archive_fuzzer(_):
    files = {"a/b.txt": b"one" * 9, "ü" * 60: b"two", "c": b"three"}
    tars = [create_tar(files, tar_format) for tar_format in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT)]

    def run_case(directory, rng):
        tar = repair_checksums(mutate_bytes(rng.choice(tars), rng))
        content = rng.choice(
            [tar, mutate_bytes(gzip.compress(tar, mtime=0), rng), mutate_bytes(create_zip(files), rng)]
        )
        unpack_archive(write_files(directory, {"a": content}) / "a", directory / "out", max_bytes=10_000, max_files=5)
        assert {path.name for path in directory.iterdir()} == {"a", "out"}

    return run_case


def write_profiling_bundle(work_directory):
    write_release(work_directory / "training", {"en": 4, "es": 4}, posts=lambda _: 1)
    write_release(work_directory / "test", {"en": 2, "es": 2}, posts=lambda _: 1)
    prepare("pan21", work_directory / "training", work_directory / "profiling", Options(test=work_directory / "test"))
    return work_directory / "profiling"


def create_bundle_fuzzer(work_directory):
    lines = [line | {"lang": "en", "group": line["id"]} for line in generate_truth(6)]
    tracks = [line | {"track": track} for line in lines for track in "ab"]
    extra_fields = {"positive": 1, "slices": ["lang"], "limits": {"cpus": 1}, "splits": {"smoke": None, "test": {}}}
    roots = [
        write_manual_bundle(
            work_directory / "plain",
            lines,
            metrics=["f1"],
            baselines=[{"system": "a", "options": {"b": 1}}],
            **extra_fields,
        ),
        write_manual_bundle(work_directory / "tracks", tracks, tracks=[{"name": "a"}, {"name": "b", "labels": [1, 0]}]),
        write_manual_bundle(work_directory / "bias", lines, kind="bias", positive=1),
        write_manual_bundle(work_directory / "network", lines, kind="network"),
        write_profiling_bundle(work_directory),
    ]
    for split, ids in (("smoke", ["p"]), ("test", ["i0", "i1", "i2"])):
        write_lines(work_directory / f"bias/splits/{split}/subgroups.jsonl", [{"name": "a=b", "ids": ids}])
        write_lines(
            work_directory / f"network/splits/{split}/input/edges.jsonl",
            [{"source": ids[0], "target": "p", "count": 1}],
        )
    for root in roots:
        with open_bundle(root) as bundle:
            check_bundle(bundle)
    valid_bundles = list(map(read_directory, roots))

    def run_case(directory, rng):
        files = rng.choice(valid_bundles)
        files = files | mutate_one_file({"task.yaml": files["task.yaml"]} if rng.random() < 0.3 else files, rng)
        if rng.random() < 0.1:
            name = rng.choice(sorted(files))
            files[name + rng.choice(["~", "/inside"])] = files.pop(name)
        with open_bundle(write_files(directory, files)) as bundle:
            check_bundle(bundle)

    return run_case


def create_prediction_fuzzer(work_directory):
    lines = generate_truth(6)
    text_truth, author_truth = (
        load_test_truth(write_manual_bundle(work_directory / "plain", lines, positive=1)),
        load_test_truth(write_profiling_bundle(work_directory)),
    )
    records = [line | {"score": 0.5, "track": "main"} for line in lines]
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    author_rows = [(*author, label) for author, label in read_hidden_labels(work_directory / "profiling").items()]
    valid_cases = [
        (text_truth, "\n".join(map(json.dumps, records))),
        (text_truth, json.dumps(records)),
        *((text_truth, "\n".join(separator.join(map(str, row)) for row in rows)) for separator in ",\t"),
        (
            author_truth,
            "<a>" + "".join('<author lang="{}" id="{}" type="{}"/>\n'.format(*row) for row in author_rows) + "</a>",
        ),
        (author_truth, "\n".join(map(",".join, [("lang", "id", "type"), *author_rows]))),
    ]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(work_directory / "book")
    with zipfile.ZipFile(work_directory / "book") as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if not re.search("theme|docProps", name)}

    def run_case(directory, rng):
        truth, text = rng.choice(valid_cases)
        content = mutate_bytes(text.encode(rng.choice(["utf-8"] * 9 + ["utf-16"])), rng)
        if rng.random() < 0.3:
            truth, content = (
                text_truth,
                rng.choice([create_zip(mutate_one_file(parts, rng))] * 4 + [mutate_bytes(create_zip(parts), rng)]),
            )
        path, format_error = write_files(directory, {"p": content}) / "p", None
        try:
            check_format(truth.spec, path)
        except InputError as error:
            format_error = error
        for result in score(truth, path):
            json.dumps(result.as_json(), allow_nan=False)
        assert format_error is None, f"A file that can be scored is rejected at upload: {format_error}"

    return run_case


def create_workbook_parts(rows, number_formats):
    """Return the parts of a workbook with `rows`, and a further column of numbers for each of `number_formats`."""
    workbook = openpyxl.Workbook()
    workbook.active.append([*rows[0], *(f"extra {index}" for index in range(len(number_formats)))])
    for row in rows[1:]:
        workbook.active.append([*row, *[45000.5] * len(number_formats)])
        for cell, number_format in zip(
            workbook.active[workbook.active.max_row][len(row) :], number_formats, strict=True
        ):
            cell.number_format = number_format
    workbook.active.merge_cells("K1:L2")
    workbook.create_sheet("Notes").append([True, "=1+1", "#N/A"])
    workbook.save(stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not re.search("theme|docProps", name)}


def create_workbook_fuzzer(work_directory):
    lines = generate_truth(6)
    truth = load_test_truth(write_manual_bundle(work_directory / "plain", lines, positive=1))
    rows = [["id", "label", "score"], *([line["id"], line["label"], 0.5] for line in lines)]
    valid = create_workbook_parts(rows, ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm", "[h]:mm:ss", "0%"])
    valid_1904 = valid | {
        "xl/workbook.xml": valid["xl/workbook.xml"].replace(b"<workbookPr", b'<workbookPr date1904="1"')
    }

    def run_case(directory, rng):
        parts = dict(rng.choice([valid, valid_1904]))
        sheet = parts[SHEET_PART]
        for _ in range(rng.choice([0, 1, 1, 2, 4])):
            pattern, values = rng.choice(CELL_MUTATIONS)
            match = rng.choice(list(pattern.finditer(sheet)))
            sheet = sheet[: match.start()] + rng.choice(values) + sheet[match.end() :]
        parts[SHEET_PART] = sheet
        if sheet == valid[SHEET_PART] or rng.random() < 0.2:
            parts = mutate_one_file(parts, rng)
        path = write_files(directory, {"p.xlsx": create_zip(parts)}) / "p.xlsx"
        if rng.random() < 0.2:
            preview_table(path)
        else:
            json.dumps([result.as_json() for result in score(truth, path)], allow_nan=False)

    return run_case


def create_columnar_fuzzer(_):
    import polars as pl  # after the resource limits have set its thread count

    frame = pl.DataFrame({"id": ["a", "b" * 20], "label": [1, None], "spans": [[[0, 3]], []], "score": [0.5, 0.25]})
    frame.write_parquet(parquet := io.BytesIO(), compression="uncompressed")
    frame.write_ipc_stream(arrow := io.BytesIO())
    contents = [parquet.getvalue(), arrow.getvalue(), gzip.compress(frame.write_ndjson().encode(), mtime=0)]

    def run_case(directory, rng):
        path = write_files(directory, {"a": mutate_bytes(rng.choice(contents), rng)}) / "a"
        assert read_table(path, TableSchema([Column("id")], select_extra=list, max_rows=1000)).columns["id"]

    return run_case


def create_evaluation_fuzzer(_):
    valid = {
        "evaluation.prototext": b'measure {\n key: "F1"\n value: "0.79"\n}\nmeasure < key: \'Loss\' value: 2 >',
        "scores.json": b'{"F1": 0.79, "Loss": "2", "note": {"a": [1]}}',
        "scores.txt": b"F1: 0.79\nLoss: 2\n",
    }

    def run_case(directory, rng):
        name = rng.choice(sorted(valid))
        convention = "tira" if name.endswith("prototext") else "codabench"
        evaluator = {"convention": convention, "metrics": {"F1": "higher", "Loss": "lower"}}
        spec = parse_spec({"title": "T", "kind": "evaluator", "evaluator": evaluator})
        for result in read_evaluation(spec, write_files(directory, {name: mutate_bytes(valid[name], rng)})):
            json.dumps(result.as_json(), allow_nan=False)

    return run_case


READERS = {
    "archives": create_archive_fuzzer,
    "bundles": create_bundle_fuzzer,
    "predictions": create_prediction_fuzzer,
    "workbooks": create_workbook_fuzzer,
    "columnar": create_columnar_fuzzer,
    "evaluations": create_evaluation_fuzzer,
}


def is_accepted(run_case, directory, seed):
    """Return whether `run_case` accepts the input for `seed`. A rejection must have a short, printable message."""
    try:
        run_case(directory, random.Random(seed))
        return True
    except InputError as error:
        message = str(error)
    assert len(message) < 5000, message
    assert message.isprintable(), ascii(message)
    return False


def fuzz_reader(reader, seeds):
    """Return how many inputs were accepted, and for each distinct crash its first seed and its message."""
    accepted_count, crashes = 0, {}
    with (
        tempfile.TemporaryDirectory() as work_directory,
        warnings.catch_warnings(action="error", category=RuntimeWarning),
    ):
        run_case = READERS[reader](Path(work_directory))
        for seed in seeds:
            with tempfile.TemporaryDirectory(dir=work_directory) as directory:
                try:
                    accepted_count += is_accepted(run_case, Path(directory), seed)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:  # a Rust panic is not an Exception
                    *_, frame = traceback.extract_tb(error.__traceback__)
                    crashes.setdefault(
                        f"{type(error).__name__} at {frame.filename}:{frame.lineno}", (seed, str(error)[:300])
                    )
    return accepted_count, crashes


if __name__ == "__main__":
    set_resource_limits(cpu_s=3600)
    print(*fuzz_reader(sys.argv[1], range(int(sys.argv[2]), int(sys.argv[3]))), sep="\n")
