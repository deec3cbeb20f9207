import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import redis

from blindrun_runners.transport.broker import create_celery_app, get_wake_queue
from blindrun_runners.worker.notifications import NotificationListener
from tests.support.ports import find_free_port
from tests.support.services import run_private_redis

# The rule in docs/deployment.md.
WORKER_ACL = (
    "on >secret ~wake.* ~_kombu.*.wake.* -@all +auth +hello +ping +select +@transaction +brpop +llen +del +sadd"
)


def send_notification(broker_url, resource_class):
    create_celery_app(broker_url).send_task("wake", queue=get_wake_queue(resource_class))


@pytest.fixture(params=["filesystem", "redis"])
def broker_urls(request, tmp_path):
    """The broker URLs of the site and of a worker."""
    if request.param == "filesystem":
        return f"filesystem://{tmp_path}", f"filesystem://{tmp_path}"
    url = request.getfixturevalue("redis_url")
    redis.Redis.from_url(url).execute_command("ACL", "SETUSER", "worker", *WORKER_ACL.split())
    return url, url.replace("://", "://worker:secret@")


def test_listener_receives_only_its_resource_class(broker_urls, caplog):
    site_url, worker_url = broker_urls
    with closing(NotificationListener(worker_url)) as listener:
        listener.subscribe(["small"])
        send_notification(site_url, "large")
        assert not listener.purge()
        send_notification(site_url, "small")
        assert listener.purge()
        send_notification(site_url, "small")
        assert listener.wait(60, threading.Event())
        assert not listener.purge()
    assert caplog.records == []


def test_worker_acl_denies_other_queues(redis_url):
    redis.Redis.from_url(redis_url).execute_command("ACL", "SETUSER", "worker", *WORKER_ACL.split())
    worker = redis.Redis.from_url(redis_url.replace("://", "://worker:secret@"))
    for command in (["BRPOP", "site", 1], ["LPUSH", "site", "x"], ["FLUSHALL"]):
        with pytest.raises(redis.exceptions.NoPermissionError):
            worker.execute_command(*command)


def test_listener_falls_back_to_polling_without_broker(caplog):
    with closing(NotificationListener(f"redis://127.0.0.1:{find_free_port()}")) as listener:
        listener.subscribe(["small"])
        assert not listener.purge()
        listener.wait(0.05, threading.Event())
    assert "Polling the site" in caplog.text


def test_wait_returns_early_after_dropped_connection():
    stop = threading.Event()
    with ThreadPoolExecutor() as pool, ExitStack() as broker:
        listener = NotificationListener(broker.enter_context(run_private_redis()))
        listener.subscribe(["small"])
        listener.purge()
        broker.close()
        try:
            assert pool.submit(listener.wait, 3600, stop).result(60) is False
        finally:
            stop.set()
