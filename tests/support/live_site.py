"""A live site and its workers in subprocesses, controlled from outside like a real deployment."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import httpx
import psycopg

from tests.support.ports import find_free_port

BLINDRUN = [sys.executable, "-m", "blindrun"]
PASSWORD = "a long enough password"


def wait_until(condition, *, timeout_s=300):
    """Poll `condition` and return its first truthy result. Fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Condition still false after timeout_s={timeout_s}"
        time.sleep(0.05)
    return result


def build_clean_environment(**variables):
    """Return this process's environment without its BLINDRUN_* and DJANGO_* settings, plus `variables`.

    It has no package index by default, so that no test reaches a public one.
    """
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("BLINDRUN_", "DJANGO_"))}
    return {**inherited, "BLINDRUN_PACKAGE_INDEX_URL": "none", **variables}


def get_process_tree(pid):
    """Return `pid` and the IDs of all its descendants. Threads and processes may exit during the call."""
    children = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            children += map(int, path.read_text().split())
    return [pid, *(member for child in children for member in get_process_tree(child))]


def is_running(pid):
    """Return whether the process `pid` exists and is not a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def get_cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def get_peak_memory_mb(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def create_database(postgres_url):
    """Create an empty database on the server at `postgres_url`, and return its URL."""
    name = f"site_{uuid4().hex}"
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_url.rpartition('/')[0]}/{name}"


@contextmanager
def run_in_background(arguments, environment, log_path):
    """Run `blindrun` with `arguments` until the context exits, then send SIGINT. Output is appended to `log_path`."""
    with log_path.open("a") as output:
        process = subprocess.Popen([*BLINDRUN, *map(str, arguments)], env=environment, stdout=output, stderr=output)
    # An interpreter discards a SIGINT that arrives while it imports `warnings` for PYTHONWARNINGS.
    interruptible_at = time.monotonic() + 1
    try:
        yield process
    finally:
        time.sleep(max(0, interruptible_at - time.monotonic()))
        process.send_signal(signal.SIGINT)
        process.wait(60)
        if process.returncode:
            print(f"--- {log_path.name}\n{log_path.read_text()[-5000:]}", file=sys.stderr)


class Site:
    """A `blindrun serve` process, with its data and logs in `directory`.

    `settings` are BLINDRUN_* variables without their prefix. Without any, the site uses the embedded defaults.
    """

    def __init__(self, directory, docker_host, *, port=None, **settings):
        self.directory, self.home, self.port = directory, directory / "home", port or find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.docker_host = docker_host
        self.settings = {f"BLINDRUN_{name}": str(value) for name, value in settings.items()}
        self.settings |= {"BLINDRUN_HOME": str(self.home), "BLINDRUN_SITE_URL": self.url}
        self._exit_stack = ExitStack()

    def __enter__(self):
        with ExitStack() as cleanup:
            cleanup.callback(self.stop)
            self.start()
            cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = ["serve", "--port", self.port]
        environment = build_clean_environment(**self.settings)
        self.process = self._exit_stack.enter_context(
            run_in_background(command, environment, self.directory / "site.log")
        )
        wait_until(self._is_serving)

    def stop(self):
        self._exit_stack.close()

    def run_management_command(self, *arguments):
        process = subprocess.run(
            [*BLINDRUN, "manage", *arguments],
            env=build_clean_environment(**self.settings),
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def run_python(self, code):
        """Run `code` in the site's Django shell, and return the JSON value that it assigns to `result`."""
        script = f"from blindrun.models import *\nresult = None\n{code}\nimport json; print(json.dumps(result))"
        return json.loads(self.run_management_command("shell", "--no-imports", "-c", script))

    def add_organiser(self, email="organiser@example.org"):
        self.run_python(f"User.objects.create_superuser({email!r}, {PASSWORD!r})")
        return email

    def run_worker(self, name, *role_flags, slots=1, token=None, options=()):
        """Return a context manager that runs the worker `name`, given only the site URL, the broker URL and a token."""
        broker_url = self.settings.get("BLINDRUN_BROKER_URL", f"filesystem://{self.home}/broker")
        environment = build_clean_environment(
            DOCKER_HOST=self.docker_host,
            BLINDRUN_WORKER_TOKEN=token or self.run_management_command("worker_token", name, *role_flags),
        )
        command = ["worker", "--home", self.directory / name, "--site", self.url, "--broker", broker_url, *role_flags]
        command += ["--slots", slots, *options]
        return run_in_background(command, environment, self.directory / f"{name}.log")

    def _is_serving(self):
        assert self.process.poll() is None, (self.directory / "site.log").read_text()
        try:
            # The URL is plain HTTP, and loading the CA certificates would cost each poll about 20 ms of CPU time.
            return httpx.get(self.url, timeout=30, verify=False).status_code == 200
        except httpx.TransportError:
            return False
