"""The validation of a team's model, and its canonical form."""

import gzip
import hashlib
import os
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun.core.model_archives import MAX_MODEL_FILES, list_model, parse_model_name, write_model_tar
from blindrun_runners.cache.team_models import unpack_team_model
from blindrun_tasks.errors import InputError
from tests.support.images import build_tar, make_member
from tests.support.team_models import build_model_archive

MAX_BYTES = 1 << 20


def convert_model(source, directory):
    """Write `source` in canonical form, check its listing and digest, and return its content by path."""
    listing, tar_path = list_model(source, max_bytes=MAX_BYTES), directory / "canonical.tar"
    assert write_model_tar(source, listing, tar_path) == hashlib.sha256(tar_path.read_bytes()).hexdigest()
    with tarfile.open(tar_path) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar}
    assert (listing.tar_bytes, listing.file_count) == (tar_path.stat().st_size, len(files))
    return files


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@settings(max_examples=25)
@given(
    st.dictionaries(
        st.from_regex(r"([a-cé ]{1,120}/){0,2}[x-z]{1,4}", fullmatch=True), st.binary(max_size=600), max_size=4
    ),
    st.sampled_from(["", "model/", "./runs/best/"]),
)
def test_every_format_gives_the_same_files(files, prefix):
    files = {"config.json": b"{}", **files}
    packed = {prefix + name: content for name, content in files.items()} | {"__MACOSX/._a": b"", prefix + ".git/a": b""}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "a.tar").write_bytes(build_model_archive(packed))
        (directory / "a.tgz").write_bytes(gzip.compress(build_model_archive(packed)))
        with zipfile.ZipFile(write_zip(directory / "a.zip", packed)) as archive:
            archive.extractall(directory / "unpacked")
        for source in ("a.tar", "a.tgz", "a.zip", "unpacked"):
            assert convert_model(directory / source, directory) == files


@settings(max_examples=150)
@given(st.sampled_from(["tar", "tgz", "zip"]), st.integers(0, 10_000), st.integers(0, 255), st.booleans())
def test_damaged_archive_is_converted_or_rejected(suffix, position, byte, is_truncated):
    files = {"config.json": "{}", "weights": "w" * 700}
    with tempfile.TemporaryDirectory() as name:
        content = bytearray(
            {
                "tar": build_model_archive(files)[:2560],
                "tgz": gzip.compress(build_model_archive(files), mtime=0),
                "zip": write_zip(Path(name, "a"), files).read_bytes(),
            }[suffix]
        )
        content[position % len(content)] = byte
        (source := Path(name, f"a.{suffix}")).write_bytes(content[: position % len(content) if is_truncated else None])
        with suppress(InputError):
            assert convert_model(source, Path(name))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([make_member("../escape", "x")], "points outside the archive"),
        ([make_member("/etc/escape", "x")], "points outside the archive"),
        ([make_member("link", type=tarfile.SYMTYPE, linkname="/etc/passwd")], "is a link or a special file"),
        ([make_member("a"), make_member("b", type=tarfile.LNKTYPE, linkname="a")], "is a link or a special file"),
        ([make_member("null", type=tarfile.CHRTYPE)], "is a link or a special file"),
        ([make_member("a"), make_member("./a")], "twice"),
        ([make_member("a"), make_member("a/b")], "as a file and as a directory"),
        ([make_member("a\x1b[2J")], "not printable"),
        ([make_member("a\udcff")], "not printable"),
        ([make_member(".")], "not printable"),
        ([make_member("d/" * 40 + "a")], "too long or too deep"),
        ([make_member("a", bytes(MAX_BYTES + 1))], "unpacks to more than 1,048,576 bytes"),
        ([make_member(".hidden")], "has no files"),
        ([make_member("m/data.pkl"), make_member("m/version")], "single PyTorch file"),
        ([make_member("a", "version https://git-lfs.github.com/spec/v1\n")], "Git LFS pointer"),
    ],
)
def test_invalid_archive_is_rejected(members, message, tmp_path):
    (tmp_path / "model.tgz").write_bytes(gzip.compress(build_tar(members)))
    with pytest.raises(InputError, match=message):
        convert_model(tmp_path / "model.tgz", tmp_path)


def test_too_many_files_are_rejected(tmp_path):
    archive = write_zip(tmp_path / "a.zip", dict.fromkeys(map(str, range(MAX_MODEL_FILES + 1)), b""))
    with pytest.raises(InputError, match="more than 10,000 files"):
        list_model(archive, max_bytes=MAX_BYTES)


def test_directory_follows_only_links_to_files(tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    checkpoint = write_zip(tmp_path / "model.pt", {"model/data.pkl": b"", "model/version": b"3"})
    (snapshot / "model.pt").symlink_to(checkpoint)
    for source in (snapshot, checkpoint):
        assert convert_model(source, tmp_path) == {"model.pt": checkpoint.read_bytes()}
    for create in (lambda path: path.symlink_to(tmp_path), os.mkfifo):
        create(snapshot / "other")
        with pytest.raises(InputError, match="is not a file or a link to one"):
            list_model(snapshot, max_bytes=MAX_BYTES)
        (snapshot / "other").unlink()


@pytest.mark.parametrize("name", ["", "A", "a--b", "a..b", "-a", "a.", "a.git", "lab/a", "a\nb", "a" * 65, "é"])
def test_invalid_name_is_rejected(name):
    with pytest.raises(InputError, match="name must be"):
        parse_model_name(name)


def test_from_pretrained_finds_unpacked_model(tmp_path):
    from transformers import AutoModel, AutoTokenizer

    from tests.support.tiny_models import save_tiny_model

    save_tiny_model(source := tmp_path / "saved")
    digest = write_model_tar(source, list_model(source, max_bytes=1 << 30), tmp_path / "model.tar")
    unpack_team_model(tmp_path / "model.tar", digest, tmp_path / "cache/models--team--my_model.v-2")
    name, options = (
        f"team/{parse_model_name('my_model.v-2')}",
        {"cache_dir": tmp_path / "cache", "local_files_only": True},
    )
    actual, expected = AutoModel.from_pretrained(name, **options), AutoModel.from_pretrained(source)
    assert actual.get_input_embeddings().weight.equal(expected.get_input_embeddings().weight)
    assert (
        AutoTokenizer.from_pretrained(name, **options).get_vocab() == AutoTokenizer.from_pretrained(source).get_vocab()
    )
