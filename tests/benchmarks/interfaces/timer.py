"""Timing requests and commands against a live site: wall time, CPU time, and how long other writers are blocked."""

import math
import re
import resource
import shlex
import sqlite3
import statistics
import subprocess
import threading
import time
import traceback
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from tests.benchmarks.http_clients import CSRF_TOKEN
from tests.benchmarks.measurements import measure_seconds
from tests.benchmarks.scoring_data import BLINDRUN
from tests.support.live_site import build_clean_environment, get_cpu_seconds, get_process_tree, wait_until

MAX_REPEATED_REQUEST_S = 0.2  # a slower request is not repeated, because its result may be cached
REPEAT_COUNT = 3
LOCK_PROBE_INTERVAL_S = 0.02
MIN_REPORTED_LOCK_S = 0.1
JOB_TIMEOUT_S = 900
CONFIRMATION_INPUT = re.compile(r'type="hidden" name="confirmation" value="(\w+)"')


@dataclass
class Timing:
    """`cpu_s` counts the site's processes and the client. `lock_s` is the longest hold of SQLite's write lock."""

    wall_s: float = math.nan
    cpu_s: float = math.nan
    lock_s: float = 0
    failure: str = ""

    def format_details(self):
        lock = f", write lock {1000 * self.lock_s:.0f} ms" if self.lock_s >= MIN_REPORTED_LOCK_S else ""
        return f"FAILED: {self.failure}" if self.failure else f"CPU {1000 * self.cpu_s:.0f} ms{lock}"


class Timer:
    """Collects `timings` by name. A failed operation is recorded as such, so that the others are still measured."""

    def __init__(self, site, *, is_verbose=False):
        self.timings, self._site, self._is_verbose = {}, site, is_verbose
        self._cpu_s_by_pid, self._lock_s, self._is_closed = {}, 0, threading.Event()
        self._probe = threading.Thread(target=self._probe_write_lock)
        self._probe.start()

    def close(self):
        self._is_closed.set()
        self._probe.join()

    @contextmanager
    def record_failure(self, name):
        try:
            yield
        except Exception as error:
            traceback.print_exception(error, limit=-3)
            self._record(name, Timing(failure=repr(error)[:300]))

    def time_call(self, name, function, *, is_repeatable=False):
        """Time `function` and return its result. If it `is_repeatable` and fast, record the median of further calls."""
        with self.record_failure(name):
            start_cpu_s, self._lock_s, start = self._read_cpu_seconds(), 0, time.perf_counter()
            result = function()
            wall_s, call_count = time.perf_counter() - start, 1
            if is_repeatable and wall_s <= MAX_REPEATED_REQUEST_S:
                wall_s = statistics.median(measure_seconds(function) for _ in range(REPEAT_COUNT))
                call_count += REPEAT_COUNT
            self._record(name, Timing(wall_s, (self._read_cpu_seconds() - start_cpu_s) / call_count, self._lock_s))
            return result

    def time_wait(self, name, condition):
        self.time_call(f"Background: {name}", lambda: wait_until(condition, timeout_s=JOB_TIMEOUT_S))

    def time_reads(self, client, *paths):
        for path in paths:
            self.time_request(client, "GET", path)

    def time_request(self, client, method, path, *, label="", **options):
        """Time a request, with any confirmation of a form, and return the response. `label` tells equal paths apart."""
        is_form = method == "POST" and not path.startswith("/api/")
        if is_form:
            from blindrun.models.form_requests import FORM_TOKEN_FIELD

            options["data"] = {"csrfmiddlewaretoken": CSRF_TOKEN, FORM_TOKEN_FIELD: uuid.uuid4().hex} | options["data"]

        def send_request():
            response = client.request(method, path, **options)
            if is_form and (answer := CONFIRMATION_INPUT.search(response.text)):
                confirmed_data = options["data"] | {"confirmation": answer[1]}
                response = client.request(method, path, **options | {"data": confirmed_data})
            is_expected = response.is_redirect if is_form else response.is_success
            assert is_expected, f"Status {response.status_code}: {_extract_error(response.text)}"
            return response

        name = f"{'API' if path.startswith('/api/') else 'Page'}: {method} {_mask_ids(path)} {label}".rstrip()
        return self.time_call(name, send_request, is_repeatable=method == "GET")

    def time_form(self, client, path, *, files=None, label="", **fields):
        return self.time_request(client, "POST", path, label=label, data=fields, files=files)

    def time_commands(self, client, *command_lines):
        """Time each `blindrun` command, signed in as `client`. Without one, it gets the site's settings."""
        variables = self._site.settings
        if client:
            token = client.headers["Authorization"].removeprefix("Bearer ")
            variables = {"BLINDRUN_URL": str(client.base_url), "BLINDRUN_TOKEN": token}
        directory = self._site.directory
        environment = build_clean_environment(BLINDRUN_CLIENT_HOME=str(directory / "client"), **variables)
        options = {"cwd": directory, "env": environment, "stdin": subprocess.DEVNULL, "capture_output": True}

        def run_command(command_line):
            process = subprocess.run([BLINDRUN, *shlex.split(command_line)], text=True, **options)
            assert process.returncode == 0, process.stderr[-250:]

        for command_line in command_lines:
            self.time_call(f"Command: {_mask_ids(command_line)[:52]}", partial(run_command, command_line))

    def _record(self, name, timing):
        self.timings[name] = timing
        if self._is_verbose:
            print(f"{name:<70} {1000 * timing.wall_s:>7.0f} ms  {timing.format_details()}", flush=True)

    def _read_cpu_seconds(self):
        with suppress(FileNotFoundError, ProcessLookupError):  # an isolated process can end at any time
            for pid in get_process_tree(self._site.process.pid):
                self._cpu_s_by_pid[pid] = get_cpu_seconds(pid)
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return sum(self._cpu_s_by_pid.values()) + commands.ru_utime + commands.ru_stime + time.thread_time()

    def _probe_write_lock(self):
        path, free_at = self._site.home / "database/blindrun.sqlite3", time.perf_counter()
        with closing(sqlite3.connect(path, timeout=0, autocommit=True)) as connection:
            while not self._is_closed.wait(LOCK_PROBE_INTERVAL_S):
                try:
                    connection.executescript("BEGIN IMMEDIATE; ROLLBACK")
                except sqlite3.OperationalError:
                    self._lock_s = max(self._lock_s, time.perf_counter() - free_at)
                else:
                    free_at = time.perf_counter()


def _mask_ids(text):
    """Return `text` without the IDs, keys and hosts that differ between the sizes."""
    return re.sub(r"http://[^/]+|[0-9a-f]{16,}|(?<=[/ =])\d+\b(?!\.)", "N", text)


def _extract_error(body):
    return " ".join(re.findall(r'class="[^"]*error[^"]*"[^>]*>(.{0,150})', body)) or " ".join(body.split())[:200]
