"""The `organise` commands, which do what the organiser pages do."""

import typer

from blindrun.cli.options import CommandGroup
from blindrun.cli.organise import content, exports, phases, runs, settings, splits, teams

app = typer.Typer(
    name="organise",
    help="Manage a task that you organise: phases, teams, announcements, publication and export.",
    no_args_is_help=True,
    cls=CommandGroup,
)
for module in (settings, content, phases, splits, teams, runs, exports):
    app.add_typer(module.app)
