"""The output size that a split's predictions need, and checks of a task's limits against it."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.declarations.kinds import InputLayout
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import MAX_LIMITS, TaskLimits

if TYPE_CHECKING:
    from blindrun_tasks.data.truth import TrackTruth, Truth

MEGABYTE = 1 << 20
PAGE_BYTES = 4096  # the output directory is a tmpfs, where each file takes at least a page
# The keys, punctuation and score of one prediction, in JSON Lines or in PAN's XML.
RECORD_OVERHEAD_BYTES = 70
PROBABILITY_BYTES = 26  # a float at full precision, with its punctuation
LIST_ENTRY_COUNT = 5  # the labels or spans that an average item has room for
SPAN_BYTES = 18  # two offsets, with their punctuation


@dataclass(frozen=True)
class RequiredOutput:
    """The limits that a complete set of predictions needs. The fields are named as in `TaskLimits`."""

    output_files: int
    output_mb: int
    memory_mb: int


def compute_required_output(truth: Truth) -> RequiredOutput:
    """Return what predictions for every item and track of `truth` take, in the format that the starter kit writes."""
    byte_count, file_count = 0, len(truth.tracks)
    for name, track in truth.tracks.items():
        record_bytes = RECORD_OVERHEAD_BYTES + len(name)
        byte_count += len(track.id_index) * record_bytes + track.id_character_count + _count_target_bytes(track)
    if truth.spec.kind_declaration.input_layout is InputLayout.FEEDS:
        # A file for each author, and a directory for each language, which the sandbox counts too.
        [track] = truth.tracks.values()
        file_count = len(track.id_index) + track.partition_count
    memory_bytes = byte_count + file_count * PAGE_BYTES
    return RequiredOutput(file_count, math.ceil(byte_count / MEGABYTE), math.ceil(memory_bytes / MEGABYTE))


def _count_target_bytes(track: TrackTruth) -> int:
    """Return the bytes of the targets of all items of `track`.

    Teams see the limits, so the result depends on the number of items, but not on their targets.
    """
    target, label_sizes = track.spec.kind_declaration.target, [len(json.dumps(label)) for label in track.spec.labels]
    if target.is_distribution:
        item_bytes = sum(label_sizes) + PROBABILITY_BYTES * len(label_sizes)
    elif target.allows_lists:
        entry_bytes = max(label_sizes, default=0) + (2 if target.has_label_columns else SPAN_BYTES)
        item_bytes = LIST_ENTRY_COUNT * entry_bytes
    else:
        item_bytes = max(label_sizes, default=0)
    return len(track.id_index) * item_bytes


def raise_output_limits(limits: TaskLimits, required: RequiredOutput) -> TaskLimits:
    """Return `limits` with each output limit that is too low set to twice what is `required`.

    A limit below its default is the organiser's choice, and stays.
    """
    raised = {
        name: min(2 * getattr(required, name), MAX_LIMITS[name])
        for name in ("output_files", "output_mb")
        if TaskLimits.model_fields[name].default <= getattr(limits, name) < getattr(required, name)
    }
    return limits.model_copy(update=raised)


def compute_output_limits(truth: Truth) -> TaskLimits:
    """Return the task's limits, raised as a site raises them where the predictions for `truth` would not fit."""
    return raise_output_limits(truth.spec.limits, compute_required_output(truth))


def check_output_limits(limits: TaskLimits, requirements: Mapping[str, RequiredOutput]) -> None:
    """Raise InputError if `limits` are too low for a split. `requirements` maps each split's name to its needs."""
    for split, required in requirements.items():
        for name, minimum in vars(required).items():
            if (limit := getattr(limits, name)) < minimum:
                raise InputError(
                    f"`limits.{name}` is {limit:,}, but the predictions for the split {quote_value(split)} need at "
                    f"least {minimum:,}, so no system could pass it. Raise that limit."
                )


def fit_output_limits(limits: TaskLimits, requirements: Mapping[str, RequiredOutput]) -> TaskLimits:
    """Return `limits`, raised by `raise_output_limits` for every split. Raise InputError if they still do not fit."""
    for required in requirements.values():
        limits = raise_output_limits(limits, required)
    check_output_limits(limits, requirements)
    return limits
