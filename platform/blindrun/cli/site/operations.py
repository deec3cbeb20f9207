"""The commands for a site that runs as separate services (`migrate`, `web`, `jobs`), and `doctor`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blindrun.cli.options import AsJson
from blindrun.cli.site.servers import Home, Host, Port
from blindrun.core.home import DEFAULT_HOME, get_embedded_broker_url
from blindrun_runners.errors import RunnerError

if TYPE_CHECKING:
    from blindrun.operations.checks import CheckResult

app = typer.Typer()


@app.command()
def migrate(home: Home = DEFAULT_HOME) -> None:
    """Create or upgrade the database schema. Run this before `web` and `jobs`."""
    from blindrun.operations import bootstrap

    bootstrap.start_django(home)
    bootstrap.migrate_database()
    print("The database is up to date.", file=sys.stderr)


@app.command()
def web(home: Home = DEFAULT_HOME, host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run only the web server, which serves the pages and the API."""
    from blindrun.operations.bootstrap import require_ready, start_django
    from blindrun.server.supervisor import create_listener
    from blindrun.server.web import WebServer

    listener = create_listener(host, port)
    start_django(home, SITE_URL=f"http://127.0.0.1:{listener.getsockname()[1]}")
    require_ready()
    WebServer(f"fd://{listener.detach()}").run()


@app.command()
def jobs(home: Home = DEFAULT_HOME) -> None:
    """Run only the background job process, which scores runs, sends e-mail, requeues runs and cleans up."""
    from blindrun.operations.bootstrap import require_ready, start_django

    start_django(home)
    require_ready()
    from blindrun.server.background_jobs import run_background_jobs

    run_background_jobs()


@app.command()
def doctor(
    home: Home = DEFAULT_HOME,
    worker: Annotated[bool, typer.Option("--worker", help="Check a worker's machine. A token implies this.")] = False,
    site: Annotated[str, typer.Option(envvar="BLINDRUN_SITE_URL", metavar="URL", help="The site's URL.")] = "",
    broker: Annotated[str, typer.Option(envvar="BLINDRUN_BROKER_URL", metavar="URL", help="The broker's URL.")] = "",
    token: Annotated[str, typer.Option(envvar="BLINDRUN_WORKER_TOKEN", help="The worker's token.")] = "",
    as_json: AsJson = False,
) -> None:
    """Check a site or a worker's machine, and report what to fix."""
    home = home.expanduser().resolve()
    site = site or _read_secret(home, "site-url")
    if worker or token or "BLINDRUN_WORKER_TOKEN" in os.environ:
        from blindrun.operations.worker_doctor import run_worker_checks

        token = token or _read_secret(home, "worker-token")
        results = run_worker_checks(home, site, broker or get_embedded_broker_url(home), token)
    else:
        open_site(home, SITE_URL=site, BROKER_URL=broker)
        from blindrun.operations.site_doctor import run_site_checks

        results = run_site_checks()
    if not _print_check_results(results, as_json=as_json):
        raise typer.Exit(1)


def _read_secret(home: Path, name: str) -> str:
    """Return the secret `name` that `blindrun serve` stored in `home`, or an empty string if there is none."""
    with suppress(FileNotFoundError):
        return (home / "secrets" / name).read_text()
    return ""


def open_site(home: Path, **defaults: str) -> None:
    """Start Django for the existing site in `home`, with `defaults` for the settings that are not configured."""
    from blindrun.operations.bootstrap import start_django

    if not (home.expanduser() / "secrets").is_dir():
        raise RunnerError(
            f"No site has run in {home}. Set --home to a site's data directory, or create one with `blindrun migrate`."
        )
    start_django(home, **defaults)


def _print_check_results(results: Iterator[CheckResult], *, as_json: bool) -> bool:
    """Print each of `results` as it arrives, or all of them as JSON. Return whether no check failed."""
    completed_results = []
    for result in results:
        completed_results.append(result)
        if not as_json:
            print(f"{result.verdict:8} {result.check:16} {result.detail}".rstrip(), flush=True)
    is_ok = all(result.verdict != "failed" for result in completed_results)
    if as_json:
        print(json.dumps({"ok": is_ok, "checks": [asdict(result) for result in completed_results]}))
    return is_ok
