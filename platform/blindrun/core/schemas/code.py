"""Schemas of code archives and runtimes."""

from pydantic import BaseModel, Field

from blindrun.core.schemas.base import ResponseSchema
from blindrun_runners.transport.protocol import Digest

DEFAULT_RUNTIME = "python"


class InstalledPackage(BaseModel):
    version: str
    requires: list[str]
    extras: list[str]


class PythonEnvironment(BaseModel):
    """What the resolver needs to know about a runtime."""

    python_version: str
    architecture: str
    glibc_minor: int
    packages: dict[str, InstalledPackage]


class RuntimeOut(ResponseSchema):
    name: str
    description: str
    ready: bool = Field(description="The site prepares each of its own runtimes when it is first needed.")
    python_version: str
    packages: dict[str, str] = Field(description="The version of each installed package.")


class RuntimeImageOut(ResponseSchema):
    parts: list[Digest] = Field(description="The digests of the config and the layers. Empty until it is prepared.")
    environment: PythonEnvironment | None
    failure: str


class CodeArchiveOut(ResponseSchema):
    sha256: str
    size: int
    git_commit: str
    main_script: str = Field(description="What runs if a submission has no command.")


class CodeListingOut(ResponseSchema):
    sha256: str
    files: dict[str, str] = Field(description="The SHA-256 of each file, by its name.")


class SubmittedCodeOut(CodeArchiveOut):
    runtime: str
    lock: str = Field(description="The installed wheels with their hashes, once the image is built.")
