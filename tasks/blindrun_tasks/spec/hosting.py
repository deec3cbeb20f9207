"""The schema of hosting.yaml: a task's settings, phases, downloads, model endpoints, terms and pages on a site.

Every key is optional, and an omitted one is left as the site has it. The API's request bodies share these sections.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator, model_validator

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.normalisation import find_duplicates
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.formats.yaml_files import format_validation_error, read_yaml
from blindrun_tasks.spec.section import Name

HOSTING_FILE = "hosting.yaml"
LOCK_FILE = "hosting.lock"
TERMS_FILE = "pages/terms.md"
MAX_LOCK_BYTES = 1 << 20
MAX_PAGES, MAX_PHASES = 10, 100
MAX_PAGE_CHARACTERS, MAX_TERMS_CHARACTERS = 200_000, 50_000
MAX_PAGE_TITLE_CHARACTERS, MAX_PHASE_NAME_CHARACTERS = 40, 80

# By pydantic's error type, whose own messages name Python types.
_TYPE_HINTS = {
    **dict.fromkeys(("model_type", "dict_type"), "expected `key: value` lines indented below it, or {} for none"),
    "list_type": "expected a list such as [a, b], or [] for none",
}
_SINGLE_LINE = r"^[^\x00-\x1f]*$"
_RunCount = Annotated[int, Field(ge=0, le=10_000)]
_Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=_SINGLE_LINE)]
PhaseName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PHASE_NAME_CHARACTERS, pattern=_SINGLE_LINE),
]
PageTitle = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PAGE_TITLE_CHARACTERS, pattern=_SINGLE_LINE),
]
# A page is public, so it can be no other file of the bundle.
_PagePath = Annotated[str, StringConstraints(pattern=r"^pages/\w[-\w. ]{0,59}\.md$")]


class PartialSection(BaseModel):
    """A section in which only the keys that are present have an effect, so its defaults are never applied."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    def get_values(self) -> dict[str, Any]:
        """Return the keys that are present, with their values."""
        return self.model_dump(exclude_unset=True)


class TaskSettings(PartialSection):
    approves_teams: bool = True
    restricts_data: bool = False
    shares_evaluator: bool = False
    requires_member_names: bool = False
    registration_questions: list[dict[str, Any]] = Field([], max_length=100)
    anonymises_teams: bool = False
    contact_email: str = ""
    accepts_questions: bool = True
    public_data: bool = False
    data_licence: str = ""
    data_notice: str = ""
    resource_classes: list[_Line] = Field([], min_length=1, max_length=100)

    @field_validator("contact_email", "data_licence", "data_notice", mode="before")
    @classmethod
    def _clean_text(cls, text: object) -> object:
        return text.replace("\0", "").encode(errors="replace").decode() if isinstance(text, str) else text or ""


class PhaseSettings(PartialSection):
    split: Name = "test"
    time_zone: _Line = "Etc/GMT+12"
    opens_at: _Line | None = Field(None, description="A time in `time_zone`, or ISO 8601 with an offset.")
    closes_at: _Line | None = Field(None, description="As `opens_at`. A local 23:59 includes that whole minute.")
    grace_minutes: int = Field(120, ge=0, le=1_000_000)
    admits_late: bool = False
    accepts: Literal["image", "predictions", "both"] = "image"
    quota: _RunCount = 10
    daily_quota: int | None = Field(None, ge=1, le=10_000)
    quota_per_track: bool = False
    free_failures: _RunCount = 3
    fault_refunds: _RunCount = 2
    final_runs: int = Field(1, ge=1, le=100)
    released: bool = Field(False, description="Whether it shows live scores.")


class DownloadSettings(PartialSection):
    inputs: bool = False
    truth: bool = False


class HostingSpec(PartialSection):
    settings: TaskSettings = Field(default_factory=lambda: TaskSettings.model_validate({}))
    phases: dict[PhaseName, PhaseSettings] = Field({}, max_length=MAX_PHASES)
    downloads: dict[Name, DownloadSettings] = Field({}, max_length=100)
    endpoints: list[_Line] = Field([], max_length=100)
    terms: _PagePath | None = None
    pages: dict[PageTitle, _PagePath] = Field({}, max_length=MAX_PAGES)

    @model_validator(mode="after")
    def _check_phase_names(self) -> Self:
        if duplicates := find_duplicates([name.casefold() for name in self.phases]):
            raise ValueError(f"the phase names {format_examples(duplicates)} differ only in letter case")
        return self


