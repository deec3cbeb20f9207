"""The fixtures in releases/, and the comparison of current results with the recorded ones."""

import json
import lzma
import math
import platform
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/expected.json.xz"))
requires_amd64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored images are built for amd64")


@dataclass(frozen=True)
class StoredData:
    directory: Path  # home/, backup.tar, frozen-results.zip, bundles/ and predictions/
    expected: dict


def extract_release(release, directory):
    with tarfile.open(release / "stored-data.tar.xz") as archive:
        archive.extractall(directory)
    return StoredData(directory, json.loads(lzma.decompress((release / "expected.json.xz").read_bytes())))


def find_differences(actual, expected, path=""):
    """Yield a message for each value in `expected` that `actual` lacks or changes.

    `actual` may have additional keys, so that a release can add fields. Floats may differ by rounding errors.
    """
    match actual, expected:
        case dict(), dict():
            for key, value in expected.items():
                if key in actual:
                    yield from find_differences(actual[key], value, f"{path}.{key}")
                else:
                    yield f"{path}.{key}: missing, expected {value!r}"
        case list(), list() if len(actual) == len(expected):
            for index, pair in enumerate(zip(actual, expected, strict=True)):
                yield from find_differences(*pair, f"{path}[{index}]")
        case float(), float() if math.isclose(actual, expected, rel_tol=1e-6, abs_tol=1e-9):
            pass
        case _ if actual != expected:
            yield f"{path}: got {actual!r}, expected {expected!r}"


def assert_matches(actual, expected):
    differences = list(find_differences(actual, expected))
    assert not differences, "\n".join([f"{len(differences)} differences:", *(line[:300] for line in differences[:40])])
