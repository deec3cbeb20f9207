"""Results snapshots: archives of a phase's final results, with everything needed to reproduce them offline."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from django.db import transaction
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.export.checksums import write_checksums
from blindrun.export.paper import write_paper_files
from blindrun.export.predictions import write_predictions
from blindrun.models import LeaderboardEntry, Phase, ResultsSnapshot, Score, Split, Track, User
from blindrun.models.runs import ACTIVE_STATES
from blindrun.models.tasks import SMOKE
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.audit import write_audit_entry
from blindrun.services.runs.ties import compute_fingerprint, refresh_ties
from blindrun.services.tasks.bundles import write_task_bundle
from blindrun.storage import blobs
from blindrun_tasks.formats.archives import ProgressCallback

README = """# Results snapshot

`results.json` lists every final run with its scores and digests. To reproduce a score offline:

    blindrun score bundle predictions/RUN/FILE --split {split} --track TRACK --json

Use Blindrun {version}, or another version with the same scorer. `sha256sum -c SHA256SUMS` checks the files.

**bundle/ holds the test set, its labels and its seed, and the scores are exact.**
Do not publish this archive while the test set is in use.
"""


def create_results_snapshot(
    user: User, phase: Phase, *, on_progress: ProgressCallback | None = None
) -> ResultsSnapshot:
    """Store a snapshot of `phase`. Raise RuleViolationError if its results are incomplete or change meanwhile."""
    require_permission(user, is_organiser, phase.task)
    split = Split.objects.select_related("revision").get(pk=phase.split_id)
    score_ids = get_complete_score_ids(phase, split)
    with blobs.create_scratch_directory() as root:
        _write_archive(user, phase, split, root)
        archive = blobs.store_zip(root, root.rglob("*"), on_progress=on_progress)
    with transaction.atomic():
        if get_complete_score_ids(phase, split) != score_ids:
            raise RuleViolationError("The leaderboard changed while the results snapshot was being created. Try again.")
        write_audit_entry(user, phase.task, f"Created a results snapshot of “{phase}”, with the SHA-256 {archive}.")
        return ResultsSnapshot.objects.create(phase=phase, archive=archive, fingerprint=compute_fingerprint(score_ids))


def find_superseded_snapshots(phase: Phase, snapshots: Iterable[ResultsSnapshot]) -> set[int]:
    """Return the IDs of the `snapshots` whose scores are no longer the ones that `phase` lists."""
    fingerprint = compute_fingerprint(phase.leaderboard_entries.values_list("score", flat=True))
    revised_at = phase.split.revision.created_at
    return {
        snapshot.pk
        for snapshot in snapshots
        if (snapshot.fingerprint != fingerprint if snapshot.fingerprint else snapshot.created_at < revised_at)
    }


def get_complete_score_ids(phase: Phase, split: Split) -> set[int]:
    """Return the IDs of the listed scores of `phase`.

    Raise RuleViolationError if a run is active, there is no score, or a score is not on the current truth of `split`.
    """
    if phase.runs.filter(hidden=True, state__in=ACTIVE_STATES, team__is_trial=False).exists():
        raise RuleViolationError("Some of this phase's runs have not ended. Wait for them, or stop them.")
    truths = dict(LeaderboardEntry.objects.filter(phase=phase).values_list("score", "score__truth"))
    if not truths:
        raise RuleViolationError("This phase has no results for a snapshot yet.")
    if set(truths.values()) != {split.revision.truth}:
        raise RuleViolationError(
            "Some final runs were scored against an earlier truth. Rescore or run them again first."
        )
    return set(truths)


def _write_archive(user: User, phase: Phase, split: Split, root: Path) -> None:
    task, release = phase.task, version("blindrun")
    write_task_bundle(task, [split, task.splits.get(name=SMOKE)], root / "bundle", with_evaluator=True)
    results = {
        "task": task.slug,
        "phase": phase.name,
        "split": split.name,
        "frozen_at": timezone.now().isoformat(),
        "blindrun": release,
        "evaluator": task.evaluator and {"image": task.evaluator.image, "program": task.evaluator.program or None},
        "tracks": {track.name: _export_final_runs(user, phase, track, root) for track in task.tracks.all()},
    }
    (root / "results.json").write_bytes(json.dumps(results, indent=1, ensure_ascii=False).encode())
    (root / "README.md").write_text(README.format(split=split.name, version=release))
    write_paper_files(user, phase, root / "paper")
    write_checksums(root)


def _export_final_runs(user: User, phase: Phase, track: Track, root: Path) -> list[dict[str, Any]]:
    """Write the predictions of the final runs on `track` below `root`, and return their entries for results.json."""
    refresh_ties(phase.pk, track)
    leaderboard = load_leaderboard(user, phase, track, view="finals")
    scores = Score.objects.filter(leaderboard_entry__in=leaderboard.leaderboard_entries)
    related = ("detail", "run__revision", "run__submission__image", "run__submission__precomputed")
    scores_by_run = {score.run_id: score for score in scores.select_related(*related)}
    return [
        {**asdict(row), **_export_provenance(scores_by_run[row.run], root)}
        for row in leaderboard.load_rows()
        if row.run in scores_by_run
    ]


def _export_provenance(score: Score, root: Path) -> dict[str, Any]:
    """Write the predictions of `score` below `root`, and return its details and the digests of its inputs."""
    run, image = score.run, score.run.submission.image
    digests = {
        "image_archive": image and image.archive,
        "image_id": image and image.image_id,
        "inputs": run.revision.inputs,
        "train": run.revision.train,
        "data_version": run.data_version,
        "truth": score.truth,
        "predictions": run.predictions,
    }
    return {
        **score.detail.data,
        "entered_at": run.submission.entered_at.isoformat(),
        "command": run.submission.command,
        "baseline_command": run.submission.baseline_command or None,
        "manifest": run.submission.precomputed and run.submission.precomputed.manifest,
        "file": write_predictions(run, root),
        "scorer_version": score.scorer_version,
        "digests": digests,
    }
