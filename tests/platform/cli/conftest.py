"""A fixture that runs commands against a live server."""

from functools import cache

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun.services.tokens import create_token


@pytest.fixture
def run_command(scenario, live_server, settings, tmp_path):
    settings.SITE_URL = live_server.url
    get_token = cache(lambda user: create_token(user, name="test"))

    def run_command(user, *arguments):
        environment = {
            "BLINDRUN_URL": live_server.url,
            "BLINDRUN_TOKEN": get_token(user),
            "BLINDRUN_CLIENT_HOME": str(tmp_path / "client"),
        }
        return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False).stdout

    return run_command
