"""Heartbeats that renew a lease while its run is executing."""

import logging
import threading
from typing import Self

from blindrun_runners.errors import RunnerError
from blindrun_runners.transport.protocol import Assignment
from blindrun_runners.worker.api_client import InvalidTokenError, LeaseLostError, WorkerApiClient

logger = logging.getLogger(__name__)

LIVE_LOG_CHARACTERS = 32_000


class Lease:
    """A context manager that sends heartbeats with the tail of the log.

    The event `cancelled` is set when the lease is lost or the worker stops. Heartbeats continue after a loss, so that
    the site holds the slot until the run has been stopped.
    """

    def __init__(self, api_client: WorkerApiClient, assignment: Assignment) -> None:
        self.assignment = assignment
        self.cancelled = threading.Event()
        self._api_client = api_client
        self._log = ""
        self._released = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()

    def append_log(self, text: str) -> None:
        self._log = (self._log + text)[-LIVE_LOG_CHARACTERS:]

    def require_active(self) -> None:
        """Raise LeaseLostError if `cancelled` is set."""
        if self.cancelled.is_set():
            raise LeaseLostError("The run was cancelled, or the worker is stopping.")

    def _send_heartbeats(self) -> None:
        sent_log = ""
        while not self._released.wait(self.assignment.heartbeat_s):
            log = self._log
            try:
                self._api_client.send_heartbeat(self.assignment, None if log == sent_log else log)
                sent_log = log
            except LeaseLostError:
                self.cancelled.set()
            except InvalidTokenError:
                self.cancelled.set()
                return
            except RunnerError as error:
                # The run continues: if the site is only restarting, the lease remains valid.
                logger.warning("%s", error)
