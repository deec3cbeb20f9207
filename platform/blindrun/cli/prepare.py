"""The `prepare` commands, which create a task bundle from a corpus."""

import atexit
import gc
from dataclasses import Field, fields
from inspect import Parameter, Signature
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from blindrun.cli.options import CommandGroup
from blindrun.cli.usage import Command
from blindrun_tasks.core.formatting import escape_unprintable
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import SOURCES, Options, Source, download_corpus, prepare

if TYPE_CHECKING:
    from blindrun_tasks.sources.base.draft import PreparationReport


class SourceCommandGroup(CommandGroup):
    """A group that builds a source's command when it is invoked, because its flags need the source's module."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if source := SOURCES.get(args[0]):
            return source.name, _build_command(source), args[1:]
        return super().resolve_command(ctx, args)


app = typer.Typer()
sources_app = typer.Typer(help="Create a task bundle from a corpus.", no_args_is_help=True, cls=SourceCommandGroup)
app.add_typer(sources_app, name="prepare")

OutputOption = Annotated[
    Path, typer.Option("--output", "-o", help="The bundle to write: a directory, or a .zip to upload.")
]


def _create_parameter(name: str, annotation: object, default: object = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _create_flag(option: Field[Any]) -> Parameter:
    """Return the command parameter for `option`, a field of `Options`."""
    metadata = option.metadata
    is_repeatable = isinstance(option.default, tuple)
    option_info = typer.Option(
        metadata["flag"],
        help=metadata["help"] + " Repeatable." * is_repeatable,
        metavar=metadata["metavar"],
        show_default=bool(option.default),
    )
    value_type = GenericAlias(list, get_args(option.type)[0]) if is_repeatable else option.type
    return _create_parameter(option.name, Annotated[value_type, option_info], option.default)


_FLAGS = {option.name: _create_flag(option) for option in fields(Options)}
_DOWNLOAD_FLAGS = [
    _create_parameter(
        "download", Annotated[bool, typer.Option("--download", help="First download the corpus to PATH.")], False
    ),
    _create_parameter(
        "url", Annotated[str | None, typer.Option(help="A mirror to download from. Checksums are verified.")], None
    ),
]


def _build_command(source: Source) -> Any:
    """Return the command of `source`, with a flag for each option that it declares."""

    def run_command(
        path: Path, output: Path, download: bool = False, url: str | None = None, **flag_values: Any
    ) -> None:
        if download:
            typer.echo(f"Downloading {source.title} into {path}")
            download_corpus(source.name, path, url)
        elif url:
            raise InputError("--url sets the download's source, so it requires --download.")
        fields_by_name: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in flag_values.items()
        }
        options = Options(**{name: value for name, value in fields_by_name.items() if value is not None})
        gc.set_threshold(2_000_000)  # a corpus allocates many long-lived objects, so frequent collections are wasted
        _print_report(prepare(source.name, path, output, options), output)
        atexit.register(gc.freeze)  # skips the final collection of all imported modules

    parameters = [
        _create_parameter("path", Annotated[Path, typer.Argument(help=source.path_help)]),
        _create_parameter("output", OutputOption),
        *(_FLAGS[name] for name in source.options),
        *(_DOWNLOAD_FLAGS if source.importer.release else ()),
    ]
    # Typer reads a command's parameters from these two attributes.
    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    source_app = typer.Typer(add_completion=False, rich_markup_mode=None)
    source_app.command(source.name, help=source.description, cls=Command)(run_command)
    return typer.main.get_command(source_app)


# Placeholders for the group's help and its spelling suggestions.
for _source in SOURCES.values():
    sources_app.command(_source.name, help=_source.description)(lambda: None)


@sources_app.command()
def sample(output: OutputOption) -> None:
    """A small synthetic task for testing."""
    from blindrun_tasks.sources.corpora.sample import prepare_sample

    _print_report(prepare_sample(output), output)


def _print_report(report: PreparationReport, output: Path) -> None:
    typer.echo(f"Wrote {output}")
    width = max(map(len, report.counts), default=0) + 1
    for part, counts in report.counts.items():
        labels = ", ".join(f"{escape_unprintable(label)}: {count:,}" for label, count in sorted(counts.items()))
        typer.echo(f"  {part:<{width}}{report.get_item_count(part):>9,} {report.unit}  ({labels})")
    for warning in report.notices:
        typer.echo(f"note: {warning}")
