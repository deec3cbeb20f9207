"""Functions that fail as a parser might, and workbooks that make calamine fail. Isolated processes import this."""

import io
import os
import re
import sys
import tempfile
import zipfile
from pathlib import Path


def raise_error(error):
    raise error


def print_and_abort(message):
    print(message, file=sys.stderr, flush=True)
    os.abort()


def consume_cpu():
    re.fullmatch("(a+)+b", "a" * 100)


def signal_self(signal_number):
    Path(tempfile.mkdtemp(), "unpacked").touch()
    os.kill(os.getpid(), signal_number)
    consume_cpu()


def write_pid_and_consume_cpu(path):
    path.write_text(str(os.getpid()))
    consume_cpu()


def describe_process():
    targets = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    return {
        "socket_count": sum("socket:" in target for target in targets),
        "has_django": "django" in sys.modules,
        "variables": list(os.environ),
    }


def create_workbook(value, number_format, row_number=2):
    """Return a workbook of predictions with `value` in an unused column of the row `row_number`."""
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["id", "label", "time"])
    for index in range(row_number):
        book.active.append([f"i{index}", "yes"])
    book.active.cell(row_number, 3, value).number_format = number_format
    book.save(source := io.BytesIO())
    output = io.BytesIO()
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as reduced:
        for name in original.namelist():
            if not re.search("theme|docProps", name):
                reduced.writestr(name, original.read(name))
    return output.getvalue()


# Arguments of create_workbook: a panic in Rust, and an OverflowError below the rows that are searched for a header.
OUT_OF_RANGE_CELLS = [(-3e12, "yyyy-mm-dd", 2), (2e9, "[h]:mm:ss", 70)]
