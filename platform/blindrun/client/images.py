"""Resolving an image to the artifact with the least transfer: a stored archive, a reference, a push or an upload."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blindrun.client.artifacts import Artifact, find_dockerfile
from blindrun.client.registry import TeamRepository
from blindrun.client.terminal import show_progress
from blindrun.core.digests import compute_sha256
from blindrun.core.schemas.tasks import TaskOut
from blindrun_runners.errors import EngineError, ImageError
from blindrun_runners.images.contents import create_size_error
from blindrun_runners.images.references import DOCKER_HUB, Reference, parse_reference
from blindrun_tasks.errors import InputError

if TYPE_CHECKING:
    from blindrun_runners.images.push import DockerClient


@dataclass
class ImageResolver:
    """Resolves a submitted image for `task`. Archives that it saves go into `directory`."""

    task: TaskOut
    directory: Path
    # Takes an image ID, because saving one image twice can give different archives.
    find_stored_archive: Callable[[str], Artifact | None]
    repository: TeamRepository | None

    def resolve_source(self, source: str, build_args: Sequence[str]) -> Artifact:
        """Return the artifact of `source`: a Dockerfile or its directory, an archive, or an image's name."""
        if dockerfile := find_dockerfile(Path(source)):
            from blindrun_runners.images.build import build_image

            return self._resolve_name(
                build_image(dockerfile, architecture=self.task.architecture, build_args=build_args)
            )
        if build_args:
            raise InputError("--build-arg is valid only with a Dockerfile's directory.")
        return self._resolve_archive(Path(source)) if Path(source).exists() else self._resolve_name(source.strip())

    def _resolve_name(self, name: str) -> Artifact:
        from blindrun_runners.engine.docker_api import connect
        from blindrun_runners.images.load import find_image

        try:
            reference = parse_reference(name)
        except ImageError:
            reference = None
        team_reference = None
        if reference and self.repository and reference.is_under(self.repository.name):
            reference = team_reference = self.repository.pin_digest(reference)
        try:
            client = connect()
        except EngineError:
            if reference and (reference.host != DOCKER_HUB or DOCKER_HUB in name):
                return _create_reference_artifact(reference)
            raise
        with closing(client):
            image = find_image(client, name)
            if team_reference and (team_reference.digest or not image):
                if image and not any(digest.endswith(team_reference.digest) for digest in image["RepoDigests"] or []):
                    raise InputError(
                        f"{name} differs between this machine and the registry. To submit the local image, "
                        f"`docker push` it first. To submit the registry's, use {replace(team_reference, tag='')}."
                    )
                return _create_reference_artifact(team_reference)
            if image:
                return self._resolve_local_image(client, image)
        not_found_message = (
            f"{name!r} is neither a file, a directory nor an image that Docker has. `docker images` lists those."
        )
        if reference is None:
            raise ImageError(not_found_message)
        return replace(_create_reference_artifact(reference), error_prefix=f"{not_found_message} ")

    def _resolve_local_image(self, client: DockerClient, image: dict[str, Any]) -> Artifact:
        from blindrun_runners.images.build import require_architecture
        from blindrun_runners.images.load import save_image

        require_architecture(client, image, self.task.architecture)
        if stored_archive := self.find_stored_archive(image["Id"]):
            return stored_archive
        if image["Size"] > self.task.max_unpacked_image_bytes:
            raise create_size_error(self.task.max_unpacked_image_bytes)
        if self.repository and (reference := self.repository.push_image(client, image)):
            config = image.get("Config") or {}
            has_command = bool(config.get("Entrypoint") or config.get("Cmd"))
            return replace(_create_reference_artifact(reference), is_pushed=True, has_default_command=has_command)
        # Reuse a saved archive: an interrupted upload can resume only with identical bytes.
        path = self.directory / f"{image['Id'].rpartition(':')[2]}.tar"
        if not path.exists():
            delete_saved_images(self.directory)
            with show_progress("Saving the image"):
                save_image(client, image["Id"], path)
        return self._resolve_archive(path)

    def _resolve_archive(self, path: Path) -> Artifact:
        from blindrun_runners.images.archive import inspect_archive

        task, size, limit = self.task, path.stat().st_size, self.task.max_image_bytes
        if size > limit:
            raise InputError(
                f"The image has {size / 2**20:,.0f} MB, and this site accepts {limit >> 20:,} MB. Reduce its size."
            )
        with show_progress("Checking the image"), ThreadPoolExecutor(1) as pool:
            digest = pool.submit(compute_sha256, path)
            info = inspect_archive(
                path, architecture=task.architecture, max_unpacked_bytes=task.max_unpacked_image_bytes
            )
        return self.find_stored_archive(info.image_id) or Artifact(
            digest.result(), size, path, info.has_default_command
        )


def delete_saved_images(directory: Path) -> None:
    for path in directory.glob("*.tar*"):
        path.unlink()


def _create_reference_artifact(reference: Reference) -> Artifact:
    return Artifact(reference.digest.removeprefix("sha256:") or str(reference), reference=str(reference))
