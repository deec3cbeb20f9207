"""Assembly of a text source's batches into a bundle, with the options that all such sources share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, repeat
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import normalise_cell, normalise_text
from blindrun_tasks.declarations.kinds import DEFAULT_KIND
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.base.draft import BundleDraft, Item, PreparationReport, Track
from blindrun_tasks.sources.base.holdout import Parts, deduplicate_ids, hold_out_test_set
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.baselines.selection import list_small_baselines
from blindrun_tasks.sources.pipeline.annotator_rows import average_annotator_rows, can_average_rows
from blindrun_tasks.sources.pipeline.corpus import (
    REMOVED_LABEL_KEY,
    Batch,
    Corpus,
    Subtask,
    get_field_key,
    get_label_key,
    get_stratum_key,
)
from blindrun_tasks.sources.pipeline.file_discovery import get_release_paths
from blindrun_tasks.sources.pipeline.label_mapping import normalise_slice_values, resolve_labels
from blindrun_tasks.sources.pipeline.table_reading import format_reading
from blindrun_tasks.sources.writers.draft_leaks import has_leaking_field
from blindrun_tasks.sources.writers.pages import build_task_page, format_code_span
from blindrun_tasks.sources.writers.writer import write_bundle
from blindrun_tasks.spec import RESERVED_FIELDS, TaskSpec, parse_spec
from blindrun_tasks.validation.items import is_secret_field
from blindrun_tasks.validation.label_leaks import SUSPICIOUS_Z_SCORE, has_field_leak, select_independent_rows

_PUBLIC_LABELS_NOTE = "**These test labels are public**, so a blind run cannot prove that a system never saw them."


def assemble(
    corpus: Corpus, batches: Sequence[Batch], notices: list[str], path: Path, output: Path, options: Options
) -> PreparationReport:
    """Resolve the labels of `batches`, hold out a test set if there is none, and write the bundle to `output`.

    `path` is the corpus's location, which `output` must not contain. `notices` starts the report's warnings.
    """
    if options.test_share is not None and (options.test or options.truth or not 0 <= options.test_share < 1):
        raise InputError(
            t"{OptionRef('test-share')} must be between 0 and 1, such as 0.2, and cannot be combined with "
            t"{OptionRef('test')} or {OptionRef('truth')}; got {options.test_share:g}."
        )
    resolved = resolve_labels(corpus.questions, [batch.table for batch in batches], options, notices)
    subtasks = {subtask.name: subtask for subtask in resolved}
    slices = list({normalise_text(slicing): slicing for slicing in [*corpus.slices, *options.slices]}.values())
    context_fields = list(dict.fromkeys(options.context_columns))
    fields = [
        *corpus.public_fields,
        *context_fields,
        *(field.strip() for slicing in slices for field in slicing.split(",")),
    ]
    _require_columns(batches, corpus, options)
    for name in dict.fromkeys(options.slice_fields):
        normalise_slice_values(name, [batch.table for batch in batches], notices)
    if can_average_rows(resolved):
        batches = [replace(batch, table=average_annotator_rows(batch.table, resolved, notices)) for batch in batches]
    parts: Parts = {"train": [], "dev": [], "test": []}
    for batch in batches:
        parts[batch.part] += _build_items(batch, corpus, list(dict.fromkeys(fields)), notices)
    subset_fields = [corpus.subset_field] if corpus.subset_field else []
    # Several tracks of other kinds cross into so many small strata that a row from each would exceed the fraction.
    has_few_strata = len(resolved) == 1 or all(subtask.target.is_class for subtask in resolved)
    hold_out_test_set(
        parts,
        options,
        stratify_by=subset_fields,
        per_subset=bool(subset_fields) and not options.test,
        notices=notices,
        in_both_parts=has_few_strata,
    )
    deduplicate_ids(parts, notices)

    tracks = _select_usable_tracks(corpus.tracks or [Track(name, name) for name in subtasks], parts, notices)
    _restrict_to_tracks(parts, tracks, notices)
    has_public_labels = corpus.public_labels or options.public_labels
    splits = {"smoke": {"public_labels": True}} | (
        {"test": {"public_labels": has_public_labels}} if options.test_share != 0 else {}
    )
    spec = _build_spec(
        corpus, tracks, subtasks, options.title, slices=slices, splits=splits, has_training_data=bool(parts["train"])
    )
    input_fields = [
        *subset_fields,
        *(name for name in corpus.public_fields if _can_publish_field(name, parts, notices)),
        *context_fields,
    ]
    field_list = "".join(f", its {format_code_span(name)}" for name in input_fields)
    introduction = corpus.introduction.strip() + f"\n\n{_PUBLIC_LABELS_NOTE}" * has_public_labels
    page = build_task_page(spec, introduction, f"an `id`{field_list} and a `text`", tracks)
    draft = BundleDraft(
        spec, page, parts["test"], parts["train"], parts["dev"], public_fields=input_fields, notices=notices
    )
    draft.tracks = tracks if len(tracks) > 1 else ()
    draft.smoke_pool = parts["test"] if corpus.test_only and has_public_labels else []
    draft.input_paths = [*get_release_paths(path, options).values(), *filter(None, [options.train])]
    questions = {subtask.name: subtask for subtask in corpus.questions}
    draft.reading = format_reading(
        options,
        {declared.name: questions[track.subtask] for declared, track in zip(spec.tracks, tracks, strict=True)},
        has_class_names=any(batch.table.class_names for batch in batches),
    )
    draft.resources = options.resources
    draft.context_fields = [name for name in context_fields if name not in options.slice_fields]
    _check_context_fields(draft, context_fields)
    return write_bundle(draft, output)


def _check_context_fields(draft: BundleDraft, names: Sequence[str]) -> None:
    for name in names:
        if name.strip().casefold() in (*RESERVED_FIELDS, "tracks") or is_secret_field(name, draft.spec):
            raise InputError(
                t"{OptionRef('context')} {quote_value(name)} has a name that is reserved for ids, texts or labels. "
                t"Rename the column."
            )
        if has_leaking_field(draft, name):
            raise InputError(
                t"{OptionRef('context')} {quote_value(name)} leaks the label: it almost determines the test set's "
                t"targets. Omit it."
            )


def _require_columns(batches: Sequence[Batch], corpus: Corpus, options: Options) -> None:
    required_columns = {
        get_field_key(name): name
        for name in (*options.slice_fields, *options.context_columns)
        if name != corpus.subset_field
    }
    required_columns |= {"group": options.group_column} if options.group_column else {}
    required_columns |= {
        get_label_key(subtask.name): subtask.name for subtask in corpus.questions if not subtask.labels
    }
    context_columns = {get_field_key(name): name for name in options.context_columns}
    has_test_set = any(batch.part == "test" for batch in batches)
    for batch in batches:
        columns = required_columns if batch.part == "test" or not has_test_set else context_columns
        if missing := [name for key, name in columns.items() if key not in batch.table.columns]:
            raise InputError(
                f"{quote_value(batch.table.name)} has no column {format_examples(missing)}. Check the spelling."
            )


def _build_items(batch: Batch, corpus: Corpus, fields: list[str], notices: list[str]) -> list[Item]:
    """Return an item with `fields` for each labelled row of `batch`, and add a notice for the unlabelled rows.

    Items with equal labels or fields share one mapping.
    """
    columns, row_count = batch.table.columns, len(batch.table.rows)

    def get_rows(keys: Sequence[str]) -> Iterable[tuple[str, ...]]:
        return zip(*(columns[key] for key in keys), strict=True) if keys else repeat((), row_count)

    def get_cells(key: str) -> Iterable[str]:
        return map(normalise_cell, columns[key]) if key in columns else repeat("")

    subtasks = [subtask.name for subtask in corpus.questions if get_label_key(subtask.name) in columns]
    label_keys = list(map(get_label_key, subtasks))
    labels = {row: dict(compress(zip(subtasks, row, strict=True), row)) for row in set(get_rows(label_keys))}
    strata: Iterable[str] = repeat("")
    if any(get_stratum_key(name) in columns for name in subtasks):
        keys = [key if (key := get_stratum_key(name)) in columns else get_label_key(name) for name in subtasks]
        strata = map("\n".join, get_rows(keys))
    names = [name for name in fields if get_field_key(name) in columns]
    field_keys = list(map(get_field_key, names))
    subset = {corpus.subset_field: batch.subset} if corpus.subset_field else {}
    values = {
        row: dict(zip(names, map(normalise_cell, row), strict=True)) | subset for row in set(get_rows(field_keys))
    }
    items = list(
        map(
            Item,
            map(str.strip, columns["text"]),
            map("\n".join, get_rows(label_keys)),
            get_cells("group"),
            get_cells("id"),
            map(values.__getitem__, get_rows(field_keys)),
            map(labels.__getitem__, get_rows(label_keys)),
            repeat(batch.subset),
            strata,
            strict=False,
        )
    )
    if all(labels.values()):
        return items
    notices += _describe_skipped_rows(batch.table, [index for index, item in enumerate(items) if not item.labels])
    return [item for item in items if item.labels]


def _describe_skipped_rows(table: Table, indices: Sequence[int]) -> list[str]:
    """Return a notice for the rows at `indices` whose label --map removed, and one for those that never had a label."""
    marks = table.columns.get(REMOVED_LABEL_KEY) or [""] * len(table.rows)
    notices: list[str] = []
    for is_removed, reason in ((True, Message(t"whose label {OptionRef('map')} removes")), (False, "without a label")):
        if rows := [table.rows[index] for index in indices if bool(marks[index]) == is_removed]:
            description = f"{format_count(len(rows), 'row')} of {quote_value(table.name)}"
            notices.append(Message(t"Skipped {description} {reason} (row {format_examples(rows)})."))
    return notices


def _select_usable_tracks(tracks: Sequence[Track], parts: Parts, notices: list[str]) -> list[Track]:
    """Return the `tracks` that have both training and test data."""
    if len(tracks) == 1:
        return list(tracks)
    usable, incomplete = [], []
    for track in tracks:
        has_training_data = any(track.get_labels(parts["train"], training=True))
        has_test_data = any(track.get_labels(parts["test"] or parts["train"], training=False))
        usable += [track] * (has_training_data and has_test_data)
        incomplete += [track.name] * (has_training_data != has_test_data)
    if not usable:
        raise InputError("No track has both training and test data. Check that the releases belong together.")
    if incomplete:
        notices.append(f"There is no track {format_examples(incomplete, 20)}: it lacks training or test data.")
    return usable


def _restrict_to_tracks(parts: Parts, tracks: list[Track], notices: list[str]) -> None:
    """Remove the items that belong to no track. With one track, set each item's `label` to that track's."""
    for part, items in parts.items():
        labels = [track.get_labels(items, training=part != "test") for track in tracks]
        for item, label in zip(items, labels[0], strict=True) if len(tracks) == 1 else ():
            item.label = label
        if not all(labels[0]):
            parts[part] = list(compress(items, map(any, zip(*labels, strict=True))))
        if skipped_count := len(items) - len(parts[part]):
            notices.append(f"Skipped {format_count(skipped_count, f'{part} row')} outside every track.")


def _can_publish_field(field: str, parts: Parts, notices: list[str]) -> bool:
    """Return whether every test item has `field` and it does not leak the label, so that inputs can include it."""
    hidden = parts["test"]
    if not all(field in item.fields for item in hidden):
        return False
    rows = select_independent_rows([item.group for item in hidden], [item.label for item in hidden])
    if has_field_leak(
        [hidden[row].fields[field] for row in rows], [hidden[row].label for row in rows], SUSPICIOUS_Z_SCORE
    ):
        notices.append(f"{quote_value(field)} leaks the label, so it is omitted from the inputs.")
        return False
    return True


def _build_spec(
    corpus: Corpus,
    tracks: list[Track],
    subtasks: dict[str, Subtask],
    title: str | None,
    *,
    has_training_data: bool,
    **fields: object,
) -> TaskSpec:
    """Return the task's spec, with the extra `fields`. A task without training data gets no baselines."""

    def get_label_fields(track: Track) -> dict[str, object]:
        subtask = subtasks[track.subtask]
        return {"kind": subtask.kind or DEFAULT_KIND, "labels": subtask.labels, "positive": subtask.positive}

    track_fields: dict[str, object] = {
        "tracks": [{"name": track.name, "title": track.title, **get_label_fields(track)} for track in tracks]
    }
    track_fields["kind"] = corpus.kind or get_label_fields(tracks[0])["kind"]
    fields |= track_fields if len(tracks) > 1 else get_label_fields(tracks[0])
    fields |= {"title": title or corpus.title, "id_column": corpus.id_column, "label_column": corpus.label_column}
    fields["baselines"] = list_small_baselines() if has_training_data else []
    return parse_spec(fields, "These options do not define a valid task")
