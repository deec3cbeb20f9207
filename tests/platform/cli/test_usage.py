"""Help output, usage errors, and the imports of `--help`."""

import re
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from blindrun.cli import app


def iter_command_paths(command, *path):
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_paths(subcommand, *path, name)


def test_help_has_no_python_notation():
    for path in iter_command_paths(typer.main.get_command(app)):
        result = CliRunner().invoke(app, [*path, "--help"])
        assert result.exit_code == 0, path
        assert re.findall(r"\{\w+\}|<[\w\[\] ]+>|x[<>]=|\[\]", result.output) == [], path


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "blindrun", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert imported_modules & {"typer", "django", "pydantic", "numpy"} == {"typer"}


@pytest.mark.parametrize("extra_argument", ["system.py", "-i"])
def test_unquoted_command_gets_quoting_hint(extra_argument):
    result = CliRunner().invoke(app, ["submit", "task", "image", "--command", "python", extra_argument])
    assert result.exit_code == 2
    assert "single quotes" in result.output
