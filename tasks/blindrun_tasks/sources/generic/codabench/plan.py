"""Deriving a task's splits, phases and tracks from a competition's tasks, phases and leaderboards."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.generic.codabench.competition import COMPETITION_FILE, Competition, Phase, Task
from blindrun_tasks.sources.generic.codabench.files import CompetitionFiles, FileSet, compute_set_digest
from blindrun_tasks.sources.generic.codabench.program import select_program
from blindrun_tasks.spec.hosting import HOSTING_FILE, MAX_PHASE_NAME_CHARACTERS, MAX_PHASES, PhaseSettings

MAX_QUOTA = 10_000


@dataclass
class SplitPlan:
    """A split. With `is_blind`, its `inputs` are hidden; otherwise they are what the competition let teams download."""

    inputs: FileSet
    truth: FileSet
    is_blind: bool


@dataclass
class TaskPlan:
    program: FileSet
    splits: dict[str, SplitPlan] = field(default_factory=dict)
    phases: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in hosting.yaml
    source_phases: list[Phase] = field(default_factory=list)


def plan_task(
    competition: Competition, files: CompetitionFiles, task_name: str | None, omissions: list[str], *, has_smoke: bool
) -> TaskPlan:
    """Return a phase for each task of each phase that has the scoring program of `task_name`, by default the last."""
    tasks = {task.index: task for task in competition.tasks}
    pairs = [(phase, tasks[index]) for phase in competition.phases for index in dict.fromkeys(phase.tasks)]
    pairs = [(phase, task) for phase, task in pairs if not phase.is_parallel_parent]
    if len(pairs) >= MAX_PHASES:
        raise InputError(f"{COMPETITION_FILE} has {len(pairs):,} tasks in its phases; expected under {MAX_PHASES}.")
    programs = {name: select_program(files.list_files(name)) for name in {task.scoring_program for _, task in pairs}}
    digests = {name: compute_set_digest(program) for name, program in programs.items()}
    usable = [pair for pair in pairs if programs[pair[1].scoring_program] and files.list_files(pair[1].reference_data)]
    main_phase, main_task = _select_main_task(usable, task_name)
    plan = TaskPlan(programs[main_task.scoring_program])
    split_names = {_get_split_key(competition, files, main_phase, main_task): "test"}
    for phase, task in pairs:
        title = " ".join(f"{phase.name or 'Phase'}{f': {task.name or task.index}' * (len(phase.tasks) > 1)}".split())
        if (phase, task) not in usable:
            omissions.append(f"{quote_value(title)}, whose reference data or scoring program is not in the bundle")
            continue
        if digests[task.scoring_program] != digests[main_task.scoring_program]:
            omissions.append(
                f"{quote_value(title)}, which has another scoring program: import the dataset "
                f"{quote_value(task.name or str(task.index))} as a task of its own"
            )
            continue
        key = _get_split_key(competition, files, phase, task)
        name = split_names.setdefault(key, _make_unique(_slugify(title), {"smoke", *split_names.values()}))
        plan.splits[name] = SplitPlan(files.list_files(key[0]), files.list_files(task.reference_data), key[2])
        accepts = "image" if key[2] else "both" if has_smoke else "predictions"
        phase_name = _make_unique(title[: MAX_PHASE_NAME_CHARACTERS - 4], {other.casefold() for other in plan.phases})
        plan.phases[phase_name] = {"split": name, "accepts": accepts, **_convert_phase(phase)}
        plan.source_phases += [phase] * (phase not in plan.source_phases)
        if "quota" not in plan.phases[phase_name]:
            omissions.append(
                f"the unlimited submissions of {quote_value(phase_name)}: a team gets "
                f"{PhaseSettings.model_fields['quota'].default}, unless you set `quota` in {HOSTING_FILE}"
            )
        if task.ingestion_program:
            omissions.append("the ingestion program: a team's image or code reads $inputDataset and writes $outputDir")
        elif task.input_data and key[0] != task.input_data:
            omissions.append(f"the input data {quote_value(task.input_data)}, which teams could not download")
    return plan


def plan_tracks(competition: Competition, omissions: list[str]) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """Return each metric's direction, and a track for each leaderboard."""
    metrics: dict[str, str] = {}
    tracks: dict[str, dict[str, Any]] = {}
    for leaderboard in competition.leaderboards:
        columns = [column for column in leaderboard.columns if not (column.computation or column.hidden)]
        for index, column in enumerate(leaderboard.columns):
            if column.computation or column.hidden:
                clause = f"the {'computed' if column.computation else 'hidden'} column {quote_value(column.key)}"
                is_replaced = index == 0 and columns
                omissions.append(f"{clause}, so {quote_value(columns[0].key)} ranks" if is_replaced else clause)
        if columns:
            metrics |= {column.key: "lower" if column.sorting.lower() == "asc" else "higher" for column in columns}
            name = _make_unique(_slugify(leaderboard.key or leaderboard.title), tracks)
            tracks[name] = {"name": name, "title": leaderboard.title[:200], "metrics": [item.key for item in columns]}
        if titles := [column.title for column in columns if column.title not in ("", column.key)]:
            omissions.append(f"the column titles {format_examples(titles)}: a metric is shown by its key")
    if not metrics:
        raise InputError(f"{COMPETITION_FILE} has no leaderboard column that the scoring program writes.")
    return metrics, list(tracks.values()) if len(tracks) > 1 else []


def _select_main_task(pairs: list[tuple[Phase, Task]], name: str | None) -> tuple[Phase, Task]:
    if not pairs:
        raise InputError(
            "No task has both its reference data and a scoring program with a metadata file in the bundle. "
            "Download the competition with its files, not with keys."
        )
    matches = [(phase, task) for phase, task in pairs if name in (None, task.name, str(task.index))]
    if not matches:
        names = dict.fromkeys(task.name or str(task.index) for _, task in pairs)
        raise InputError(f"The competition has no task {quote_value(name)}. Choose from {format_examples(names, 20)}.")
    return next((phase, task) for phase, task in matches if phase is matches[-1][0])


def _get_split_key(
    competition: Competition, files: CompetitionFiles, phase: Phase, task: Task
) -> tuple[str, str, bool]:
    """Return the name of the inputs of `task` in `phase`, the digest of its truth, and whether they are hidden."""
    is_blind = task.runs_code
    uses_input_data = is_blind or (competition.make_input_data_available and task.input_data)
    truth_digest = compute_set_digest(files.list_files(task.reference_data))
    return task.input_data if uses_input_data else phase.public_data, truth_digest, is_blind


def _convert_phase(phase: Phase) -> dict[str, Any]:
    times = {"opens_at": phase.start, "closes_at": phase.end}
    quotas = {"quota": phase.max_submissions, "daily_quota": phase.max_submissions_per_day}
    return {
        "time_zone": "UTC",
        **{key: f"{time:%Y-%m-%d %H:%M:%S}" for key, time in times.items() if time},
        **{key: min(count, MAX_QUOTA) for key, count in quotas.items() if count and count > 0},
        **({"released": False} if phase.hides_scores else {}),
    }


def _slugify(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower())[:40].strip("-") or "part"


def _make_unique(name: str, taken_names: Container[str]) -> str:
    """Return `name`, with a number if `taken_names`, which are in lower case, have it."""
    candidates = (f"{name}-{number}" if number > 1 else name for number in range(1, 1000))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken_names)
