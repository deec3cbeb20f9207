"""Per-caller request counters for the current minute, in memory that the server's processes share.

The limiters of allauth and ninja keep a list of timestamps in Django's cache, which here would mean a database write
for every request.
"""

import math
import mmap
import struct
import time

WINDOW_S = 60
_SLOT = struct.Struct("qdq")  # the caller's hash, the end of its window, and its request count


class RequestCounts:
    """A hash table of counters, shared with every process that is forked after its creation.

    It has no lock, which a killed process could leave held. A race or a hash collision only loses counts, so it never
    causes a rejection.
    """

    def __init__(self, slot_count: int = 1 << 16) -> None:
        self._slot_count = slot_count
        self._memory = mmap.mmap(-1, slot_count * _SLOT.size)

    def record_request(self, caller: str, max_count: int) -> int:
        """Count a request by `caller`. Return the seconds to wait if it exceeds `max_count`, and otherwise 0."""
        key, now = hash(caller), time.monotonic()
        offset = key % self._slot_count * _SLOT.size
        stored_key, ends_at, request_count = _SLOT.unpack_from(self._memory, offset)
        if stored_key != key or ends_at <= now:
            ends_at, request_count = now + WINDOW_S, 0
        self._memory[offset : offset + _SLOT.size] = _SLOT.pack(key, ends_at, request_count + 1)
        return min(WINDOW_S, math.ceil(ends_at - now)) if request_count >= max_count else 0
