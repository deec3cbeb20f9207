import bz2
import gzip
import json
import lzma
import tarfile
import tracemalloc
import zlib
from compression import zstd
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun_runners.errors import ImageError
from blindrun_runners.images.archive import ImageInfo, inspect_archive
from tests.support.images import (
    build_image_config,
    build_legacy_members,
    build_oci_members,
    build_tar,
    compute_digest,
    make_member,
)

LAYER = build_tar([make_member("{app}/run", "program")])
CONFIG = build_image_config([LAYER], {"Cmd": ["/run"]}, "amd64")
ARCHIVE = build_tar(build_legacy_members(CONFIG, [LAYER]))
EXPECTED_INFO = ImageInfo(compute_digest(CONFIG), "amd64", len(LAYER), has_default_command=True)
COMPRESSIONS = [bytes, gzip.compress, lzma.compress, bz2.compress, zstd.compress]
ARM_CONFIG = build_image_config([LAYER], architecture="arm64")


@pytest.fixture(scope="module")
def inspect(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "image"

    def inspect(content, limit=2**20):
        path.write_bytes(content)
        return inspect_archive(path, architecture="amd64", max_unpacked_bytes=limit)

    return inspect


def build_archive(*layers):
    return build_tar(build_legacy_members(build_image_config(layers, architecture="amd64"), layers))


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_inspect_returns_same_info_for_every_layout_and_compression(inspect, compress):
    assert inspect(compress(ARCHIVE)) == EXPECTED_INFO
    assert inspect(compress(ARCHIVE[:700]) + compress(ARCHIVE[700:])) == EXPECTED_INFO
    oci = build_oci_members((CONFIG, [LAYER]), (ARM_CONFIG, [LAYER]), compress=compress)
    assert inspect(build_tar(oci)) == EXPECTED_INFO
    manifest = [{"Config": "blobs/" + compute_digest(ARM_CONFIG).replace(":", "/"), "Layers": []}]
    assert inspect(build_tar([*oci, make_member("./manifest.json", json.dumps(manifest))])) == EXPECTED_INFO


def test_repeated_and_unpadded_layers_are_accepted(inspect):
    members = build_legacy_members(build_image_config([LAYER, LAYER], architecture="amd64"), [LAYER, LAYER])
    members[1] = make_member(members[1][0].name, type=tarfile.SYMTYPE, linkname="../" + members[0][0].name)
    info = inspect(build_tar(members))
    assert info.unpacked_bytes == 2 * len(LAYER)
    assert info.has_default_command is False
    assert inspect(build_archive(LAYER[:519], bytes(1024))).unpacked_bytes == 519 + 1024


def build_archive_with_config(config):
    return build_tar(build_legacy_members(config, [LAYER]))


INVALID_ARCHIVES = {
    "empty": (b"", "not a Docker image"),
    "dockerfile": (b"FROM python\n" * 100, "docker save"),
    "zip": (b"PK\3\4" + bytes(600), "zip file"),
    "export": (build_tar([make_member("bin/sh", type=tarfile.SYMTYPE, linkname="/bin/dash")]), "docker export"),
    "two images": (build_tar(build_oci_members((CONFIG, [LAYER]), (CONFIG + b" ", [LAYER]))), "2 images"),
    "arm": (build_archive_with_config(ARM_CONFIG), "docker build --platform linux/amd64"),
    "windows": (build_archive_with_config(CONFIG.replace(b"linux", b"windows")), "built for windows/amd64"),
    "forged layer": (build_tar(build_legacy_members(CONFIG, [bytes(1024)])), "Layer 1"),
    "missing layer": (build_tar(build_legacy_members(CONFIG, [])), "Layer 1"),
    "second rootfs": (
        build_archive_with_config(CONFIG[:-1] + ', "RootFſ": {"diff_ids": ["another team\'s"]}}'.encode()),
        "not valid",
    ),
    "deep config": (build_archive_with_config(b"[" * 100_000), "not valid"),
    "wrong manifest": (build_tar([make_member("manifest.json", '{"name": "an extension"}')]), "not valid"),
    "escaping member": (build_tar([make_member("a/../../b"), *build_legacy_members(CONFIG, [LAYER])]), "leads outside"),
    "escaping link": (
        build_tar([make_member("a/layer.tar", type=tarfile.SYMTYPE, linkname="/etc/a")]),
        "leads outside",
    ),
    "escaping config": (build_tar([make_member("manifest.json", '[{"Config": "../a"}]')]), "leads outside"),
    "escaping in a layer": (build_archive(build_tar([make_member("../a")])), "leads outside"),
    "bomb": (gzip.compress(build_archive(bytes(2**25)), 1), "more than the 1 MB"),
    "bomb in a layer": (build_tar([make_member("layer.tar", zstd.compress(bytes(2**25)))]), "more than the 1 MB"),
    "bomb of repeats": (build_archive(*[LAYER] * 120), "more than the 1 MB"),
    "bomb in a header": (
        build_archive(build_tar([make_member("a", pax_headers={"comment": "a" * 2**19})])),
        "oversized",
    ),
    "sparse file": (build_archive(build_tar([make_member("a", pax_headers={"GNU.sparse.map": "0,1"})])), "sparse"),
    "compressed twice": (
        build_tar(
            build_legacy_members(
                build_image_config([twice := gzip.compress(LAYER)], None, "amd64"), [gzip.compress(twice)]
            )
        ),
        "Layer 1",
    ),
}


@pytest.mark.parametrize("case", INVALID_ARCHIVES)
def test_invalid_archive_is_rejected_with_cause(inspect, case):
    content, expected_message = INVALID_ARCHIVES[case]
    with pytest.raises(ImageError, match=expected_message):
        inspect(content)


@given(st.integers(512, len(ARCHIVE.rstrip(b"\0"))))
def test_archive_truncated_at_any_offset_is_rejected(inspect, length):
    with pytest.raises(ImageError, match="truncated"):
        inspect(ARCHIVE[:length])


@pytest.mark.parametrize("compress", COMPRESSIONS[1:])
def test_truncated_compressed_archive_is_rejected(inspect, compress):
    compressed = compress(ARCHIVE)
    with pytest.raises(ImageError, match="truncated"):
        inspect(compressed[: len(compressed) // 2])


@given(st.sampled_from(COMPRESSIONS), st.integers(0, 10**6), st.binary(min_size=1, max_size=4))
def test_corrupt_archive_is_rejected_or_has_intact_layer(inspect, compress, offset, noise):
    content = bytearray(compress(ARCHIVE))
    offset %= len(content)
    content[offset : offset + len(noise)] = noise
    with suppress(ImageError):
        assert inspect(bytes(content)).unpacked_bytes == len(LAYER)


def test_xz_dictionary_over_memory_limit_is_rejected(inspect):
    compressed = bytearray(lzma.compress(ARCHIVE))
    compressed[16] = 40  # the block header's dictionary size: 4 GB
    compressed[20:24] = zlib.crc32(compressed[12:20]).to_bytes(4, "little")
    with pytest.raises(ImageError, match="corrupt") as error_info:
        inspect(bytes(compressed))
    assert "Memory usage limit" in str(error_info.value.__cause__)


def test_memory_use_is_independent_of_layer_size(inspect):
    compressed = zstd.compress(build_archive(build_tar([make_member("weights", bytes(2**26))])))
    tracemalloc.start()
    try:
        assert inspect(compressed, limit=2**27).unpacked_bytes > 2**26
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()
