"""The commands that run a site or a worker (`demo`, `serve`, `worker`), and `manage`."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from blindrun.core.home import DEFAULT_HOME, get_embedded_broker_url
from blindrun_runners.errors import RunnerError

app = typer.Typer()

Home = Annotated[
    Path, typer.Option(envvar="BLINDRUN_HOME", show_default=False, metavar="DIRECTORY", help="The data directory.")
]
Host = Annotated[str, typer.Option(help="The IP address or host name to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 selects a free port.")]

COMMANDS_REQUIRING_DATABASE = ("createsuperuser", "changepassword", "worker_token")


@app.command()
def demo(
    home: Annotated[
        Path, typer.Option(show_default=False, metavar="DIRECTORY", help="The demo's data directory.")
    ] = DEFAULT_HOME.parent / "demo",
    port: Port = 8000,
    data: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A directory of real corpora to host.")
    ] = None,
) -> None:
    """Start a demo site on this machine, with tasks, a worker and baselines."""
    from blindrun.demo.run import run_demo

    run_demo(home, port, data)


@app.command()
def serve(home: Home = DEFAULT_HOME, host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the site and its background jobs."""
    from blindrun.operations.bootstrap import migrate_database, register_local_workers, start_django
    from blindrun.server.supervisor import Supervisor, create_listener

    with suppress(KeyboardInterrupt), create_listener(host, port) as listener, Supervisor() as supervisor:
        port = listener.getsockname()[1]
        start_django(home, SITE_URL=f"http://127.0.0.1:{port}")
        from blindrun.models import User

        migrate_database()
        register_local_workers()
        supervisor.start_site(listener)
        print(f"Serving on http://{host}:{port}/", flush=True)
        if not User.objects.filter(is_admin=True).exists():
            print(f"There is no admin yet. Create one with: blindrun manage --home {home} createsuperuser", flush=True)
        supervisor.supervise_forever()


@app.command()
def worker(
    home: Home = DEFAULT_HOME,
    site: Annotated[str | None, typer.Option(envvar="BLINDRUN_SITE_URL", metavar="URL", help="The site's URL.")] = None,
    broker: Annotated[
        str | None, typer.Option(envvar="BLINDRUN_BROKER_URL", metavar="URL", help="The broker's URL.")
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="BLINDRUN_WORKER_TOKEN", help="The worker's token, from the site's admin.")
    ] = None,
    resource_class: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="A resource class to serve. Repeatable. Default: all that fit."),
    ] = None,
    slots: Annotated[
        int | None, typer.Option(min=1, help="The number of concurrent runs. Default: one per GPU, or 1 without GPUs.")
    ] = None,
    evaluator: Annotated[
        bool,
        typer.Option(
            "--evaluator", help="Run organisers' evaluators instead of submissions. Requires an evaluator token."
        ),
    ] = False,
    own_images_only: Annotated[
        bool, typer.Option("--own-images-only", help="Accept a Docker engine that lacks isolation or a cgroup limit.")
    ] = False,
) -> None:
    """Run submissions in the sandbox. With the same --home as `blindrun serve`, it needs no other options."""
    from blindrun.core.logs import configure_logging
    from blindrun_runners.worker.loop import Worker, WorkerSettings

    home, role = home.expanduser().resolve(), "evaluator" if evaluator else "worker"
    try:
        site = site or (home / "secrets" / "site-url").read_text()
        token = token or (home / "secrets" / f"{role}-token").read_text()
    except FileNotFoundError:
        if site:
            hint = "The site's admin creates one with `blindrun manage worker_token NAME`."
            raise RunnerError(f"Set this worker's token in BLINDRUN_WORKER_TOKEN or --token. {hint}") from None
        raise RunnerError(f"No site has run in {home}. Set --site, --broker and --token.") from None
    configure_logging()
    settings = WorkerSettings(
        site_url=site,
        broker_url=broker or get_embedded_broker_url(home),
        token=token,
        directory=home / role,
        resource_classes=resource_class or [],
        slots=slots,
        own_images_only=own_images_only,
    )
    worker_loop = Worker(settings)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: worker_loop.stop())
    worker_loop.run()


@app.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
def manage(
    arguments: Annotated[list[str] | None, typer.Argument(help="The management command and its arguments.")] = None,
    home: Home = DEFAULT_HOME,
) -> None:
    """Run one of Django's management commands, such as createsuperuser or worker_token."""
    from django.core.management import execute_from_command_line

    from blindrun.operations.bootstrap import convert_database_errors, require_migrated, start_django

    start_django(home)
    if arguments and arguments[0] in COMMANDS_REQUIRING_DATABASE and not {"-h", "--help"} & set(arguments):
        require_migrated()
    with convert_database_errors():
        execute_from_command_line([f"{Path(sys.argv[0]).name} manage", *(arguments or [])])
