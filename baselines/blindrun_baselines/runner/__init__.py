"""Training and prediction on a task's directories: one model per track or, in profiling, per language."""

import json
import os
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from blindrun_baselines import files
from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.target_values import CLASS_FIELD
from blindrun_baselines.files import Example
from blindrun_baselines.reuse import reusing
from blindrun_baselines.runner import profiling, tracks
from blindrun_baselines.systems.base import System
from blindrun_baselines.systems.finetune import Finetune
from blindrun_baselines.systems.keyword_base import KeywordSystem
from blindrun_baselines.systems.multi_target_base import MultiTargetSystem
from blindrun_baselines.texts import Text, convert_to_texts
from blindrun_tasks.declarations.kinds import InputLayout

INDEX_FILE = "parts.json"

Part = str | None  # a track or a language
ModelGetter = Callable[[Part], System]
ExampleFilter = Callable[[list[Example]], list[Example]]


class ModelIndex(NamedTuple):
    """The content of parts.json. The field names are its keys."""

    folders: list[tuple[Part, str]]
    labels: list[str]
    positive: str | None
    profiling: bool | None


def read_training_examples(train_directory: Path, fields: Container[str] = (CLASS_FIELD,)) -> dict[Part, list[Example]]:
    """Return the examples with a target in `fields`, by track or language. Those under None belong to every track."""
    if profiling.is_profiling(train_directory):
        return {
            lang: profiling.read_authors(train_directory / lang) for lang in profiling.list_languages(train_directory)
        }
    return tracks.group_by_track(files.read_examples(train_directory, fields=fields))


def train_and_predict(
    system: System,
    train_directory: Path,
    input_directory: Path,
    output_directory: Path,
    *,
    positive: str | None = None,
    select: ExampleFilter = list,
    wrap: Callable[[System], System] = lambda system: system,
    fields: Container[str] | None = None,
) -> None:
    """Train on `train_directory`, and write predictions for `input_directory` to `output_directory`.

    `select` filters each model's training examples, and `wrap` may wrap each model in another system. Only the
    tracks with a target in `fields` are predicted: by default, all that `system` can learn.
    """
    parts = _prepare_training(system, train_directory, output_directory, positive, fields)
    _check_layout(profiling.is_profiling(train_directory), input_directory)
    context_fields = _find_context_fields(input_directory)

    @lru_cache(maxsize=1)
    def fit_part(part: Part) -> System:
        untrained = wrap(configure_for_task(system, train_directory, part, positive))
        return _fit_system(_observe_input(untrained, input_directory, part), select(parts[part]), part, context_fields)

    with reusing():
        _write_predictions(
            lambda part: fit_part(_resolve_part(parts, part)), [*parts], input_directory, output_directory, positive
        )


def train_and_save(
    system: System, train_directory: Path, output_directory: Path, *, positive: str | None = None
) -> None:
    """Train and save a task's models: a single one in `output_directory` itself, several in numbered subdirectories."""
    parts = _prepare_training(system, train_directory, output_directory, positive)
    subdirectories = {part: str(number) if len(parts) > 1 else "." for number, part in enumerate(parts, 1)}
    (output_directory / INDEX_FILE).unlink(missing_ok=True)
    with reusing():
        for part, examples in parts.items():
            untrained = configure_for_task(system, train_directory, part, positive)
            untrained = untrained.observe((), files.read_edges(train_directory))
            _fit_system(untrained, examples, part).save(output_directory / subdirectories[part])
    index = ModelIndex(
        [*subdirectories.items()], sorted(_collect_labels(parts)), positive, profiling.is_profiling(train_directory)
    )
    (output_directory / INDEX_FILE).write_text(json.dumps(index._asdict()) + "\n")
    print_status(f"Saved the trained system to {output_directory}")


def predict_saved(
    system_class: type[System],
    model_directory: Path,
    input_directory: Path,
    output_directory: Path,
    *,
    positive: str | None = None,
) -> None:
    """Write predictions for `input_directory` with the models that `train_and_save` saved in `model_directory`."""
    index = _read_index(model_directory)
    subdirectories, positive = dict(index.folders), positive or index.positive
    if index.profiling is not None:
        _check_layout(index.profiling, input_directory)
    check_writable(output_directory)

    def load_part(part: Part) -> System:
        model = system_class.load(model_directory / subdirectories[_resolve_part(subdirectories, part)])
        tracks.check_positive(positive, index.labels or getattr(model, "classes_", ()))
        _log_device(model)
        return _observe_input(model, input_directory, part)

    with reusing():
        _write_predictions(load_part, [*subdirectories], input_directory, output_directory, positive)


def _read_index(model_directory: Path) -> ModelIndex:
    """Return the index in `model_directory`. `System.save` writes no index, which means a single model."""
    if not (model_directory / INDEX_FILE).exists():
        return ModelIndex([(None, ".")], [], None, None)
    try:
        return ModelIndex(**json.loads((model_directory / INDEX_FILE).read_bytes()))
    except ValueError, TypeError:
        raise BaselineError(f"{model_directory / INDEX_FILE} is corrupt. Train and save the system again.") from None


