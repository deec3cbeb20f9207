"""A size-limited buffer for a container's log stream."""

import codecs
import struct
from collections.abc import Callable

FRAME_HEADER = struct.Struct(">4xI")


class LogBuffer:
    """Retains the first and the last `max_bytes / 2` bytes of a log.

    `on_log` receives the head as it arrives, and the tail on `finish`.
    """

    def __init__(self, max_bytes: int, on_log: Callable[[str], None] | None) -> None:
        self._half_limit_bytes = max_bytes // 2
        self._on_log = on_log
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._frames = bytearray()
        self._parts: list[str] = []
        self._tail = bytearray()
        self._total_bytes = 0

    @property
    def is_truncated(self) -> bool:
        return self._total_bytes > 2 * self._half_limit_bytes

    def feed(self, frames: bytes) -> None:
        """Append `frames`, an arbitrary chunk of the engine's multiplexed stream, in which each write has a header with
        its size.
        """
        self._frames += frames
        payload, start = bytearray(), 0
        while (payload_start := start + FRAME_HEADER.size) <= len(self._frames):
            end = payload_start + FRAME_HEADER.unpack_from(self._frames, start)[0]
            if end > len(self._frames):
                break
            payload += self._frames[payload_start:end]
            start = end
        del self._frames[:start]
        head_space = max(self._half_limit_bytes - self._total_bytes, 0)
        self._total_bytes += len(payload)
        self._emit(self._decoder.decode(payload[:head_space]))
        self._tail += payload[head_space:]
        del self._tail[: max(len(self._tail) - self._half_limit_bytes, 0)]

    def finish(self) -> str:
        """Return the retained log, with a marker in place of any omitted bytes."""
        if self.is_truncated:
            self._decoder.reset()
            self._emit(f"\n[{self._total_bytes - 2 * self._half_limit_bytes:,} bytes of log left out]\n")
        self._emit(self._decoder.decode(self._tail, final=True))
        return "".join(self._parts)

    def _emit(self, text: str) -> None:
        if text:
            self._parts.append(text.replace("\0", "\ufffd"))  # PostgreSQL cannot store NUL
            if self._on_log:
                self._on_log(self._parts[-1])
