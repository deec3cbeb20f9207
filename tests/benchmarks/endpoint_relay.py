"""The time that the relay adds to a call, on a kept-alive connection to a server that answers at once.

The listener is an ordinary loopback socket, as a run's is. The client and the server have processes of their own.
"""

import http.client
import json
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

from blindrun_runners.endpoint import EndpointAccess
from tests.benchmarks.measurements import Measurement, measure_seconds
from tests.support.model_servers import MODEL, RecordingServer, run_local_relay

CALL_COUNT = 500
ANSWER_TOKENS = 20
CASES = {"a 2 KB prompt": (2000, False), "a 100 KB prompt": (100_000, False), "a stream of 20 tokens": (2000, True)}


def run_benchmark(call_count=CALL_COUNT):
    context = multiprocessing.get_context("spawn")
    urls = context.SimpleQueue()
    server = context.Process(target=_serve, args=[urls], daemon=True)
    server.start()
    access = EndpointAccess(url=urls.get(), model=MODEL)
    with ProcessPoolExecutor(1, context) as pool, run_local_relay(access) as relay:
        for name, case in CASES.items():
            start_cpu_s = time.process_time()
            added_ms = pool.submit(_measure_added_ms, access.url, relay.url, *case, call_count).result()
            cpu_ms = (time.process_time() - start_cpu_s) * 1000 / call_count
            note = f"95th percentile {statistics.quantiles(added_ms, n=20)[-1]:.2f} ms, {cpu_ms:.2f} ms of CPU time"
            yield Measurement(f"Relay: time added to {name}", statistics.median(added_ms), "ms", at_most=5, note=note)
    server.kill()


def _serve(urls):
    with RecordingServer() as server:
        server.generate = lambda _: server.calls.clear() or "a" * ANSWER_TOKENS
        urls.put(server.url)
        server.serve_forever()


def _measure_added_ms(direct_url, relay_url, prompt_bytes, is_stream, call_count):
    body = json.dumps({"messages": [{"role": "user", "content": "a" * prompt_bytes}], "stream": is_stream}).encode()

    def send_call(connection):
        connection.request("POST", "/v1/chat/completions", body)
        response = connection.getresponse()
        assert response.read()
        assert response.status == 200

    direct, relayed = (http.client.HTTPConnection(urlsplit(url).netloc) for url in (direct_url, relay_url))
    with closing(direct), closing(relayed):
        return [
            1000 * (measure_seconds(lambda: send_call(relayed)) - measure_seconds(lambda: send_call(direct)))
            for _ in range(call_count)
        ]