class HostingLock(BaseModel):
    """What a site had when the bundle was pulled from it. It tells an edit from a value that is out of date."""

    model_config = ConfigDict(defer_build=True)

    task: str
    revision: int
    fingerprints: dict[str, str]


@dataclass(frozen=True)
class Hosting:
    """A bundle's hosting.yaml with the texts that it refers to. A part that it omits is None."""

    spec: HostingSpec = field(default_factory=lambda: HostingSpec.model_validate({}))
    terms: str | None = None
    pages: dict[str, str] | None = None
    lock: HostingLock | None = None

    @property
    def complete_sections(self) -> set[str]:
        """The declared sections that list all their members, so that any other member is deleted."""
        return self.spec.model_fields_set & {"phases", "pages"}


def parse_hosting(fields: object) -> HostingSpec:
    try:
        return HostingSpec.model_validate(fields)
    except ValidationError as error:
        raise InputError(
            format_validation_error(error, HOSTING_FILE, lambda details: _TYPE_HINTS.get(details["type"]))
        ) from None


def read_hosting(root: Path) -> Hosting:
    """Read hosting.yaml, its pages and hosting.lock in the bundle directory `root`. Both files are optional."""
    spec = parse_hosting(read_yaml(root / HOSTING_FILE) if (root / HOSTING_FILE).is_file() else {})
    terms = _read_page(root, spec.terms, MAX_TERMS_CHARACTERS) if spec.terms else ""
    pages = {title: _read_page(root, path, MAX_PAGE_CHARACTERS) for title, path in spec.pages.items()}
    if empty_titles := [title for title, body in pages.items() if not body]:
        raise InputError(f"{HOSTING_FILE}: the file of the page {format_examples(empty_titles)} is empty.")
    declared = spec.model_fields_set
    return Hosting(
        spec, terms if "terms" in declared else None, pages if "pages" in declared else None, _read_lock(root)
    )


def write_hosting(root: Path, sections: dict[str, Any], *, terms: str, pages: dict[str, str]) -> None:
    """Write hosting.yaml with `sections` into the bundle directory `root`, and `terms` and `pages` into pages/."""
    paths: dict[str, str] = {}
    for title, body in pages.items():
        stem = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:MAX_PAGE_TITLE_CHARACTERS] or "page"
        candidates = (f"pages/{stem}{f'-{number}' * (number > 1)}.md" for number in range(1, len(pages) + 2))
        paths[title] = next(path for path in candidates if path not in (TERMS_FILE, *paths.values()))
        write_text(root / paths[title], [body.strip(), "\n"])
    if terms:
        write_text(root / TERMS_FILE, [terms.strip(), "\n"])
    fields = sections | {"terms": TERMS_FILE if terms else None, "pages": paths}
    # A JSON round trip unshares the values, for which YAML would write aliases.
    write_text(
        root / HOSTING_FILE, [yaml.safe_dump(json.loads(json.dumps(fields)), sort_keys=False, allow_unicode=True)]
    )


def _read_page(root: Path, name: str, max_characters: int) -> str:
    from blindrun_tasks.formats.tables.text import open_text

    path = root / name
    if not path.is_file() or path.resolve() != root.resolve() / name:
        raise InputError(f"{HOSTING_FILE} refers to {quote_value(name)}, which is not a regular file of the bundle.")
    with open_text(path) as file:
        text = file.read(2 * max_characters + 2).replace("\r\n", "\n").strip()
        if len(text) > max_characters or file.read(1):
            raise InputError(f"{name} has more than {max_characters:,} characters. Shorten it.")
    return text


def _read_lock(root: Path) -> HostingLock | None:
    if not (root / LOCK_FILE).is_file():
        return None
    with (root / LOCK_FILE).open("rb") as file:
        try:
            return HostingLock.model_validate_json(file.read(MAX_LOCK_BYTES))
        except ValidationError:
            raise InputError(f"{LOCK_FILE} is damaged. Delete it, or pull the bundle again.") from None
