"""Running the relay in a thread, for as long as a container runs."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager

from blindrun_runners.endpoint import EndpointAccess, EndpointUsage
from blindrun_runners.relay.server import RelayServer
from blindrun_runners.relay.upstream import Upstream

POLL_INTERVAL_S = 0.02
START_TIMEOUT_S = 10


class Relay:
    """The state of a running relay. `stopped` is set when it ends, and the container must then be killed."""

    def __init__(self, *, is_confidential: bool) -> None:
        self._is_confidential = is_confidential
        self.usage = EndpointUsage()
        self.stopped = threading.Event()
        self._ready, self._draining, self._aborting = threading.Event(), threading.Event(), threading.Event()

    async def _run(self, endpoint: EndpointAccess, listener: socket.socket, cancel: threading.Event) -> None:
        async with aclosing(Upstream(endpoint)) as upstream:
            task = asyncio.create_task(self._serve(RelayServer(endpoint, upstream, self.usage), upstream, listener))
            while not (task.done() or cancel.is_set() or self._aborting.is_set()):
                await asyncio.wait([task], timeout=POLL_INTERVAL_S)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    async def _serve(self, server: RelayServer, upstream: Upstream, listener: socket.socket) -> None:
        await upstream.require_readiness(START_TIMEOUT_S)
        self._ready.set()
        accepting = asyncio.create_task(server.accept_connections(listener))
        try:
            while not (server.outage or self._draining.is_set()):
                if (await asyncio.wait([accepting], timeout=POLL_INTERVAL_S))[0]:
                    accepting.result()
        finally:
            accepting.cancel()
            server.close_connections()
        while server.active_call_count and not server.outage:
            await asyncio.sleep(POLL_INTERVAL_S)
        if self._is_confidential:
            await server.check_health()
        if server.outage:
            raise server.outage


@contextmanager
def run_relay(
    endpoint: EndpointAccess, listener: socket.socket, cancel: threading.Event, *, is_confidential: bool = False
) -> Iterator[Relay]:
    """Relay the connections of `listener` to `endpoint` during the block, then wait for the calls in flight.

    Raise EndpointCheckError on entry if the endpoint is down, and EndpointError on exit if it went down. Setting
    `cancel` ends all calls. With `is_confidential`, also wait on exit until the server passes a check, or the next run
    could time its recovery from this one's calls.
    """
    relay = Relay(is_confidential=is_confidential)
    with ThreadPoolExecutor(1, "relay") as pool:
        future = pool.submit(asyncio.run, relay._run(endpoint, listener, cancel))
        future.add_done_callback(lambda _: relay.stopped.set())
        try:
            while not relay._ready.wait(POLL_INTERVAL_S) and not future.done():
                pass
            if future.done():
                future.result()
            yield relay
            relay._draining.set()
            future.result()
        finally:
            relay._aborting.set()
