from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from blindrun_runners.errors import ImageError
from blindrun_runners.images.references import parse_reference

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("raw_reference", "expected"),
    [
        ("python", "docker.io/library/python:latest"),
        ("lab/system:V1.0", "docker.io/lab/system:V1.0"),
        ("index.docker.io/python:3", "docker.io/library/python:3"),
        (" https://Registry.Example.org:443/a/b\r\n", "registry.example.org/a/b:latest"),
        (f"localhost:5000/a:v1@{DIGEST}", f"localhost:5000/a:v1@{DIGEST}"),
        (f"docker://[::1]:5000/a@{DIGEST}", f"[::1]:5000/a@{DIGEST}"),
    ],
)
def test_reference_is_parsed_with_docker_defaults(raw_reference, expected):
    assert str(parse_reference(raw_reference)) == expected


@pytest.mark.parametrize(
    "raw_reference",
    ["", "a.org/", "a.org/A", "a.org/a/../b", "a.org@b.org/c", "a.org/a?b", "a.org/a:é", "a@sha256:1", "a" * 10**6],
    ids=lambda raw_reference: raw_reference[:20],
)
def test_invalid_reference_is_rejected(raw_reference):
    with pytest.raises(ImageError, match="not a valid image reference"):
        parse_reference(raw_reference)


@example(f"a.org/a:1@{DIGEST}")  # valid, so the assertions run at least once
@given(
    st.lists(st.sampled_from(["a", "a.org", "/", "/", ":", "@", "..", "1", "_", "#", "%2e", "\0", DIGEST])).map("".join)
)
def test_valid_reference_round_trips(raw_reference):
    with suppress(ImageError):
        reference = parse_reference(raw_reference)
        assert parse_reference(str(reference)) == reference
        assert ".." not in reference.repository


def test_is_under_matches_whole_path_components():
    names = ["a.org/team-1", "a.org/team-1/b", "a.org/team-12", "b.org/team-1"]
    assert [parse_reference(name).is_under("a.org/team-1") for name in names] == [True, True, False, False]
