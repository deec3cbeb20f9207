"""The gunicorn web server."""

import logging
from typing import Any

from django.conf import settings
from gunicorn.app.base import BaseApplication


class WebServer(BaseApplication):
    def __init__(self, bind: str) -> None:
        self._bind = bind
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": self._bind,
            "workers": settings.WEB_PROCESSES,
            # Threads, because an upload of several GB occupies its worker until it is complete.
            "worker_class": "gthread",
            "threads": 8,
            "preload_app": True,
            "keepalive": 30,
            "graceful_timeout": 2,
            "loglevel": "warning",
            "control_socket_disable": True,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from blindrun.wsgi import application

        # gunicorn's errors quote URLs, so they too must go through the site's redacting formatter.
        gunicorn_logger = logging.getLogger("gunicorn.error")
        gunicorn_logger.handlers, gunicorn_logger.propagate = [], True
        return application
