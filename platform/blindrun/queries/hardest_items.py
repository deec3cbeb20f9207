"""The items that most of a leaderboard's top systems misclassify. The result is as secret as the ground truth."""

import json
from collections import Counter
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from blindrun.access.permissions import RequestUser, is_organiser, require_permission
from blindrun.isolation.calls import run_with_truth
from blindrun.isolation.operations import get_gold_labels
from blindrun.models import Phase, Run, Track
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.runs.scoring import open_predictions
from blindrun.storage import blobs
from blindrun_tasks.comparing import mistakes
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import read_feed
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, TRUTH_FILE

MAX_SYSTEMS, MIN_SYSTEMS, MAX_PREDICTIONS = 30, 3, 1_000_000
MAX_ITEMS, MAX_CHARACTERS = 100, 3000


class HardItem(NamedTuple):
    id: str
    label: str
    text: str
    error_count: int


class HardestItems(NamedTuple):
    system_count: int
    items: list[HardItem]


def find_hardest_items(user: RequestUser, phase: Phase, track: Track) -> HardestItems:
    """Return the most often misclassified items of `track` in `phase`. `user` must be an organiser.

    Each system's predictions are read again, so MAX_SYSTEMS and MAX_PREDICTIONS limit the number of systems.
    """
    require_permission(user, is_organiser, phase.task)
    revision = phase.split.revision
    leaderboard = load_leaderboard(user, phase, track)
    top_score_ids = [ranked_score.score_id for ranked_score in leaderboard.ranked_scores if ranked_score.rank][
        :MAX_SYSTEMS
    ]
    entries = leaderboard.leaderboard_entries.filter(pk__in=top_score_ids, score__truth=revision.truth).select_related(
        "run__submission"
    )
    if not phase.task.spec.get_track(track.name).kind_declaration.has_item_outcomes or not (
        top_entries := sorted(entries, key=lambda entry: top_score_ids.index(entry.pk))
    ):
        return HardestItems(0, [])
    max_system_count = max(MIN_SYSTEMS, MAX_PREDICTIONS // max(top_entries[0].item_count, 1))
    runs = tuple((entry.run, entry.run.predictions) for entry in top_entries[:max_system_count])
    return _count_errors(track, runs, revision.truth, revision.inputs)


@lru_cache(maxsize=16)
def _count_errors(
    track: Track, runs: tuple[tuple[Run, str], ...], truth_digest: str, inputs_digest: str
) -> HardestItems:
    """Count the errors of `runs`, each paired with its predictions digest so that the digest is in the cache key."""
    spec, system_count = track.task.spec, 0
    error_counts: Counter[str] = Counter()
    for run, _ in runs:
        # A file that was scored can be unreadable now, if the admin has lowered a limit.
        with open_predictions(run) as predictions, suppress(InputError):
            find_mistakes = partial(mistakes, predictions=predictions, track=track.name)
            error_counts.update(run_with_truth(find_mistakes, spec, truth_digest, file_name=predictions.name))
            system_count += 1
    item_ids = sorted(error_counts, key=lambda item_id: (-error_counts[item_id], item_id))[:MAX_ITEMS]
    get_labels = partial(get_gold_labels, track=track.name, item_ids=item_ids)
    texts, labels = (
        _read_texts(inputs_digest, set(item_ids)),
        run_with_truth(get_labels, spec, truth_digest, file_name=TRUTH_FILE),
    )
    items = [
        HardItem(item_id, label, texts.get(item_id, "")[:MAX_CHARACTERS], error_counts[item_id])
        for item_id, label in zip(item_ids, labels, strict=True)
    ]
    return HardestItems(system_count, items)


def _read_texts(inputs_digest: str, item_ids: set[str]) -> dict[str, str]:
    """Return the text of each of `item_ids` from the input archive `inputs_digest`."""
    with blobs.open_unzipped(inputs_digest) as directory:
        if not (directory / ITEMS_FILE).exists():
            return {
                path.stem: "\n".join(read_feed(path)[1]) for path in directory.glob("*/*.xml") if path.stem in item_ids
            }
        with (directory / ITEMS_FILE).open("rb") as lines:
            items = (json.loads(line) for line in lines if line.strip())
            return {str(item["id"]): str(item.get("text", "")) for item in items if str(item["id"]) in item_ids}
