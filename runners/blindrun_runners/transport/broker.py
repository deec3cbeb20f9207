"""The Celery configuration that the site and its workers share."""

import os
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any

from celery import Celery
from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

from blindrun_runners.atomic_write import write_atomically

FILESYSTEM_SCHEME = "filesystem://"


def get_wake_queue(resource_class: str) -> str:
    return f"wake.{resource_class}"


def create_celery_app(broker_url: str) -> Celery:
    app = Celery("blindrun", set_as_current=False)
    app.conf.update(
        broker_url=broker_url,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # Messages are only notifications and the database is the queue, so a broker outage must not block a request.
        task_publish_retry=False,
        task_ignore_result=True,
        worker_enable_remote_control=False,
        broker_transport_options={
            "ack_emulation": False,
            "max_retries": 0,
            "socket_connect_timeout": 1,
            "socket_timeout": 5,
        },
    )
    if broker_url.startswith(FILESYSTEM_SCHEME):
        directory = Path(broker_url.removeprefix(FILESYSTEM_SCHEME))
        directory.mkdir(parents=True, exist_ok=True)
        app.conf.broker_url = f"{FILESYSTEM_SCHEME}localhost"
        app.conf.broker_transport = f"{__name__}:AtomicFileTransport"
        app.conf.broker_transport_options = {
            "data_folder_in": str(directory),
            "data_folder_out": str(directory),
            "control_folder": str(directory / "control"),
            "polling_interval": 0.01,
        }
    return app


class AtomicFileChannel(filesystem.Channel):
    """A file system channel that publishes by atomic rename.

    With Kombu's own channel, a consumer can read a file that is still empty, and crash.
    """

    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]
        path = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg")
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(dumps(payload))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in sorted(os.listdir(self.data_folder_in)):  # noqa: PTH208 (polled 100 times a second)
            if name.partition(".")[2] == f"{queue}.msg":
                message = Path(self.data_folder_in, name)
                try:
                    payload = message.read_bytes()
                    message.unlink()
                    return loads(payload)
                except FileNotFoundError, ValueError:  # another consumer took it, or a power failure truncated it
                    message.unlink(missing_ok=True)
        raise Empty


class AtomicFileTransport(filesystem.Transport):
    Channel = AtomicFileChannel
