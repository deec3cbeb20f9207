"""Run administration commands in a subprocess, against a site that is defined only by its settings."""

import subprocess

from tests.support.live_site import BLINDRUN, build_clean_environment

# A loopback address that a worker treats as a remote host, so that it reads SSL_CERT_FILE.
REMOTE_HOST = "127.0.0.2"
PRODUCTION_SETTINGS = {"SITE_URL": "https://127.0.0.1:1", "EMAIL_URL": "smtp://127.0.0.1:1"}


def build_site_environment(**settings):
    return build_clean_environment(
        **{f"BLINDRUN_{name.removeprefix('BLINDRUN_')}": str(value) for name, value in settings.items()}
    )


def run_admin_command(*arguments, **settings):
    """Run `blindrun` with `arguments` and the BLINDRUN_* `settings`, and return the completed process."""
    command = [*BLINDRUN, *map(str, arguments)]
    process = subprocess.run(
        command, env=build_site_environment(**settings), capture_output=True, text=True, timeout=120
    )
    assert "Traceback" not in process.stderr, process.stderr
    return process
