import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.data.word_vectors import read_vectors

CLEAN = "4 2\ncittà 1 -0.5 \nRoma 2 0 \nroma 3 0 \n2018 4 1e-1 \n"


def write_vector_file(directory, content, name="words.vec"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.vec", CLEAN),
        ("windows.vec", "\ufeff" + CLEAN.replace("\n", "\r\n\r\n")),
        ("tabs.txt", CLEAN.replace(" ", "\t")),
        ("headless.txt", CLEAN[4:].rstrip()),
        ("crawled.vec", CLEAN.encode().replace(b"Roma", b"\xe2\x80 9 9\nRoma")),
        pytest.param("packed.VEC.GZ", gzip.compress(CLEAN.encode(), mtime=0), id="gzip"),
    ],
)
def test_lookup_falls_back_to_lower_case_then_zeros(tmp_path, name, content):
    vectors = read_vectors(write_vector_file(tmp_path, content, name), ["Città", "Roma", "ROMA", "2018", "4", "\ud83d"])
    assert np.array(vectors) == pytest.approx(np.array([[1, -0.5], [2, 0], [3, 0], [4, 0.1], [0, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.vec", "", "has no vectors"),
        ("a.vec", "My vectors\nroma 1 2\n", "line 1 is not a word and its numbers"),
        ("a.vec", "2 2\na 1 2\nroma 1\n", "line 3 is not a word and 2 numbers"),
        ("a.vec", "roma 0,5 1,5\n", "line 1"),
        ("a.vec", "roma 1e99 nan\n", "line 1"),
        ("a.vec", CLEAN.encode("utf-16"), "UTF-8"),
        ("a.vec", CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        pytest.param("a.bin", b"\xba\x16O/" + bytes(200_000), "longer than 128 KB", id="bin"),
        pytest.param("a.gz", gzip.compress(CLEAN.encode())[:-20], "Cannot read", id="cut"),
    ],
)
def test_invalid_file_is_rejected_with_cause(tmp_path, name, content, message):
    with pytest.raises(BaselineError, match=message):
        read_vectors(write_vector_file(tmp_path, content, name), ["roma", "absent"])


@settings(max_examples=25)
@given(
    st.dictionaries(
        st.text(st.characters(categories=["L", "N", "P", "So"]), min_size=1, max_size=4),
        st.lists(st.floats(-9, 9, width=32), min_size=3, max_size=3),
        min_size=1,
    )
)
def test_vectors_round_trip(tmp_path_factory, table):
    lines = [f"{len(table)} 3", *(" ".join([word, *map(repr, numbers)]) for word, numbers in table.items())]
    path = write_vector_file(tmp_path_factory.mktemp("vectors"), "\n".join(lines))
    assert np.array(read_vectors(path, list(table))).tolist() == list(table.values())


def test_only_requested_vectors_are_held_in_memory(tmp_path):
    path = write_vector_file(tmp_path, "".join(f"w{n}{' 0.5' * 300}\n" for n in range(5000)))
    tracemalloc.start()
    (vector,) = read_vectors(path, ["w4999"])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert vector.sum() == 150
    assert peak_bytes < path.stat().st_size / 3
