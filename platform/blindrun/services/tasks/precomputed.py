"""A bundle's precomputed predictions on the site: storing them, and submitting the current ones for scoring.

Their submissions are derived data. `sync_submissions` creates and deletes them, so none blocks a change of the task.
Callers that write to the database hold the task's lock.
"""

import uuid
from collections.abc import Iterable

from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from blindrun.models import Phase, PrecomputedResult, Run, RunState, Split, Submission, Task, Team
from blindrun.models.workers import DEFAULT_RESOURCE_CLASS
from blindrun.services.runs.leaderboard_entries import refresh_leaderboard_entries
from blindrun.services.runs.rescoring import rescore_runs
from blindrun.services.teams.membership import lock_team
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import format_count
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.writers import write_text
from blindrun_tasks.precomputed import (
    MANIFEST_FILE,
    OUTPUT_DIRECTORY,
    Manifest,
    get_predictions_directory,
    list_precomputed,
)
from blindrun_tasks.spec.bundle_layout import Bundle

PREDICTIONS_NAME = "output.zip"
type ResultsBySplit = dict[str, list[PrecomputedResult]]


def store_precomputed(bundle: Bundle) -> ResultsBySplit:
    """Store the predictions of the validated `bundle`. Return their unsaved records, for each of its splits."""
    results: ResultsBySplit = {name: [] for name in bundle.spec.splits}
    for predictions in list_precomputed(bundle):
        directory = predictions.output_directory
        results[predictions.split].append(
            PrecomputedResult(
                name=predictions.baseline.name,
                predictions=blobs.store_zip(directory, list_visible_files(directory)),
                manifest=predictions.manifest.model_dump(mode="json"),
                mismatch=predictions.mismatch or "",
            )
        )
    return results


def write_precomputed(bundle: Bundle, splits: list[Split]) -> None:
    """Write the stored predictions for `splits` into `bundle`, including the stale ones."""
    for result in PrecomputedResult.objects.filter(split__in=splits).select_related("split"):
        directory = get_predictions_directory(bundle, result.name, result.split.name)
        blobs.extract_zip(result.predictions, directory / OUTPUT_DIRECTORY)
        manifest = Manifest.model_validate(result.manifest)
        write_text(directory / MANIFEST_FILE, [manifest.model_dump_json(indent=2), "\n"])


def save_precomputed(task: Task, results: ResultsBySplit) -> list[str]:
    """Replace the predictions of the splits in `results`, and update the leaderboards. Return the changes.

    The predictions of the other splits of `task` are checked against its current baselines.
    """
    baselines = {baseline.name: baseline for baseline in task.spec.baselines}
    new_results = {}
    for split in task.splits.filter(name__in=results):
        for result in results[split.name]:
            result.split = split
            new_results[split.pk, result.name, result.predictions] = result
    retained, removed_ids = [], []
    for result in PrecomputedResult.objects.filter(split__task=task).select_related("split"):
        if new_result := new_results.pop((result.split_id, result.name, result.predictions), None):
            result.manifest, result.mismatch = new_result.manifest, new_result.mismatch
        elif result.split.name not in results and result.name in baselines:
            manifest = Manifest.model_validate(result.manifest)
            mismatch = manifest.find_baseline_mismatch(baselines[result.name], task.spec.positives)
            result.mismatch = mismatch or result.mismatch
        else:
            removed_ids.append(result.pk)
            continue
        retained.append(result)
    removed_count = delete_submissions(Submission.objects.filter(precomputed__in=removed_ids))
    PrecomputedResult.objects.filter(pk__in=removed_ids).delete()
    PrecomputedResult.objects.bulk_update(retained, ["manifest", "mismatch"])
    PrecomputedResult.objects.bulk_create(new_results.values())
    stale_count, added_count = sync_submissions(task)
    counts = {"Removed": removed_count + stale_count, "Scoring": added_count}
    return [f"{verb} {format_count(count, 'precomputed result')}." for verb, count in counts.items() if count]


