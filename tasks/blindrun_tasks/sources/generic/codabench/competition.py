"""Reading competition.yaml, of Codabench's version 2 or CodaLab's version 1.5, into one model."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.yaml_files import format_validation_error
from blindrun_tasks.spec.hosting import HOSTING_FILE, MAX_PHASES

COMPETITION_FILE = "competition.yaml"
# Codabench reads a date that starts with one or two digits as month, day, year.
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%m-%d-%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_NUMERIC_DATE_PATTERN = re.compile(r"(\d\d?)[-/](\d\d?)[-/]\d{4}")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S%z", " %H:%M:%S %z")


def _parse_time(text: object) -> datetime:
    timestamp = None
    with suppress(ValueError):
        timestamp = datetime.fromisoformat(str(text))
    for pattern in (date + time for date in _DATE_FORMATS for time in _TIME_FORMATS):
        with suppress(ValueError):
            timestamp = timestamp or datetime.strptime(str(text), pattern)  # noqa: DTZ007
    if timestamp is None or not 2000 < timestamp.year < 2999:
        raise ValueError(f"expected a time such as 2030-05-31 or 2030-05-31 23:59:00; got {quote_value(str(text))}")
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


_Time = Annotated[datetime, BeforeValidator(_parse_time)]


def _alias(default: object, *names: str) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


class _Section(BaseModel):
    """A section that keeps its unknown keys, so that they can be reported."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _omit_empty_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {str(key): value for key, value in data.items() if value not in (None, "", "null", "None")}
        return data

    def list_unused_keys(self) -> list[str]:
        """Return the keys that this model does not read, except those that turn a feature off."""
        return [key for key, value in (self.model_extra or {}).items() if str(value).lower() != "false"]


class Task(_Section):
    index: int
    name: str = ""
    input_data: str = ""
    reference_data: str = ""
    scoring_program: str = ""
    ingestion_program: str = ""
    is_scoring_only: bool = True  # in version 1.5, a phase without it runs code even without an ingestion program

    @property
    def runs_code(self) -> bool:
        return bool(self.ingestion_program or (self.input_data and not self.is_scoring_only))


class Phase(_Section):
    index: int = _alias(0, "index", "phasenumber")
    name: str = _alias("", "name", "label")
    description: str = ""
    start: _Time | None = _alias(None, "start", "start_date")
    end: _Time | None = None
    tasks: list[int] = Field([], max_length=MAX_PHASES)
    max_submissions: int | None = _alias(None, "max_submissions", "max_submissions_per_person")
    max_submissions_per_day: int | None = None
    execution_time_limit: int | None = None
    public_data: str = ""
    starting_kit: str = ""
    hide_output: bool = False
    hide_score_output: bool = False
    leaderboard_management_mode: str = ""
    is_parallel_parent: bool = False
    parent_phasenumber: int | None = None

    @property
    def hides_scores(self) -> bool:
        return self.hide_output or self.hide_score_output or self.leaderboard_management_mode == "hide_results"


class Column(_Section):
    key: str
    title: str = _alias("", "title", "label")
    index: int = _alias(1, "index", "rank")
    sorting: str = _alias("desc", "sorting", "sort")
    computation: Any = _alias(None, "computation", "computed")
    hidden: bool = False


class Leaderboard(_Section):
    title: str = _alias("", "title", "label")
    key: str = ""
    index: int = _alias(0, "index", "rank")
    primary_index: int | None = None
    columns: list[Column] = Field(max_length=100)


class Page(_Section):
    title: str
    file: str


class Competition(_Section):
    version: str = ""
    title: str
    description: str = ""
    image: str = ""
    terms: str = ""
    contact_email: str = ""
    anonymous_leaderboard: bool = False
    docker_image: str = _alias("", "docker_image", "competition_docker_image")
    make_input_data_available: bool = False
    pages: list[Page] = Field([], max_length=100)
    tasks: list[Task] = Field(min_length=1, max_length=MAX_PHASES)
    phases: list[Phase] = Field(min_length=1, max_length=MAX_PHASES)
    leaderboards: list[Leaderboard] = Field(min_length=1, max_length=50)

    def describe_unused_keys(self) -> Iterator[str]:
        """Yield a clause for each kind of section that has keys without an equivalent."""
        sections: dict[str, list[Any]] = {
            "the competition": [self],
            "phases": self.phases,
            "tasks": self.tasks,
            "leaderboards": self.leaderboards,
            "columns": [column for leaderboard in self.leaderboards for column in leaderboard.columns],
        }
        for name, members in sections.items():
            if keys := dict.fromkeys(key for member in members for key in member.list_unused_keys()):
                yield f"these keys of {name}: {format_examples(keys, 50)}"


