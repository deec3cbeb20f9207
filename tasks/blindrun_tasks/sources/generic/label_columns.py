"""The tracks of a table: which label columns each is read from, and its kind."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.declarations.kinds import get_kind, list_table_kinds
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS
from blindrun_tasks.sources.pipeline.corpus import Subtask
from blindrun_tasks.spec import TaskSpec, TrackSpec


def expand_label_columns(options: Options, read_header: Callable[[], Sequence[str]]) -> list[str]:
    """Return the columns that --label names. A pattern with `*` skips the columns that other options name."""
    get_header = cache(read_header)
    used_names = [options.text_column, options.id_column, options.group_column, options.split_column]
    used_names += [*options.slice_fields, *options.context_columns]
    columns: list[str] = []
    for pattern in options.label_columns or Options.label_columns:
        if "*" not in pattern or pattern in get_header():
            columns.append(pattern)
            continue
        matches = [
            name
            for name in _match_columns(pattern, get_header())
            if not Column(name).find_indices(list(filter(None, used_names)))
        ]
        if not matches:
            raise InputError(
                t"{OptionRef('label')} {quote_value(pattern)} matches no column. "
                t"The other columns are {format_examples(get_header(), 20)}."
            )
        columns += matches
    return list(dict.fromkeys(columns))


def build_subtasks(columns: Sequence[str], options: Options) -> list[Subtask]:
    """Return a subtask for each track that the label `columns` and --kind define, in the order of `columns`."""
    default_kinds, groups = set(), []
    remaining = list(columns)
    for rule in [options.kind] if isinstance(options.kind, str) else options.kind:
        patterns, separator, kind = (part.strip() for part in rule.rpartition("="))
        if (kind := kind.lower()) not in list_table_kinds():
            raise InputError(
                t"{OptionRef('kind')} must be one of {', '.join(list_table_kinds())}; got {quote_value(kind)}."
            )
        if not separator:
            default_kinds.add(kind)
            continue
        selected = _select_columns(patterns, columns)
        if repeated := [name for name in selected if name not in remaining]:
            raise InputError(t"{OptionRef('kind')} names the column {format_examples(repeated)} twice. Keep one.")
        remaining = [name for name in remaining if name not in selected]
        groups += [(kind, [name]) for name in selected] if get_kind(kind).target.is_class else [(kind, selected)]
    if len(default_kinds) > 1:
        raise InputError(
            t"{OptionRef('kind')} names {format_examples(sorted(default_kinds))} for all label columns. "
            t"Write COLUMN=KIND for each."
        )
    kind = next(iter(default_kinds), "")
    is_one_track = kind and remaining and _accepts_several_columns(kind)
    groups += [(kind, remaining)] if is_one_track else [(kind, [name]) for name in remaining]
    subtasks: list[Subtask] = []
    for kind, names in sorted(groups, key=lambda group: min(map(columns.index, group[1]))):
        name = (
            names[0] if len(names) == 1 else _name_columns(names, kind, [*columns, *(other.name for other in subtasks)])
        )
        subtasks.append(Subtask(name, optional=len(groups) > 1, kind=kind, columns=tuple(names)))
    return subtasks


def match_task_tracks(columns: Sequence[str], spec: TaskSpec) -> list[tuple[Subtask, TrackSpec]]:
    """Return a subtask for each track of the existing task `spec` that the label `columns` of a test set cover.

    A column belongs to the track with its name or title, or to the track that has it as a label. Any others, such as
    annotators' columns, belong to the only remaining track that can be read from several columns.
    """
    columns_by_track: dict[str, list[str]] = {track.name: [] for track in spec.tracks}
    wide_tracks = [track for track in spec.tracks if _accepts_several_columns(track.kind)]
    unmatched: list[str] = []
    for column in columns:
        matches = [track for track in spec.tracks if len(spec.tracks) == 1 or column in (track.name, track.title)]
        matches = matches or [track for track in wide_tracks if column in track.labels]
        (columns_by_track[matches[0].name] if matches else unmatched).append(column)
    if unmatched:
        candidates = [
            track
            for track in spec.tracks
            if not (columns_by_track[track.name] or track.kind_declaration.target.is_class)
        ]
        candidates = [track for track in candidates if all(name.startswith(track.title) for name in unmatched)] or [
            track for track in candidates if track in wide_tracks
        ]
        if len(candidates) != 1 or len(unmatched) == 1:
            raise InputError(
                f"The column {quote_value(unmatched[0])} matches no track. "
                f"The tracks are {format_examples(columns_by_track, 50)}."
            )
        columns_by_track[candidates[0].name] = unmatched
    pairs = []
    for track in (track for track in spec.tracks if columns_by_track[track.name]):
        names, is_class = columns_by_track[track.name], track.kind_declaration.target.is_class
        if is_class and len(names) > 1:
            raise InputError("This task has one track, so choose one column of labels.")
        subtask = Subtask(
            names[0] if len(names) == 1 else track.name,
            labels=() if is_class else tuple(track.labels),
            positive=None if is_class else track.positive,
            optional=len(spec.tracks) > 1,
            kind=track.kind,
            columns=tuple(names),
        )
        pairs.append((subtask, track))
    return pairs


def _accepts_several_columns(kind: str) -> bool:
    handler = TARGET_HANDLERS.get(get_kind(kind).target.field)
    return handler is not None and handler.accepts_several_columns


def _match_columns(pattern: str, columns: Sequence[str]) -> list[str]:
    if "*" not in pattern:
        return [columns[index] for index in Column(pattern.strip()).find_indices(columns)]
    return [name for name in columns if fnmatchcase(name.casefold(), pattern.strip().casefold().replace("[", "[[]"))]


def _select_columns(patterns: str, columns: Sequence[str]) -> list[str]:
    """Return those of `columns` that `patterns` names: one column, or comma-separated names and patterns."""
    selected = []
    for pattern in [patterns] if patterns in columns else patterns.split(","):
        if not (matches := _match_columns(pattern, columns)):
            raise InputError(
                t"{OptionRef('kind')} names {quote_value(pattern)}, which is not among the label columns "
                t"{format_examples(columns, 20)}. Add it with {OptionRef('label')}."
            )
        selected += matches
    return list(dict.fromkeys(selected))


def _name_columns(columns: list[str], kind: str, used_names: Sequence[str]) -> str:
    """Return a track name for several `columns`: their common first words, or else the name of their `kind`."""
    shared = takewhile(lambda characters: len(set(characters)) == 1, zip(*columns, strict=False))
    prefix = "".join(characters[0] for characters in shared)
    stem = re.sub(r"[\W\d_]+$", "", prefix)
    stem = "" if any(name[len(stem) :][:1].isalpha() for name in columns) else stem
    names = (stem, kind, *(f"{kind}-{number}" for number in range(2, len(used_names) + 2)))
    return next(name for name in names if name and name not in used_names)