def sync_submissions(task: Task) -> tuple[int, int]:
    """Give each phase of `task` one submission for each current result on its split, and no other precomputed one.

    Return the numbers of deleted and created submissions. Scoring is only queued.
    """
    commands = {baseline.name: baseline.build_command(task.spec.positives) for baseline in task.spec.baselines}
    submissions = Submission.objects.filter(phase__task=task, precomputed__isnull=False)
    current_runs = Run.objects.filter(
        submission=OuterRef("pk"), revision__inputs=OuterRef("phase__split__revision__inputs")
    )
    # Later training data does not change published results, whose rows show their version.
    is_final = Q(Exists(current_runs.filter(data_version__lt=task.data_version))) & (
        Q(phase__published=True) | Q(phase__split__retired=True)
    )
    is_current = Q(
        Exists(current_runs),
        Q(precomputed__mismatch="") | is_final,
        precomputed__split=F("phase__split"),
        baseline_command__in=commands.values(),
    )
    deleted_count = delete_submissions(submissions.exclude(pk__in=submissions.filter(is_current).values("pk")))
    if task.data_version > 1:  # these predictions also match the current version
        runs = Run.objects.filter(submission__in=submissions.filter(precomputed__mismatch=""))
        revisions = Phase.objects.filter(pk=OuterRef("phase")).values("split__revision")
        runs.filter(data_version__lt=task.data_version).update(
            data_version=task.data_version, revision=Subquery(revisions)
        )
    submitted = set(submissions.values_list("phase", "precomputed"))
    results = list(PrecomputedResult.objects.filter(split__task=task, mismatch=""))
    created_count = 0
    for phase in task.phases.filter(split__in={result.split_id for result in results}).select_related(
        "split__revision"
    ):
        if missing := [
            result for result in results if result.split_id == phase.split_id and (phase.pk, result.pk) not in submitted
        ]:
            _submit_results(phase, missing, commands)
            created_count += len(missing)
    return deleted_count, created_count


def delete_submissions(submissions: QuerySet[Submission]) -> int:
    """Delete the precomputed ones of `submissions`, with their runs and scores. Return their number."""
    records = list(submissions.exclude(precomputed=None).order_by("team").values_list("id", "team", "phase"))
    for _, team_id, _ in records:
        lock_team(team_id)
    Submission.objects.filter(pk__in=[submission_id for submission_id, _, _ in records]).delete()
    for _, team_id, phase_id in records:
        refresh_leaderboard_entries(team_id, phase_id)
    return len(records)


def get_baseline_teams(task_id: int, names: Iterable[str]) -> dict[str, Team]:
    """Return the baseline team for each of `names`, and create those that are missing."""
    new_teams = {name: Team(task_id=task_id, name=name, is_baseline=True) for name in names}
    Team.objects.bulk_create(new_teams.values(), ignore_conflicts=True)
    teams = {team.name.lower(): team for team in Team.objects.filter(task=task_id, is_baseline=True)}
    return {name: teams[name.lower()] for name in new_teams}


def _submit_results(phase: Phase, results: list[PrecomputedResult], commands: dict[str, str]) -> None:
    """Queue the scoring of `results` in `phase`. This runs in a request, so its query count is constant."""
    teams, revision = get_baseline_teams(phase.task_id, (result.name for result in results)), phase.split.revision
    submissions = Submission.objects.bulk_create(
        Submission(
            kind=Submission.Kind.PREDICTIONS,
            team=teams[result.name],
            phase=phase,
            name=result.name,
            precomputed=result,
            baseline_command=commands[result.name],
            predictions=result.predictions,
            predictions_name=PREDICTIONS_NAME,
            resource_class_id=DEFAULT_RESOURCE_CLASS,
            idempotency_key=uuid.uuid4().hex,
            entered_at=timezone.now(),
        )
        for result in results
    )
    Run.objects.bulk_create(
        Run(
            submission=submission,
            revision=revision,
            data_version=phase.task.data_version,
            hidden=True,
            by_organiser=True,
            state=RunState.SCORING,
            predictions=submission.predictions,
            task_id=phase.task_id,
            team_id=submission.team_id,
            phase=phase,
            resource_class_id=submission.resource_class_id,
        )
        for submission in submissions
    )
    rescore_runs(Run.objects.filter(submission__in=submissions), revision.truth)