def parse_competition(fields: object) -> Competition:
    """Validate `fields`, the contents of competition.yaml. Phases and columns are sorted by their indices."""
    if not isinstance(fields, dict):
        raise InputError(f"{COMPETITION_FILE} must be a mapping with keys such as title and phases.")
    version = str(fields.get("version") or ("1.5" if isinstance(fields.get("phases"), dict) else "2"))
    if version.partition(".")[0] not in ("1", "2"):
        raise InputError(f"{COMPETITION_FILE}: expected version 2 or 1.5; got {quote_value(version)}.")
    is_version_1 = version.startswith("1")
    try:
        competition = Competition.model_validate(_convert_version_1(fields) if is_version_1 else fields)
    except ValidationError as error:
        raise InputError(format_validation_error(error, COMPETITION_FILE)) from None
    competition.phases.sort(key=lambda phase: phase.index)
    competition.leaderboards.sort(key=lambda leaderboard: leaderboard.index)
    for leaderboard in competition.leaderboards:
        leaderboard.columns.sort(key=lambda column: (column.index != leaderboard.primary_index, column.index))
    if len(task_indices := {task.index for task in competition.tasks}) < len(competition.tasks):
        raise InputError(f"{COMPETITION_FILE}: two tasks have the same index.")
    for phase in competition.phases:
        if unknown := [index for index in phase.tasks if index not in task_indices]:
            raise InputError(
                f"{COMPETITION_FILE}: the phase {quote_value(phase.name)} has the unknown task {unknown[0]}."
            )
        if is_version_1:  # a phase lasts until the next one starts
            starts = (other.start for other in competition.phases if other.start and phase.start)
            phase.end = min((start for start in starts if phase.start and start > phase.start), default=phase.end)
    return competition


def describe_ambiguous_dates(fields: Any) -> list[str]:
    """Return a notice if the valid `fields` of competition.yaml have a date whose day could be its month."""
    phases = fields["phases"].values() if isinstance(fields["phases"], dict) else fields["phases"]
    texts = [
        str(section.get(key)) for section in (fields, *phases) for key in ("start", "start_date", "end", "end_date")
    ]
    matches = filter(None, map(_NUMERIC_DATE_PATTERN.match, texts))
    dates = dict.fromkeys(match[0] for match in matches if int(match[1]) != int(match[2]) <= 12)
    return [f"Read {format_examples(dates)} with the month first. Check the times in {HOSTING_FILE}."] if dates else []


def _convert_version_1(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Return `fields` in the structure of version 2, in which each phase has a task of its own."""
    fields = dict(fields)
    pages = _get_mapping(fields.pop("html", None) or {}, "html")
    end = fields.pop("end_date", None)
    phases, tasks = [], []
    for index, phase_fields in enumerate(_get_mapping(fields.get("phases"), "phases").values()):
        phase = _get_mapping(phase_fields, "a phase")
        task = {key: phase.pop(key) for key in Task.model_fields.keys() - {"index", "name"} if key in phase}
        tasks.append(task | {"index": index, "name": phase.get("label")})
        phases.append(phase | {"tasks": [index], "end": end})
    section = _get_mapping(fields.pop("leaderboard", None), "leaderboard")
    leaderboards: list[dict[str, Any]] = [
        _get_mapping(leaderboard, "a leaderboard") | {"key": key, "columns": []}
        for key, leaderboard in _get_mapping(section.get("leaderboards"), "leaderboard.leaderboards").items()
    ]
    for key, column_fields in _get_mapping(section.get("columns"), "leaderboard.columns").items():
        column = _get_mapping(column_fields, "a column")
        label = _get_mapping(column.pop("leaderboard", None), "a column's leaderboard").get("label")
        for leaderboard in leaderboards:
            if str(leaderboard.get("label")).casefold() == str(label).casefold():
                leaderboard["columns"].append(column | {"key": key})
    return fields | {
        "terms": pages.pop("terms", None),
        "pages": [{"title": str(key).replace("_", " ").capitalize(), "file": file} for key, file in pages.items()],
        "phases": phases,
        "tasks": tasks,
        "leaderboards": leaderboards,
    }


def _get_mapping(value: object, name: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{COMPETITION_FILE}: in version 1.5, {name} must be a mapping.")
    return dict(value)
