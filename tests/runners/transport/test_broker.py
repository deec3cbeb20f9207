from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty

from blindrun_runners.transport.broker import create_celery_app


def test_filesystem_broker_delivers_each_message_exactly_once(tmp_path):
    app, count, received = create_celery_app(f"filesystem://{tmp_path}"), 300, []

    def read(_):
        with app.connection_for_read() as connection:
            while len(received) < count:
                with suppress(Empty):
                    received.append(connection.default_channel._get("numbers")["number"])

    with ThreadPoolExecutor(2) as pool, app.connection_for_write() as connection:
        readers = pool.map(read, range(2))
        for number in range(count):
            connection.default_channel._put("numbers", {"number": number})
        list(readers)
    assert sorted(received) == list(range(count))
