"""A listener for the Celery messages that notify a worker of a queued run."""

import logging
import threading
import time
from contextlib import suppress

from kombu import Connection, Consumer, Exchange, Queue

from blindrun_runners.transport.broker import create_celery_app, get_wake_queue

logger = logging.getLogger(__name__)

RECONNECT_DELAY_S = 1


class NotificationListener:
    """Consumes messages only while the worker is idle, so that a busy worker never takes one from an idle worker."""

    def __init__(self, broker_url: str) -> None:
        self._app = create_celery_app(broker_url)
        self._queue_names: list[str] = []
        self._connection: Connection | None = None
        self._consumer: Consumer | None = None

    def subscribe(self, resource_classes: list[str]) -> None:
        if (queue_names := [get_wake_queue(name) for name in resource_classes]) != self._queue_names:
            self.close()
            self._queue_names = queue_names

    def purge(self) -> bool:
        """Delete the messages that were queued while the worker was busy, and return whether there were any."""
        try:
            return bool(self._connect()[1].purge())
        except Exception:
            self.close()
            return False

    def wait(self, timeout_s: float, stop: threading.Event) -> bool:
        """Wait for a message until `timeout_s` has passed or `stop` is set, and return whether one arrived."""
        deadline = time.monotonic() + timeout_s
        if not self._queue_names:
            stop.wait(timeout_s)
            return False
        was_connected = self._connection is not None
        try:
            connection, _ = self._connect()
            while not stop.is_set() and time.monotonic() < deadline:
                with suppress(TimeoutError):
                    connection.drain_events(timeout=0.2)
                    return True
        except Exception as error:
            logger.warning("The broker is unavailable (%s). Polling the site instead.", error)
            self.close()
            # If an established connection was dropped, reconnect after a short delay.
            stop.wait(min(deadline - time.monotonic(), RECONNECT_DELAY_S if was_connected else timeout_s))
        return False

    def close(self) -> None:
        if self._connection is not None:
            with suppress(Exception):
                self._connection.release()
        self._connection = self._consumer = None

    def _connect(self) -> tuple[Connection, Consumer]:
        if self._connection is None or self._consumer is None:
            self._connection = self._app.connection_for_read()
            queues = [Queue(name, Exchange(name), routing_key=name) for name in self._queue_names]
            self._consumer = Consumer(self._connection, queues, no_ack=True, on_message=lambda _: None)
            self._consumer.consume()
        return self._connection, self._consumer
