"""The `blindrun` command-line interface. Commands import their dependencies lazily, to keep start-up fast."""

import atexit
import gc
import sys
from importlib.util import find_spec

import typer

from blindrun.cli import (
    account,
    baselines,
    compare,
    data_versions,
    deletion,
    editions,
    endpoints,
    leaderboard,
    organise,
    prepare,
    questions,
    registration,
    results_versions,
    runtimes,
    score,
    submissions,
    systems,
    tasks,
    team_models,
    teams,
    try_image,
)
from blindrun.cli.options import CommandGroup
from blindrun.cli.usage import use_shell_notation
from blindrun_runners.errors import RunnerError
from blindrun_tasks.errors import InputError

app = typer.Typer(
    help="Host and take part in shared tasks with hidden test sets.",
    no_args_is_help=True,
    cls=CommandGroup,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich would double the time of --help
)
tasks.app.add_typer(editions.app)
teams.app.add_typer(registration.app)
tasks.app.add_typer(deletion.task_app)
for module in (
    account,
    deletion,
    tasks,
    data_versions,
    organise,
    teams,
    questions,
    try_image,
    submissions,
    team_models,
    leaderboard,
    results_versions,
    systems,
    baselines,
    runtimes,
    endpoints,
    prepare,
    score,
    compare,
):
    app.add_typer(module.app)
# The client wheel excludes this package.
if find_spec("blindrun.cli.site"):
    from blindrun.cli.site import backups, baseline_image, operations, servers, supervised

    baselines.app.add_typer(baseline_image.app)
    for module in (servers, operations, backups, supervised):
        app.add_typer(module.app)
use_shell_notation(app)


def main() -> None:
    """Run the command in `sys.argv`. For an expected error, print its message and exit with status 1."""
    # Skip the garbage collections at exit, which traverse every imported module and take a tenth of a short command.
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, RunnerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
