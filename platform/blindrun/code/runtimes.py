"""Turning an image archive into a runtime: its parts, and a description of its Python. Nothing in it is run."""

import email
import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from blindrun.code.file_tree import FileTree
from blindrun.code.images import LIBRARY_DIRECTORY, SCRIPT_DIRECTORY, extend_config, write_layer
from blindrun.core.digests import compute_sha256
from blindrun.core.schemas.code import InstalledPackage, PythonEnvironment
from blindrun_runners.errors import ImageError
from blindrun_runners.images.archive import MAX_LAYERS, verify_archive
from blindrun_runners.images.contents import iter_archive_members
from blindrun_runners.images.streams import open_decompressed

ADDED_LAYER_COUNT = 4  # the interpreter's launchers, the dependencies, their byte code and the code
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INTERPRETER_NAMES = ("python3", "python")
LIBC_DIRECTORIES = ("/lib/x86_64-linux-gnu", "/lib/aarch64-linux-gnu", "/lib64", "/usr/lib64", "/usr/lib")
MIN_GLIBC_MINOR = 17


@dataclass(frozen=True)
class RuntimeParts:
    """`parts` has the digests of the configuration and then of the layers."""

    parts: list[str]
    environment: PythonEnvironment


def unpack_runtime(
    archive: Path,
    output_directory: Path,
    *,
    architecture: str,
    max_unpacked_bytes: int,
    emulated_architecture: str = "",
    unset_variables: Collection[str] = (),
) -> RuntimeParts:
    """Validate the image `archive`, and write the parts of its runtime to `output_directory`, named by their digests.

    The runtime has the directories of a submission's packages first on its paths, and neither entrypoint nor command.
    """
    image = verify_archive(
        archive,
        architecture=architecture,
        max_unpacked_bytes=max_unpacked_bytes,
        emulated_architecture=emulated_architecture,
    )
    if len(image.layers) > MAX_LAYERS - ADDED_LAYER_COUNT:
        raise ImageError(f"A runtime can have {MAX_LAYERS - ADDED_LAYER_COUNT} layers; got {len(image.layers)}.")
    config = json.loads(image.config)
    digests = [diff_id.removeprefix("sha256:") for diff_id in config["rootfs"]["diff_ids"]]
    digests_by_index = {layer.member_index: digest for layer, digest in zip(image.layers, digests, strict=True)}
    for member_index, (_, content) in enumerate(iter_archive_members(archive)):
        if member_index in digests_by_index:
            with (output_directory / digests_by_index[member_index]).open("wb") as layer_file:
                layer_file.writelines(open_decompressed(content).iter_chunks())

    tree = FileTree(output_directory / digest for digest in digests)
    assignments = (str(variable).partition("=") for variable in (config.get("config") or {}).get("Env") or [])
    variables = {"PATH": DEFAULT_PATH} | {name: value for name, _, value in assignments if name not in unset_variables}
    interpreters = {name: path for name in INTERPRETER_NAMES if (path := _find_program(tree, name, variables["PATH"]))}
    if not interpreters:
        raise ImageError("A runtime needs `python3` or `python` on the image's PATH, and this image has neither.")
    interpreter = next(iter(interpreters.values()))
    environment = _describe_environment(tree, interpreter, variables, image.info.architecture)

    # `python` and `python3` both work, and are the interpreter that the packages were resolved for.
    launcher = f'#!/bin/sh\nexec "{interpreter}" "$@"\n'.encode()
    resolved_paths = {name: tree.resolve_path(path)[0] for name, path in interpreters.items()}
    missing_names = [
        name for name in INTERPRETER_NAMES if resolved_paths.get(name) != tree.resolve_path(interpreter)[0]
    ]
    launchers = {f"{SCRIPT_DIRECTORY}/{name}": launcher for name in missing_names}
    write_layer(launchers or {f"{SCRIPT_DIRECTORY}/.keep": b""}, output_directory / "launchers")
    digests.append(_rename_to_digest(output_directory / "launchers"))
    variables["PATH"] = f"/{SCRIPT_DIRECTORY}:{variables['PATH']}"
    variables["PYTHONPATH"] = ":".join(filter(None, [f"/{LIBRARY_DIRECTORY}", variables.get("PYTHONPATH")]))
    settings = {"Env": [f"{name}={value}" for name, value in variables.items()], "Entrypoint": None, "Cmd": None}
    (output_directory / "config").write_bytes(extend_config(image.config, digests[-1:], **settings))
    return RuntimeParts([_rename_to_digest(output_directory / "config"), *digests], environment)


def _rename_to_digest(path: Path) -> str:
    return path.rename(path.with_name(compute_sha256(path))).name


def _find_program(tree: FileTree, name: str, search_path: str) -> str | None:
    candidates = (posixpath.join(directory, name) for directory in search_path.split(":") if directory.startswith("/"))
    return next(filter(tree.is_file, candidates), None)


def _describe_environment(
    tree: FileTree, interpreter: str, variables: dict[str, str], architecture: str
) -> PythonEnvironment:
    executable = tree.resolve_path(interpreter)[0]
    library = posixpath.join(executable.rsplit("/", 2)[0], "lib")
    names = [posixpath.basename(executable)]
    names += [name for name in tree.list_directory(library) if tree.is_file(f"{library}/{name}/os.py")]
    version = next((match[1] for name in names if (match := re.fullmatch(r"python(3\.\d{1,2})", name))), None)
    if version is None:
        raise ImageError("The version of the image's Python is unknown: expected CPython with lib/python3.N/os.py.")
    libc = next(filter(None, (tree.read_file(f"{directory}/libc.so.6") for directory in LIBC_DIRECTORIES)), b"")
    glibc_minor = max(map(int, re.findall(rb"GLIBC_2\.(\d{1,2})\b", libc)), default=0)
    if glibc_minor < MIN_GLIBC_MINOR:
        raise ImageError(f"A runtime needs glibc 2.{MIN_GLIBC_MINOR} or later. Use a base such as Debian, not Alpine.")

    prefix = tree.resolve_path(posixpath.dirname(interpreter))[0].rpartition("/")[0]
    directories = [*variables.get("PYTHONPATH", "").split(":"), f"{prefix}/lib/python{version}/site-packages"]
    if prefix == "/usr":
        directories += [f"/usr/local/lib/python{version}/dist-packages", "/usr/lib/python3/dist-packages"]
    packages: dict[str, InstalledPackage] = {}
    for directory in filter(None, directories):
        for name in tree.list_directory(directory):
            if name.endswith(".dist-info"):
                with suppress(ValueError):  # a package with invalid metadata is installed again if it is required
                    packages.setdefault(*_parse_metadata(tree.read_file(f"{directory}/{name}/METADATA")))
    full_version = variables.get("PYTHON_VERSION", "")
    return PythonEnvironment(
        python_version=full_version if re.fullmatch(rf"{re.escape(version)}\.\d+", full_version) else version,
        architecture=architecture,
        glibc_minor=glibc_minor,
        packages=dict(sorted(packages.items())),
    )


def _parse_metadata(content: bytes) -> tuple[str, InstalledPackage]:
    metadata = email.message_from_string(content.decode(errors="replace"))
    requirements = (Requirement(" ".join(line.split())) for line in metadata.get_all("Requires-Dist", []))
    return canonicalize_name(metadata.get("Name", ""), validate=True), InstalledPackage(
        version=str(Version(metadata.get("Version", ""))),
        requires=[str(requirement) for requirement in requirements if not requirement.url],
        extras=[canonicalize_name(extra, validate=True) for extra in metadata.get_all("Provides-Extra", [])],
    )
