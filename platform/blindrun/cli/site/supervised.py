"""The hidden commands with which the supervisor starts its child processes: `blindrun supervised web|jobs|worker`."""

import fcntl
import os
import select
import signal
import sys
from collections.abc import Callable
from functools import wraps

import typer

from blindrun.cli.site import servers

app = typer.Typer(name="supervised", help="Run a child process of the supervisor.", hidden=True)


def _terminate_if_orphaned(*_: object) -> None:
    """Send SIGTERM to this process if standard input, a pipe from the supervisor, is at end of file."""
    if select.select([sys.stdin], [], [], 0)[0]:
        os.kill(os.getpid(), signal.SIGTERM)


def _watch_supervisor() -> None:
    """Terminate this process when its standard input is closed."""
    # SIGIO reports the closed pipe without a thread: gunicorn forks this process, which is safe only with a single one.
    signal.signal(signal.SIGIO, _terminate_if_orphaned)
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    _terminate_if_orphaned()


def _register_command[**P](command: Callable[P, None]) -> None:
    """Add `command` to `app`, preceded by `_watch_supervisor`. A group callback would also run before `--help`."""

    @app.command()
    @wraps(command)
    def run_command(*args: P.args, **kwargs: P.kwargs) -> None:
        _watch_supervisor()
        command(*args, **kwargs)


@_register_command
def web(descriptor: int) -> None:
    """Run the web server on the listening socket DESCRIPTOR."""
    from blindrun.server.web import WebServer

    WebServer(f"fd://{descriptor}").run()


@_register_command
def jobs() -> None:
    """Run the background jobs."""
    import django

    django.setup()
    from blindrun.server.background_jobs import run_background_jobs

    run_background_jobs()


_register_command(servers.worker)