def _prepare_training(
    system: System,
    train_directory: Path,
    output_directory: Path,
    positive: str | None,
    fields: Container[str] | None = None,
) -> dict[Part, list[Example]]:
    """Validate the arguments of a training, log the device, and return the training examples by part."""
    if profiling.is_profiling(train_directory) and InputLayout.FEEDS not in system.input_layouts:
        raise BaselineError("This system accepts single texts, not authors. `blindrun-baseline list` shows the kinds.")
    _check_edges(system, train_directory)
    parts = read_training_examples(train_directory, fields or system.target_fields)
    tracks.check_positive(positive, _collect_labels(parts))
    check_writable(output_directory)
    _log_device(system)
    return parts


def _log_device(system: System) -> None:
    """Print the device of `system`. Raises BaselineError if it needs torch, and torch cannot use the run's GPU."""
    if system.needs_torch:
        from blindrun_baselines.neural.hardware import describe_device

        print_status(f"Device: {describe_device()}")
    else:
        print_status("Device: CPU (this system does not use a GPU)")


def _check_edges(system: System, directory: Path) -> None:
    if system.input_layouts == {InputLayout.GRAPH} and not files.is_network(directory):
        raise BaselineError(f"This system needs a network task, and {directory} has no {files.EDGES_FILE}.")


def check_writable(output_directory: Path) -> None:
    nearest = next(path for path in (output_directory, *output_directory.resolve().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise BaselineError(f"Cannot write to {output_directory}. Set -o to a writable directory.")


def _collect_labels(parts: Mapping[Part, Sequence[Example]]) -> set[str]:
    return {example.label for examples in parts.values() for example in examples if example.field == CLASS_FIELD}


def _check_layout(is_trained_on_authors: bool, input_directory: Path) -> None:
    if not profiling.is_profiling(input_directory):
        files.read_items(input_directory)  # report invalid input before training
    if is_trained_on_authors != profiling.is_profiling(input_directory):
        raise BaselineError(
            "The training data and the input differ: one has authors, the other single texts. Use both from one bundle."
        )


def configure_for_task[S: System](system: S, train_directory: Path, part: Part, positive: str | None) -> S:
    """Return an untrained copy of `system` with the task's resources and positive label, and absolute model paths."""
    local_models = {name: str(Path(name).resolve()) for name in system.models if Path(name).is_dir()}
    overrides: dict[str, Any] = {
        key: local_models[value] for key, value in asdict(system).items() if value in local_models
    }
    if base := getattr(system, "base", ""):
        subdirectories = dict(_read_index(Path(base)).folders)
        overrides["base"] = str(Path(base, subdirectories[_resolve_part(subdirectories, part)]))
    if positive and isinstance(system, KeywordSystem | Finetune):
        overrides["positive"] = positive
    if isinstance(system, KeywordSystem):
        overrides["train"] = system.train or str(train_directory.resolve())
    return replace(system, resources=system.resources or str(train_directory.resolve() / "resources"), **overrides)


def _observe_input(system: System, input_directory: Path, part: Part) -> System:
    """Pass the unlabelled input of `part` to `system` if it is transductive, and return `system`."""
    if not system.transductive:
        return system
    _check_edges(system, input_directory)
    if profiling.is_profiling(input_directory):
        return system.observe(profiling.read_feeds(input_directory / str(part)))
    return system.observe(
        [item.text for item in files.read_items(input_directory) if item.is_in_track(part or item.track)],
        files.read_edges(input_directory),
    )


def _find_context_fields(input_directory: Path) -> set[str]:
    items = [] if profiling.is_profiling(input_directory) else files.read_items(input_directory)
    return {field for text in convert_to_texts([item.text for item in items]) for field in text.context}


def _fit_system(system: System, examples: Sequence[Example], part: Part, context_fields: Container[str] = ()) -> System:
    """Train `system` on `examples`, and return it.

    Training lines also hold slice fields that the input lacks and that can reveal the target, so only the context in
    `context_fields` is passed on.
    """
    print_status(f"Training on {len(examples):,} examples" + (f" for {part!r}" if part else ""))
    texts, targets = [example.text for example in examples], [example.label for example in examples]
    if isinstance(system, MultiTargetSystem) and examples and examples[0].field != CLASS_FIELD:
        texts = [
            Text(text, context={field: value for field, value in text.context.items() if field in context_fields})
            for text in convert_to_texts(texts)
        ]
        return system.fit_targets(texts, targets, examples[0].field)
    return system.fit(texts, targets)


def _resolve_part(parts: Container[Part], part: Part) -> Part:
    """Return `part` if it has a model in `parts`, or else None for the model that all parts share."""
    if part not in parts and None not in parts:
        raise BaselineError(f"No training text belongs to the track or language {part!r}. Use this task's train/.")
    return part if part in parts else None


def _write_predictions(
    get_model: ModelGetter,
    trained_parts: Sequence[Part],
    input_directory: Path,
    output_directory: Path,
    positive: str | None,
) -> None:
    if profiling.is_profiling(input_directory):
        author_count = profiling.predict_authors(get_model, input_directory, output_directory)
        print_status(f"Wrote {author_count:,} predictions to {output_directory}")
    else:
        predictions = tracks.predict_tracks(
            get_model, trained_parts, files.read_items(input_directory), positive=positive
        )
        path = files.write_predictions(predictions, output_directory)
        print_status(f"Wrote {len(predictions):,} predictions to {path}")
