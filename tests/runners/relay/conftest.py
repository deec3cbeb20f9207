from contextlib import ExitStack

import httpx
import pytest

from blindrun_runners.relay import server, thread, upstream
from tests.support.model_servers import run_local_relay


@pytest.fixture(autouse=True)
def short_timeouts(monkeypatch):
    monkeypatch.setattr(thread, "START_TIMEOUT_S", 0)
    monkeypatch.setattr(server, "OUTAGE_TIMEOUT_S", 0)
    monkeypatch.setattr(server, "THROTTLE_DELAY_S", 0.001)
    monkeypatch.setattr(upstream, "PROBE_INTERVAL_S", 0.01)


@pytest.fixture
def start_relay(model_server):
    """A function that starts a relay to `model_server` with the given fields, and returns it with a `client`."""
    with ExitStack() as stack:

        def start(**fields):
            relay = stack.enter_context(run_local_relay(model_server.get_access(**fields)))
            relay.client = stack.enter_context(httpx.Client(base_url=relay.url, timeout=30, verify=False))
            return relay

        yield start
