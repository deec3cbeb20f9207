"""An experiment file's `studies`: `keywords` and `analyse` commands, cached until their inputs change."""

import argparse
import os
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reporting.formatting import escape_markdown
from blindrun_baselines.reproduce.configuration import digest_options, resolve_relative_path
from blindrun_baselines.reproduce.datasets import Datasets
from blindrun_baselines.reproduce.schema import StudyDefinition
from blindrun_baselines.reproduce.storage import write_directory_atomically
from blindrun_baselines.reuse import compute_fingerprint
from blindrun_baselines.studies.commands import add_study_commands, parse_settings
from blindrun_tasks.core.formatting import quote_value

KEY_FILE = ".key"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BaselineError(f"Invalid command: {message}.")


@dataclass(frozen=True)
class Study:
    definition: StudyDefinition
    arguments: argparse.Namespace
    key: str
    directory: Path

    def __str__(self) -> str:
        return f"the study {quote_value(self.definition.name)}"

    @property
    def is_finished(self) -> bool:
        return (self.directory / KEY_FILE).is_file() and (self.directory / KEY_FILE).read_text() == self.key

    def execute(self) -> None:
        with write_directory_atomically(self.directory) as temporary_directory:
            self.arguments.output = temporary_directory
            self.arguments.study(self.arguments).write(temporary_directory)
            (temporary_directory / KEY_FILE).write_text(self.key)

    def format_markdown(self) -> str:
        tables = (self.directory / "results.md").read_text("utf-8") if self.is_finished else "It has not been run.\n"
        figure = f"![The figure](studies/{self.definition.name}/figure.png)\n" if self.is_finished else ""
        blocks = [f"## {escape_markdown(self.definition.name)}", escape_markdown(self.definition.note), tables]
        return "\n" + "\n\n".join(filter(None, blocks)) + "\n" + figure


def plan_study(definition: StudyDefinition, datasets: Datasets, output_directory: Path) -> Study:
    """Parse the command of `definition`, resolve its paths and datasets, and return the study with its cache key."""

    def resolve_paths(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(resolve_paths, value))
        return datasets.resolve_existing_path(str(value)) if isinstance(value, Path) else value

    parser = _Parser(add_help=False)
    add_study_commands(parser.add_subparsers(required=True, metavar="keywords|analyse"))
    arguments = parser.parse_args(
        [*(_expand_argument(argument, datasets) for argument in definition.command), "-o", "."]
    )
    resolved_arguments = {
        key: resolve_paths(value) for key, value in vars(arguments).items() if key not in ("study", "output", "set")
    }
    vars(arguments).update(resolved_arguments)
    if "set" in arguments:
        arguments.set = [(key, resolve_relative_path(text, datasets.plan.directory)) for key, text in arguments.set]
        resolved_arguments["set"] = digest_options(parse_settings(arguments), datasets.digests)
    inputs = {key: datasets.digest_paths(value) for key, value in resolved_arguments.items()}
    key = compute_fingerprint(version("blindrun"), os.environ.get("BLINDRUN_PRECISION", ""), inputs)
    return Study(definition, arguments, key, output_directory / "studies" / definition.name)


def _expand_argument(argument: str, datasets: Datasets) -> str:
    """Return `argument` with a `{dataset}` replaced by the path of its bundle, or with a relative path resolved."""
    if not (match := re.fullmatch(r"\{(.+)\}", argument)):
        return resolve_relative_path(argument, datasets.plan.directory)
    if match[1] not in datasets.plan.datasets:
        raise BaselineError(f"There is no dataset {quote_value(match[1])}. Write a path without braces.")
    return str(datasets.get_bundle(match[1], 0).root.resolve())
