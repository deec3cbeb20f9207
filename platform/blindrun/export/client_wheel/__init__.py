"""The participants' wheel, built from the site's installed code so that client and site have the same version."""

import shutil
import tempfile
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from django.conf import settings
from django.urls import reverse

PROJECT_FILE = Path(__file__).with_name("pyproject.toml")
PACKAGES = ("blindrun", "blindrun_runners", "blindrun_tasks")


@cache
def get_wheel_name() -> str:
    return f"blindrun-{version('blindrun')}-py3-none-any.whl"


def get_wheel_url() -> str:
    return settings.SITE_URL + reverse("client_wheel", args=[get_wheel_name()])


@cache
def build_wheel() -> bytes:
    """Return the wheel that PROJECT_FILE declares. The build is offline and reproducible, so all processes agree."""
    from hatchling.builders.wheel import WheelBuilder

    with tempfile.TemporaryDirectory(prefix="blindrun-") as project_directory:
        shutil.copy(PROJECT_FILE, project_directory)
        Path(project_directory, "VERSION").write_text(version("blindrun"))
        for package in PACKAGES:
            Path(project_directory, package).symlink_to(str(files(package)))
        # Not the PEP 517 hook, which builds the working directory: all threads of a web process share that.
        [wheel_path] = WheelBuilder(project_directory).build(versions=["standard"])
        return Path(wheel_path).read_bytes()
