"""Starting a container and monitoring its log, time limit and memory use until it exits."""

import json
import selectors
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import docker
from docker.utils.socket import read as read_socket

from blindrun_runners.endpoint import EndpointUsage
from blindrun_runners.engine.docker_api import CLIENT_ERRORS, is_podman
from blindrun_runners.errors import EngineError
from blindrun_runners.job import ExitStatus
from blindrun_runners.sandbox.logs import LogBuffer

CANCEL_POLL_INTERVAL_S = 0.05
MEMORY_POLL_INTERVAL_S = 0.25
KILL_TIMEOUT_S = 60
READ_BYTES = 2**16
# A full log is read at 13 MB/s at most, so that a container that logs without end blocks instead of using the worker's
# CPU.
THROTTLE_DELAY_S = 0.005
SIGKILL_EXIT_CODE = 137


@dataclass(frozen=True)
class ContainerExit:
    """How a container exited. `stop_reason` is TIMED_OUT or CANCELLED if the sandbox killed it."""

    code: int
    stop_reason: ExitStatus | None
    out_of_memory: bool
    runtime_s: float
    peak_memory_bytes: int | None
    endpoint_usage: EndpointUsage | None = None


def run_container(
    api: docker.APIClient, container: str, *, timeout_s: float, cancel: threading.Event, log: LogBuffer
) -> ContainerExit:
    """Start `container`, stream its output to `log` and wait for it to exit.

    Kill it after `timeout_s`, or when `cancel` is set.
    """
    stream: Any = api.attach_socket(container, {"stdout": 1, "stderr": 1, "stream": 1})
    with closing(stream._response), selectors.DefaultSelector() as selector:
        selector.register(stream, selectors.EVENT_READ)
        api.start(container)
        start_time, stop_reason = time.monotonic(), None
        deadline = start_time + timeout_s
        with _monitor_peak_memory(api, container) as peak_bytes:
            while selector.get_map() or (state := api.inspect_container(container)["State"])["Running"]:
                is_overdue = time.monotonic() >= deadline
                if stop_reason and is_overdue:
                    raise EngineError("Docker could not stop a container. Restart the engine.")
                if not stop_reason and (is_overdue or cancel.is_set()):
                    stop_reason = ExitStatus.TIMED_OUT if is_overdue else ExitStatus.CANCELLED
                    deadline = time.monotonic() + KILL_TIMEOUT_S
                    # The engine responds to a kill request only after the log has been read to its end.
                    threading.Thread(target=kill_container, args=(api, container), daemon=True).start()
                if selector.select(CANCEL_POLL_INTERVAL_S):
                    if frames := read_socket(stream, READ_BYTES):
                        log.feed(frames)
                    else:
                        selector.unregister(stream)
                    if log.is_truncated:
                        time.sleep(THROTTLE_DELAY_S)
    runtime_s = time.monotonic() - start_time
    if state["ExitCode"] == SIGKILL_EXIT_CODE and not stop_reason and not state["OOMKilled"]:
        # On cgroup v2 the OOM event can arrive just after the exit event.
        time.sleep(CANCEL_POLL_INTERVAL_S)
        state = api.inspect_container(container)["State"]
        if _has_kill_event(api, container):
            raise EngineError("The container was killed from outside, as it is when Docker stops. Run it again.")
    return ContainerExit(
        state["ExitCode"], stop_reason, state["OOMKilled"], runtime_s, max(peak_bytes, default=0) or None
    )


def _has_kill_event(api: docker.APIClient, container: str) -> bool:
    """Return whether the engine logged a kill event for `container`.

    A command can exit with SIGKILL_EXIT_CODE by itself, but it cannot write to the event log.
    """
    info = api.info()
    # Podman stops at `until` even if it has not read its event log yet. Docker has no `stream` parameter.
    now = datetime.fromisoformat(info["SystemTime"]).timestamp()
    end = {"stream": "false"} if is_podman(info) else {"until": f"{now:.6f}000"}
    params = {"since": "1", "filters": json.dumps({"container": [container], "event": ["kill"]}), **end}
    response = api.get(f"{api.base_url}/v{api.api_version}/events", params=params, timeout=api.timeout)
    response.raise_for_status()
    return bool(response.content.strip())


def kill_container(api: docker.APIClient, container: str) -> None:
    """Kill `container`, ignoring errors: it may have exited already."""
    with suppress(*CLIENT_ERRORS):
        api.kill(container)


@contextmanager
def _monitor_peak_memory(api: docker.APIClient, container: str) -> Iterator[list[int]]:
    """Yield a one-element list that a thread updates with the peak memory use of `container` in bytes.

    cgroup v1 reports the peak. For v2 the engine reports only the current use, so short spikes are missed.
    """
    peak_bytes, stop = [0], threading.Event()

    def sample_memory() -> None:
        with suppress(*CLIENT_ERRORS):
            while not stop.wait(MEMORY_POLL_INTERVAL_S):
                stats: Any = api.stats(container, stream=False, one_shot=True)
                memory = stats.get("memory_stats") or {}
                peak_bytes[0] = max(peak_bytes[0], memory.get("max_usage") or memory.get("usage") or 0)

    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        yield peak_bytes
    finally:
        stop.set()
