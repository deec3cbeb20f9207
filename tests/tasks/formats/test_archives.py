import io
import stat
import tarfile
import zipfile

import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import unpack_archive
from tests.tasks.bundles import read_directory


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def write_tar(path, files, mode="w:gz"):
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def unpack_and_read(directory):
    unpack_archive(directory / "archive", directory / "out", max_bytes=1000, max_files=3)
    return read_directory(directory / "out")


@pytest.mark.parametrize("pack", [write_zip, write_tar, lambda path, files: write_tar(path, files, "w")])
def test_files_round_trip(tmp_path, pack):
    files = {"a/b.txt": b"one", "ü.txt": b"two"}
    pack(tmp_path / "archive", files)
    assert unpack_and_read(tmp_path) == files


@pytest.mark.parametrize("pack", [write_zip, write_tar])
@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"../out.txt": b""}, "outside"),
        ({"a\\..\\..\\out.txt": b""}, "outside"),
        ({"big": bytes(1001)}, "more than 1,000 bytes"),
        (dict.fromkeys("abcd", b""), "more than 3 files"),
        ({"a": b"", "a/b": b""}, "twice"),
        ({"d/" * 40 + "f": b""}, "too deep"),
    ],
)
def test_unsafe_archives_are_rejected(tmp_path, pack, files, message):
    pack(tmp_path / "archive", files)
    with pytest.raises(InputError, match=message):
        unpack_and_read(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"archive", "out"}


@pytest.mark.parametrize("pack", [write_zip, write_tar])
def test_absolute_path_is_rejected(tmp_path, pack):
    pack(tmp_path / "archive", {str(tmp_path / "elsewhere"): b""})
    with pytest.raises(InputError, match="outside"):
        unpack_and_read(tmp_path)


@pytest.mark.parametrize("member_type", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.CHRTYPE, tarfile.FIFOTYPE, None])
def test_links_and_devices_are_rejected(tmp_path, member_type):
    if member_type:
        info = tarfile.TarInfo("odd")
        info.type, info.linkname = member_type, "other"
        write_tar(tmp_path / "archive", {info: b""})
    else:
        info = zipfile.ZipInfo("odd")
        info.external_attr = stat.S_IFLNK << 16
        write_zip(tmp_path / "archive", {info: b"other"})
    with pytest.raises(InputError, match="link or a special file"):
        unpack_and_read(tmp_path)


def test_oversized_tar_header_is_rejected(tmp_path):
    info = tarfile.TarInfo("a")
    info.pax_headers = {"comment": "x" * 100_000}
    write_tar(tmp_path / "archive", {info: b""})
    with pytest.raises(InputError, match="oversized header"):
        unpack_and_read(tmp_path)


@pytest.mark.parametrize("pack", [write_zip, write_tar])
def test_truncated_archive_is_rejected(tmp_path, pack):
    pack(tmp_path / "archive", {"a": bytes(range(256))})
    (tmp_path / "archive").write_bytes((tmp_path / "archive").read_bytes()[:200])
    with pytest.raises(InputError, match="not a complete"):
        unpack_and_read(tmp_path)
