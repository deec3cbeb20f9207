"""Builds the images that hold `blindrun-baseline`, from the installed package's sources."""

import compileall
import fcntl
import hashlib
import os
import sys
from collections.abc import Callable
from enum import StrEnum
from importlib.resources import files
from pathlib import Path
from py_compile import PycInvalidationMode

from blindrun_runners.images.layers import add_layer
from blindrun_runners.provision.builder import APT_BASE, ImageBuilder, open_builder
from blindrun_tasks.formats.writers import write_atomically

# Not 3.15: the graph systems need torch-geometric, which does not run on it.
OFFICIAL_BASE = "python:3.14-slim"
CACHE_DIRECTORY_NAME = "baseline-image"
PACKAGES = ("blindrun_baselines", "blindrun_tasks")
LIBRARY_DIRECTORY = "opt/blindrun/lib"
_EXCLUDED_NAMES = {"__pycache__", "image", "predictions", ".DS_Store"}


class ImageSize(StrEnum):
    SMALL = "small"  # scikit-learn
    FULL = "full"  # also torch and what builds on it

    @property
    def file_name(self) -> str:
        return f"baseline-{self}.tar"


def build_baseline_archive(
    docker_host: str, cache_directory: Path, size: ImageSize = ImageSize.SMALL, *, on_status: Callable[[str], None]
) -> Path:
    """Return the path of the baseline image, in `docker save` format.

    The libraries and the source layer are cached separately in `cache_directory`, and only what is missing is built.
    """
    cache_directory = cache_directory.resolve()
    cache_directory.mkdir(parents=True, exist_ok=True)
    base, build_files, sources = get_base_image(), read_build_files(size), _read_sources()
    with (
        (cache_directory / "lock").open("w") as lock,
        open_builder(docker_host, cache_directory=cache_directory, on_status=on_status) as builder,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        libraries = _get_or_build_archive(
            cache_directory / f"libraries-{size}",
            (base, sys.version_info[:2] if base == APT_BASE else None, builder.architecture, build_files),
            lambda context, archive: _build_libraries(builder, context, archive, size, base=base),
            context=build_files,
        )
        return _get_or_build_archive(
            cache_directory / f"baselines-{size}",
            (libraries.name, sources),
            lambda root, archive: _add_sources(libraries, root, archive),
            context=sources,
        )


def get_base_image() -> str:
    return os.environ.get("BLINDRUN_BASE_IMAGE") or OFFICIAL_BASE


def read_build_files(size: ImageSize) -> dict[str, bytes]:
    recipe_directory = _get_package_directory(PACKAGES[0]) / "image"
    return {
        "Dockerfile": (recipe_directory / "Dockerfile").read_bytes(),
        "pins.txt": (recipe_directory / f"{size}.txt").read_bytes(),
    }


def _get_package_directory(package: str) -> Path:
    return Path(str(files(package)))


def _read_sources() -> dict[str, bytes]:
    return {
        f"{LIBRARY_DIRECTORY}/{path.relative_to(directory.parent).as_posix()}": path.read_bytes()
        for directory in map(_get_package_directory, PACKAGES)
        for path in sorted(directory.rglob("*"))
        if path.is_file() and _EXCLUDED_NAMES.isdisjoint(path.relative_to(directory).parts)
    }


def _get_or_build_archive(
    stem: Path, inputs: object, build: Callable[[Path, Path], None], *, context: dict[str, bytes]
) -> Path:
    """Return the archive with the path prefix `stem` for `inputs`, and build it if it is not cached.

    `build` receives a directory with the `context` files, and the path to write. Archives for other inputs are deleted.
    """
    archive = stem.with_name(f"{stem.name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}.tar")
    if not archive.exists():
        with write_atomically(archive, work_directory=stem.with_name("unfinished")) as temporary_path:
            context_directory = temporary_path.with_name("context")
            for name, content in context.items():
                (path := context_directory / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            build(context_directory, temporary_path)
            for outdated_archive in stem.parent.glob(f"{stem.name}-*.tar"):
                outdated_archive.unlink()
    return archive


def _build_libraries(builder: ImageBuilder, context: Path, archive: Path, size: ImageSize, *, base: str) -> None:
    base = builder.prepare_python_base(base)
    pins = context / "pins.txt"
    # The pins leave out the CUDA libraries, since only some builds of torch need them.
    unpinned = [pin for pin in pins.read_text().split() if pin.startswith("torch==")]
    builder.download_wheels(pins, context / "wheels", base=base, with_dependencies=unpinned)
    builder.on_status(f"Building the {size} baseline image")
    builder.build(context, base=base, target=size, archive=archive)


def _add_sources(libraries: Path, root: Path, archive: Path) -> None:
    # A base with another Python ignores this byte code.
    mode = PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(root, quiet=2, stripdir=str(root), prependdir="/", invalidation_mode=mode)
    add_layer(libraries, root, archive)
