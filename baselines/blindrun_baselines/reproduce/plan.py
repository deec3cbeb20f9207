"""The reader of experiment files, which expands their defaults and sweeps."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reproduce.schema import Dataset, Experiment, ExperimentFile, StudyDefinition, Sweep
from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.normalisation import find_duplicates
from blindrun_tasks.formats.yaml_files import format_validation_error, read_yaml

BUILT_IN_DIRECTORY = Path(__file__).parents[1] / "experiments"
MAX_RUNS = 10_000
_SWEPT_FIELDS = ("dataset", "system", "train_size", "track")
_PUBLISHED_KEYS = ("published", "published_difference")


@dataclass(frozen=True)
class Plan:
    directory: Path  # contains the experiment file
    title: str
    note: str
    datasets: Mapping[str, Dataset]
    experiments: Mapping[str, Experiment]
    studies: Mapping[str, StudyDefinition]


def read_plan(file_or_name: str) -> Plan:
    """Return the validated plan in a YAML file, or in the built-in file of that name."""
    path = _locate_file(file_or_name)
    content = read_yaml(path)
    file = _validate_section(ExperimentFile, content, path.name)
    experiments: list[Experiment] = []
    run_count = 0
    for experiment_number, definition in enumerate(file.experiments, 1):
        for experiment in _expand_sweep(definition, file.defaults, f"{path.name}, experiment {experiment_number}"):
            run_count += len(experiment.draws) * (1 if experiment.paired else len(experiment.seeds))
            if run_count > MAX_RUNS:
                raise BaselineError(f"{path.name} defines more than {MAX_RUNS:,} runs. Split it into several files.")
            experiments.append(experiment)
    names = [experiment.name for experiment in experiments] + [study.name for study in file.studies]
    if repeated := find_duplicates(names):
        raise BaselineError(f"{path.name} has several experiments named {format_examples(repeated)}. Rename them.")
    experiments_by_name = {experiment.name: experiment for experiment in experiments}
    studies = {study.name: study for study in file.studies}
    plan = Plan(path.resolve().parent, file.title or path.stem, file.note, file.datasets, experiments_by_name, studies)
    _check_references(plan)
    return plan


def normalise_option_name(key: str) -> str:
    return key.lower().lstrip("-").replace("-", "_")


def _locate_file(file_or_name: str) -> Path:
    built_in = {path.stem: path for path in sorted(BUILT_IN_DIRECTORY.glob("*.yaml"))}
    if Path(file_or_name).is_file():
        return Path(file_or_name)
    if file_or_name not in built_in:
        raise BaselineError(f"There is no file {file_or_name!r}. Pass a YAML file, or one of {', '.join(built_in)}.")
    return built_in[file_or_name]


def _validate_section[M: BaseModel](model: type[M], fields: object, origin: str) -> M:
    def describe_problem(problem: ErrorDetails) -> str | None:
        if problem["type"] == "extra_forbidden":
            location = problem["loc"]
            section = model if len(location) == 1 else StudyDefinition if location[0] == "studies" else Dataset
            known_keys = [field.alias or key for key, field in section.model_fields.items()]
            return f"there is no such key (the keys are {', '.join(known_keys + ['sweep'] * (model is Experiment))})"
        return "expected lines of the form key: value" if problem["type"] == "model_type" else None

    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise BaselineError(format_validation_error(error, origin, describe_problem)) from None


def _expand_sweep(definition: dict[str, Any], defaults: dict[str, Any], origin: str) -> Iterator[Experiment]:
    """Yield an experiment for each combination in the sweep of `definition`, with `defaults` applied."""
    fields = defaults | definition
    default_sweep, merged_sweep = (
        _validate_section(Sweep, defaults | {"name": "-"}, f"{origin}'s defaults"),
        _validate_section(Sweep, fields, origin),
    )
    options = {
        normalise_option_name(key): value
        for section in (default_sweep, merged_sweep)
        for key, value in section.options.items()
    }
    sweep = {normalise_option_name(key): values for key, values in merged_sweep.sweep.items()}
    if math.prod(map(len, sweep.values())) > MAX_RUNS:
        raise BaselineError(f"{origin} sweeps more than {MAX_RUNS:,} combinations. Reduce the sweep.")
    fields.pop("sweep", None)
    points = [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]
    template = "-".join([merged_sweep.name, *(f"{{{key}}}" for key in sweep if f"{{{key}}}" not in merged_sweep.name)])
    names = [_fill_template(template, point) for point in points]
    published = {key: fields.pop(key) for key in _PUBLISHED_KEYS if sweep and key in fields}
    for key, scores in published.items():
        if not isinstance(scores, dict) or scores.keys() - set(names):
            raise BaselineError(
                f"{origin}: with a sweep, {key} must list scores under the names {format_examples(names)}."
            )
    for name, point in zip(names, points, strict=True):
        point_fields = fields | {key: value for key, value in point.items() if key in _SWEPT_FIELDS}
        point_fields |= {key: scores[name] for key, scores in published.items() if name in scores}
        point_fields["options"] = options | {key: value for key, value in point.items() if key not in _SWEPT_FIELDS}
        if isinstance(reference := point_fields.get("reference"), str):
            point_fields["reference"] = _fill_template(reference, point)
        yield _validate_section(Experiment, point_fields | {"name": name}, f"{origin} ({quote_value(name)})")


def _fill_template(template: str, point: Mapping[str, str]) -> str:
    """Return `template` with each `{key}` replaced by its value in `point`."""
    for key, value in point.items():
        template = template.replace(f"{{{key}}}", value)
    return template


def _check_references(plan: Plan) -> None:
    """Raise BaselineError if `plan` refers to an unknown or incompatible dataset or experiment."""
    for index, (name, dataset) in enumerate(plan.datasets.items()):
        if dataset.builds_on and dataset.builds_on not in list(plan.datasets)[:index]:
            raise BaselineError(f"The dataset {quote_value(name)}: from must name a dataset that is listed above it.")
    for name, experiment in plan.experiments.items():
        location = f"The experiment {quote_value(name)}"
        if experiment.dataset not in plan.datasets:
            raise BaselineError(
                f"{location} has no dataset {quote_value(experiment.dataset)}. "
                f"Use {format_examples(plan.datasets, 50)}."
            )
        if "seed" in experiment.options:
            raise BaselineError(f"{location} has seed among its options. List it under seeds.")
        if not experiment.reference:
            continue
        if not (reference := plan.experiments.get(experiment.reference)):
            raise BaselineError(
                f"{location} has the reference {quote_value(experiment.reference)}, which is no experiment's name."
            )
        has_same_items = all(
            getattr(experiment, key) == getattr(reference, key) for key in ("dataset", "split", "track")
        )
        if not has_same_items or set(experiment.draws).isdisjoint(reference.draws):
            raise BaselineError(
                f"{location} and its reference need the same dataset, split and track, and a shared draw."
            )
