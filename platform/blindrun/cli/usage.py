"""Help formatting in shell notation: TASK and --model NAME, where Typer prints {TASK} and Python types."""

import re
from typing import Any

import typer
from typer.core import TyperCommand

METAVARS_BY_TYPE = {"int": "N", "float": "X", "path": "PATH", "Path": "PATH", "dir": "DIRECTORY", "file": "FILE"}
TYPE_PATTERN = re.compile(r"<(?:list\[)?(\w+)\]?(?: range)?>")
RANGE_PATTERN = re.compile(r"(; )?[\d.<=]*\bx[<>]=?[\d.]+(; )?")


class Command(TyperCommand):
    """A command with help in shell notation, and with a hint for an unquoted --command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_command = "--command" in args
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # the exception class depends on the Typer version
            if has_command and hasattr(error, "message") and re.match("No such option|Got unexpected", error.message):
                error.message += "\nPut the value of --command in single quotes: --command 'run -i $inputDataset'"
            raise

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.params if parameter.param_type_name == "argument"]
        return [
            "[OPTIONS]",
            *(
                _format_argument_name(parameter) if parameter.required else f"[{_format_argument_name(parameter)}]"
                for parameter in arguments
            ),
        ]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for parameter_type in ("argument", "option"):
            parameters = (
                parameter for parameter in self.get_params(ctx) if parameter.param_type_name == parameter_type
            )
            if rows := [
                _format_help_record(parameter, *record)
                for parameter in parameters
                if (record := parameter.get_help_record(ctx))
            ]:
                with formatter.section(f"{parameter_type.capitalize()}s"):
                    formatter.write_dl(rows)


def use_shell_notation(app: typer.Typer) -> None:
    """Make every command of `app` and of its groups a `Command`."""
    for command in app.registered_commands:
        command.cls = Command
    for group in app.registered_groups:
        if group.typer_instance:
            use_shell_notation(group.typer_instance)


def _format_argument_name(argument: Any) -> str:
    return (argument.metavar or argument.name.upper()) + ("..." if argument.nargs < 0 else "")


def _format_help_record(parameter: Any, term: str, help_text: str) -> tuple[str, str]:
    """Return Typer's help record (`term`, `help_text`) of `parameter`, with a metavar for its type and no range."""
    help_text = RANGE_PATTERN.sub("", help_text).removesuffix("[]").strip()
    if parameter.param_type_name == "argument":
        return _format_argument_name(parameter), help_text.removesuffix("[required]").strip()
    default_metavar = max(parameter.opts, key=len).rpartition("-")[2].upper()
    return TYPE_PATTERN.sub(lambda match: METAVARS_BY_TYPE.get(match[1], default_metavar), term), help_text
