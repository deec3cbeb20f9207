"""Uploading a team's models, and unpacking them for a local run."""

import tempfile
from pathlib import Path

from blindrun.client.api_client import ApiClient, SiteError, get_task_path, retry_until_timeout
from blindrun.client.journal import open_journal
from blindrun.client.terminal import show_progress, strip_control_characters
from blindrun.client.uploads import upload_in_parts
from blindrun.core.digests import compute_sha256
from blindrun.core.model_archives import list_model, parse_model_name, write_model_tar
from blindrun.core.schemas.team_models import TeamModelIn, TeamModelOut
from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX, unpack_team_model
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_packed_directory

MAX_LOCAL_MODEL_BYTES = 1 << 40  # the site applies its own limit


def get_models_path(slug: str) -> str:
    return f"{get_task_path(slug)}/team/models"


def list_models(client: ApiClient, slug: str) -> list[TeamModelOut]:
    return client.get_list(get_models_path(slug), TeamModelOut)


def find_model(client: ApiClient, slug: str, name: str) -> TeamModelOut:
    """Return the team's ready model `name` in the task `slug`, or raise InputError."""
    models = {model.name: model for model in list_models(client, slug) if model.status == "ready"}
    if (name := TEAM_MODEL_PREFIX + parse_model_name(name)) not in models:
        message = f"Your team has not uploaded the model {name}. It has: {', '.join(models) or 'none'}."
        raise InputError(strip_control_characters(message))
    return models[name]


def upload_model(client: ApiClient, slug: str, name: str, source: Path) -> TeamModelOut:
    """Upload the directory, archive or single file `source` as the model `name`, or resume that upload."""
    name = parse_model_name(name)
    list_models(client, slug)  # fails before the packing if the user has no team
    listing = list_model(source, max_bytes=MAX_LOCAL_MODEL_BYTES)
    with open_journal(client.url, slug, "model", name) as journal:
        with show_progress("Reading the model"):
            if source.is_file() and is_packed_directory(source):
                archive, digest = source, compute_sha256(source)
            else:
                archive = journal.directory / "model.tar"
                digest = write_model_tar(source, listing, archive)
        body = TeamModelIn.model_construct(name=name, sha256=digest, size=archive.stat().st_size)
        model = retry_until_timeout(lambda: client.send_request("POST", get_models_path(slug), TeamModelOut, body))
        if model.status != "ready":
            upload_path = f"{get_task_path(slug)}/team/model-uploads/{digest}"
            upload_in_parts(client, upload_path, archive, size=body.size, description="Uploading the model")
    return find_model(client, slug, name)


def unpack_uploaded_model(client: ApiClient, slug: str, model: TeamModelOut, directory: Path) -> None:
    """Download `model` into `directory`, in the layout that a worker mounts."""
    short_name = parse_model_name(model.name)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        archive = Path(temporary_directory, f"{short_name}.tar")
        client.download_file(f"{get_models_path(slug)}/{short_name}/archive", archive)
        if compute_sha256(archive) != model.revision:
            raise SiteError(f"The download of {model.name} does not match its digest. Run the command again.")
        unpack_team_model(archive, model.revision, directory)


def unpack_local_model(source: Path, directory: Path) -> None:
    """Copy the model at `source` into `directory`, as a worker would mount it after an upload."""
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        archive = Path(temporary_directory, "model.tar")
        digest = write_model_tar(source, list_model(source, max_bytes=MAX_LOCAL_MODEL_BYTES), archive)
        unpack_team_model(archive, digest, directory)
