"""The starter kit: a working system for the task's kinds, with the data that participants can download."""

import json
from importlib.resources import files
from pathlib import Path

from django.conf import settings

from blindrun.access.permissions import RequestUser
from blindrun.core.licences import get_licence_url
from blindrun.export.client_wheel import get_wheel_url
from blindrun.export.starter_kit.prediction_format import describe_prediction_format
from blindrun.models import Task
from blindrun.services.runs.resources import get_offered_classes
from blindrun.services.tasks.downloads import Download, open_permitted_bundle
from blindrun.storage import blobs
from blindrun_runners.job import SandboxLimits
from blindrun_tasks.spec import TaskSpec


def build_starter_kit(user: RequestUser, task: Task) -> Download:
    """Return the starter kit of `task` as a zip, if `user` may download the task's data."""
    # Organisers share their kits too, so theirs contain no more than a participant's.
    with (
        open_permitted_bundle(user, task, as_participant=True) as bundle,
        blobs.create_scratch_directory() as kit_directory,
    ):
        bundle.rename(kit_directory / "bundle")
        _write_system(task, kit_directory)
        return Download(
            blobs.create_temporary_zip(kit_directory, kit_directory.rglob("*")), f"{task.slug}-starter-kit.zip"
        )


def _write_system(task: Task, kit_directory: Path) -> None:
    sources, purpose = _build_sources(task.spec)
    variables = {"slug": task.slug, "site": settings.SITE_URL, "architecture": settings.WORKER_ARCHITECTURE}
    contents = {
        "Dockerfile": _read_template("Dockerfile").format(**variables),
        ".dockerignore": "bundle\n.git\n.venv\n**/__pycache__\n*.tar\n",
        ".gitignore": "/bundle/\n.venv/\n__pycache__/\n*.tar\n",
        ".github/workflows/submit.yml": _read_template("submit.yml").format(**variables, wheel=get_wheel_url()),
        "requirements.txt": _read_template("requirements.txt"),
        "README.md": _read_template("README.md").format(
            **variables,
            purpose=purpose,
            prediction_format=describe_prediction_format(task.spec),
            wheel=get_wheel_url(),
            limits=get_offered_classes(task)[0].override_limits(SandboxLimits(**task.spec_data["limits"])),
        ),
        **sources,
    }
    if task.data_licence or task.data_notice:
        paragraphs = (
            "# The licence of the data",
            task.data_licence,
            get_licence_url(task.data_licence),
            task.data_notice,
        )
        contents["DATA_LICENCE.md"] = "\n\n".join(filter(None, paragraphs)) + "\n"
    if task.spec.evaluator is None:
        tracks = [
            track.model_dump(include={"name", "labels", "positive"}) | {"field": track.kind_declaration.target.field}
            for track in task.spec.tracks
        ]
        contents |= {"common.py": _read_template("common.py"), "tracks.json": json.dumps(tracks, indent=2) + "\n"}
    for name, text in contents.items():
        (kit_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (kit_directory / name).write_bytes(text.encode())


def _build_sources(spec: TaskSpec) -> tuple[dict[str, str], str]:
    """Return the system's source files by name, and their description for the README.

    If the tracks have several kinds, each kind's template is a module, and system.py calls them.
    """
    starters = {track.kind_declaration.target.field: track.kind_declaration.starter for track in spec.tracks}
    if len(starters) == 1:
        [starter] = starters.values()
        return {"system.py": _read_template(f"{starter.template}.py")}, f"`system.py` {starter.description}."
    sources = {f"{starter.template}.py": _read_template(f"{starter.template}.py") for starter in starters.values()}
    sources["system.py"] = _read_template("mixed.py").format(
        imports="\n".join(sorted(f"import {starter.template}" for starter in starters.values())),
        trainers="\n".join(
            f'        "{field}": {starter.template}.train_model,' for field, starter in starters.items()
        ),
    )
    descriptions = "".join(f"\n- `{starter.template}.py` {starter.description}." for starter in starters.values())
    return sources, f"`system.py` predicts each track with the module for its kind:\n{descriptions}"


def _read_template(name: str) -> str:
    return files(__name__).joinpath("files", f"{name}-tpl").read_text(encoding="utf-8")
