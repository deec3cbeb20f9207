"""Celery messages. Each only signals that the database has work, so losing one only delays that work."""

import logging
from functools import cache

from celery import Celery
from django.conf import settings
from django.db import transaction

from blindrun_runners.transport.broker import create_celery_app, get_wake_queue

logger = logging.getLogger(__name__)

SITE_QUEUE = "site"


@cache
def _get_celery_app(broker_url: str) -> Celery:
    return create_celery_app(broker_url)


def send_on_commit(task: str, *args: int, queue: str = SITE_QUEUE) -> None:
    """Send the Celery task `task` to `queue` when the current transaction commits. A broker error is only logged."""

    def send_message() -> None:
        try:
            _get_celery_app(settings.BROKER_URL).send_task(task, args, queue=queue, ignore_result=True)
        except Exception as error:
            logger.warning("Sending a message to the broker failed (%s). Polling will find the work.", error)

    transaction.on_commit(send_message)


def wake_workers(resource_class: str) -> None:
    send_on_commit("wake", queue=get_wake_queue(resource_class))
