import struct

from hypothesis import given
from hypothesis import strategies as st

from blindrun_runners.sandbox.logs import LogBuffer


def test_long_log_retains_head_and_tail(run):
    streamed = []
    result = run("seq 200000", log_kb=2, on_log=streamed.append)
    full_log = "".join(f"{number}\n" for number in range(1, 200_001))
    assert result.log == f"{full_log[:1024]}\n[{len(full_log) - 2048:,} bytes of log left out]\n{full_log[-1024:]}"
    assert "".join(streamed) == result.log


def test_unbounded_log_is_truncated_and_not_stored_by_engine(run, docker_client, list_resources):
    result = run("yes", time_s=1, log_kb=2)
    assert result.exit_status == "timed_out"
    assert len(result.log) < 2100
    container = next(name for name in list_resources() if name.endswith("run")).lstrip("/")
    assert docker_client.api.inspect_container(container)["LogPath"] == ""


@given(st.binary(max_size=60) | st.text(max_size=15).map(str.encode), st.integers(1, 9), st.integers(1, 30))
def test_log_within_limit_is_independent_of_chunk_sizes(content, write_size, read_size):
    writes = [content[start : start + write_size] for start in range(0, len(content), write_size)]
    frames = b"".join(struct.pack(">B3xI", 1, len(write)) + write for write in writes)
    log = LogBuffer(60, None)
    for start in range(0, len(frames), read_size):
        log.feed(frames[start : start + read_size])
    assert log.finish() == content.decode(errors="replace").replace("\0", "\ufffd")
