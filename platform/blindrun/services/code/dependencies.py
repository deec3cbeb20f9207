"""The layer with the dependencies of some code, from the site's package index or from an earlier build."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from django.conf import settings

from blindrun.code.resolution import resolve_requirements
from blindrun.code.wheels import WheelDownloader, write_dependency_layer
from blindrun.core.digests import compute_sha256
from blindrun.core.schemas.code import PythonEnvironment
from blindrun.isolation.calls import get_dataset_limits, run_isolated
from blindrun.models import CodeBuild, Runtime
from blindrun.storage import blobs


@dataclass(frozen=True)
class Dependencies:
    """The fields of a `CodeBuild` that describe its dependencies. There is no layer if the runtime has them all."""

    lock: str = ""
    lock_digest: str = ""
    dependency_layer: str = ""


def build_dependencies(requirements: str, runtime: Runtime, directory: Path, *, max_bytes: int) -> Dependencies:
    """Resolve `requirements` for `runtime`. Unless a layer with that lock is stored, write it to `directory`.

    The layer's file is named by its digest.
    """
    if not requirements:
        return Dependencies()
    with blobs.create_scratch_directory() as wheel_directory:
        downloader = WheelDownloader(settings.PACKAGE_INDEX_URL, wheel_directory, max_bytes)
        lock = resolve_requirements(requirements, PythonEnvironment.model_validate(runtime.environment), downloader)
        if not lock.wheels:
            return Dependencies(lock.format_requirements(), lock.digest)
        layer = CodeBuild.objects.filter(lock_digest=lock.digest).values_list("dependency_layer", flat=True).first()
        if not (layer and blobs.retain_blob(layer)):
            wheels, path = [(wheel.name, downloader.download(wheel)) for wheel in lock.wheels], directory / "wheels.tar"
            install = partial(write_dependency_layer, wheels, path, max_bytes=max_bytes)
            run_isolated(install, file_name="wheels", limits=get_dataset_limits())
            layer = path.rename(directory / compute_sha256(path)).name
    return Dependencies(lock.format_requirements(), lock.digest, layer)
