"""Ports for the servers that tests start. No other process takes one before its server binds it."""

import socket
from contextlib import suppress
from functools import cache
from itertools import cycle, islice

BLOCK_SIZE = 500
# Below the ephemeral range, from which the kernel assigns the ports of outgoing connections and of `bind` to port 0.
BLOCK_STARTS = range(20_000, 32_000, BLOCK_SIZE)


@cache
def _reserve_block():
    """Return a socket whose port locks a block for this process, and an endless iterator of the block's other ports."""
    lock = socket.socket()
    for start in BLOCK_STARTS:
        with suppress(OSError):
            lock.bind(("127.0.0.1", start))
            return lock, cycle(range(start + 1, start + BLOCK_SIZE))
    raise RuntimeError(f"The first port of every block in {BLOCK_STARTS} is in use.")


def find_free_port():
    """Return the next unused port of this process's block."""
    _, ports = _reserve_block()
    for port in islice(ports, BLOCK_SIZE):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"Every port in the block of port {port} is in use.")


def find_free_ports(count):
    return [find_free_port() for _ in range(count)]
