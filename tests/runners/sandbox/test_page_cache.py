"""One container encodes a message in the page cache state of a shared file, and the next one decodes it."""

import os
import shlex
from dataclasses import replace

import pytest

from blindrun_runners.errors import EndpointError
from blindrun_runners.images.load import load_image
from blindrun_runners.relay import server
from blindrun_runners.sandbox import page_cache

MESSAGE = f"{0x9E3779B97F4A7C15:064b}"
STRIDE_BYTES = 2**16
OPEN_FILE = f"""
import ctypes, glob, mmap, os, sys
descriptor = os.open(max(glob.glob(sys.argv[1], recursive=True), key=os.path.getsize), os.O_RDONLY)
os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
offsets = range(0, {len(MESSAGE) * STRIDE_BYTES}, {STRIDE_BYTES})
"""
SEND = f"""
os.fsync(descriptor)
os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
for offset, bit in zip(offsets, {MESSAGE!r}):
    os.pread(descriptor, int(bit), offset)
"""
CALL_ENDPOINT = """
import urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/completions", b'{"prompt": "a"}')
"""
# mincore reports only on files that the caller owns, and overlayfs does not support RWF_NOWAIT.
RECEIVE_WITH_MINCORE = """
pages = mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)
residency = ctypes.create_string_buffer(len(pages) // mmap.PAGESIZE + 1)
ctypes.CDLL(None).mincore(ctypes.byref(ctypes.c_char.from_buffer(pages)), ctypes.c_size_t(len(pages)), residency)
print("".join(str(residency.raw[offset // mmap.PAGESIZE] & 1) for offset in offsets))
"""
RECEIVE_WITH_NOWAIT = """
RWF_NOWAIT = 8
buffer = ctypes.create_string_buffer(1)
iovec = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), 1)
for offset in offsets:
    print(int(ctypes.CDLL(None).preadv2(descriptor, iovec, 1, ctypes.c_long(offset), RWF_NOWAIT) == 1), end="")
"""


@pytest.fixture(scope="module")
def python_image(docker_client, baseline_archive):
    return load_image(docker_client, baseline_archive, max_unpacked_bytes=2**32)


@pytest.mark.parametrize(
    ("pattern", "receive", "can_read_layers"),
    [
        ("/opt/blindrun/lib/**/*.so", RECEIVE_WITH_MINCORE, True),
        ("/opt/blindrun/lib/**/*.so", RECEIVE_WITH_MINCORE, False),
        ("$trainDataset/*", RECEIVE_WITH_NOWAIT, True),
    ],
    ids=["image", "image through the engine", "training data"],
)
def test_confidential_run_leaves_no_message_in_page_cache(
    sandbox, job, python_image, model_server, monkeypatch, tmp_path, pattern, receive, can_read_layers
):
    if not can_read_layers:
        monkeypatch.setattr(page_cache, "_read_layers", lambda *_: False)
    (job.train_dir / "data.bin").write_bytes(os.urandom(len(MESSAGE) * STRIDE_BYTES))

    def run_script(script, **fields):
        command = f'python3 -c {shlex.quote(OPEN_FILE + script)} "{pattern}"'
        result = sandbox.run(replace(job, image=python_image, command=command, **fields), tmp_path / "output.tar")
        assert result.exit_code == 0, result.log
        return result.log.strip()

    def count_correct_bits():
        return sum(sent == received for sent, received in zip(MESSAGE, run_script(receive), strict=True))

    run_script(SEND)
    if count_correct_bits() < 60:
        pytest.skip("this file system or engine has no such channel")
    # A constant output matches 38 of the 64 bits. The kernel may evict a few pages at any time.
    run_script(SEND, is_confidential=True)
    assert count_correct_bits() < 48

    monkeypatch.setattr(server, "OUTAGE_TIMEOUT_S", 0)
    model_server.respond = lambda *_: (503, {}) if model_server.calls else None
    with pytest.raises(EndpointError):
        run_script(SEND + CALL_ENDPOINT, is_confidential=True, endpoint=model_server.get_access())
    assert count_correct_bits() < 48
