"""Building the files of results versions, in an export job.

Every score and test is read as an anonymous user, so a version has only what the leak budget already counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from importlib import metadata
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.db import transaction

from blindrun.access.visibility import Disclosure
from blindrun.core.schemas.results import Estimate
from blindrun.core.schemas.results_versions import (
    ARCHIVE_ZIP,
    CITATION_BIB,
    RESULTS_CSV,
    RESULTS_JSON,
    FinalRun,
    PairedTest,
    ResultsDocument,
    TrackResults,
)
from blindrun.export import citation
from blindrun.export.checksums import write_checksums
from blindrun.export.spreadsheets import encode_csv
from blindrun.models import Phase, ResultsVersion, Run, Track
from blindrun.models.runs import ACTIVE_STATES
from blindrun.queries.comparison import compare_runs
from blindrun.queries.leaderboard import Leaderboard, load_leaderboard
from blindrun.services.runs.ties import refresh_ties
from blindrun.services.submissions.details import get_details
from blindrun.services.tasks.creation import lock_task
from blindrun.services.tasks.results_versions import compute_results_fingerprint
from blindrun.storage import blobs

_RUN_COLUMNS = [name for name in FinalRun.model_fields if name not in ("metrics", "against_first")]
_ESTIMATE_SUFFIXES = ("", "_low", "_high")
_TEST_COLUMNS = ("p_value", "p_value_at_most", "distinguishable")


def build_version(version_id: int) -> bool:
    """Build the files of a requested version. Return False if it must wait, as while its leaderboard is changing."""
    pending = ResultsVersion.objects.filter(pk=version_id, files__isnull=True, withdrawn_at=None)
    if (version := pending.select_related("phase__task", "phase__split").first()) is None:
        return True
    fingerprint = compute_results_fingerprint(version.phase)
    if not (version.phase.task.published and _is_final(version.phase_id, fingerprint)):
        return False
    try:
        files = _store_files(version)
    except Exception:
        if _is_final(version.phase_id, fingerprint):
            raise
        return False
    with transaction.atomic():
        lock_task(version.phase.task)
        is_final = bool(files) and _is_final(version.phase_id, fingerprint)
        return is_final and bool(pending.update(files=files, fingerprint=fingerprint))


def _is_final(phase_id: int, fingerprint: str) -> bool:
    """Return whether the phase is published, still has `fingerprint`, and has no active run that could change it."""
    phase = Phase.objects.select_related("split").get(pk=phase_id)
    active_runs = phase.runs.filter(state__in=ACTIVE_STATES, submission__late=False, team__is_trial=False)
    return phase.published and not active_runs.exists() and compute_results_fingerprint(phase) == fingerprint


def _store_files(version: ResultsVersion) -> dict[str, str] | None:
    """Store the files of `version` and return their digests, or None if its tie marks are not available yet."""
    phase, leaderboards = version.phase, []
    for track in phase.task.tracks.all():
        refresh_ties(phase.pk, track)
        leaderboards.append(load_leaderboard(AnonymousUser(), phase, track, view="finals"))
    if any(leaderboard.awaits_ties for leaderboard in leaderboards):
        return None
    document = ResultsDocument(
        **{field: getattr(version, field) for field in ("title", "created_at", "authors", "licence", "doi")},
        url=settings.SITE_URL + version.get_absolute_url(),
        version=version.number,
        task=phase.task.slug,
        phase=phase.name,
        split=phase.split.name,
        level=leaderboards[0].disclosure.level,
        blindrun=metadata.version("blindrun"),
        tracks=[_build_track_results(leaderboard) for leaderboard in leaderboards],
    )
    slice_rows = [row for leaderboard in leaderboards for row in _generate_slice_rows(leaderboard)]
    with blobs.create_scratch_directory() as root:
        _write_files(document, slice_rows, root)
        files = {name: blobs.store_blob(root / name) for name in (RESULTS_JSON, RESULTS_CSV, CITATION_BIB)}
        return files | {ARCHIVE_ZIP: blobs.store_zip(root, root.iterdir())}


def _write_files(document: ResultsDocument, slice_rows: list[Sequence[object]], root: Path) -> None:
    texts = {
        RESULTS_JSON: document.model_dump_json(indent=1) + "\n",
        CITATION_BIB: citation.render_bibtex(document, publisher=settings.SITE_NAME),
        ".zenodo.json": citation.render_zenodo_metadata(document),
        "README.md": citation.render_readme(document, has_slices=bool(slice_rows)),
    }
    for name, text in texts.items():
        (root / name).write_bytes(text.encode())
    (root / RESULTS_CSV).write_bytes(encode_csv(_generate_result_rows(document)))
    if slice_rows:
        header = ["track", "team", "run", "slice", "metric", "value", "low", "high"]
        (root / "slices.csv").write_bytes(encode_csv([header, *slice_rows]))
    write_checksums(root)


def _build_track_results(leaderboard: Leaderboard) -> TrackResults:
    phase, track = leaderboard.phase, leaderboard.track
    rows = [row for row in leaderboard.load_rows() if not row.late]
    related = ("team", "submission__image", "submission__details", "submission__origin__details")
    runs = Run.objects.select_related(*related).in_bulk([row.run for row in rows])
    for run in runs.values():
        run.task, run.phase = phase.task, phase
    first_run = next((runs[row.run] for row in rows if row.rank == 1), None)
    final_runs = []
    for row in rows:
        run = runs[row.run]
        final_runs.append(
            FinalRun(
                **{field: getattr(row, field) for field in FinalRun.model_fields if hasattr(row, field)},
                **get_details(run.submission).model_dump(),
                affiliation=run.team.affiliation,
                image_sha256=run.submission.image.archive if run.submission.image else "",
                predictions_sha256=run.predictions if leaderboard.disclosure is Disclosure.OPEN else "",
                against_first=_test_against_first(run, first_run, track),
            )
        )
    return TrackResults(
        name=track.name,
        title=track.title,
        metrics=leaderboard.metrics,
        better={metric: leaderboard.get_direction(metric) for metric in leaderboard.metrics},
        rows=final_runs,
    )


def _test_against_first(run: Run, first_run: Run | None, track: Track) -> PairedTest | None:
    # A run that could not be rescored keeps its score on an earlier truth.
    if first_run is None or run == first_run or run.truth != first_run.truth:
        return None
    test = compare_runs(AnonymousUser(), run, first_run, track, ranking_only=True).metrics.get(track.metrics[0])
    return PairedTest.model_validate(test, from_attributes=True) if test else None


def _generate_result_rows(document: ResultsDocument) -> Iterator[Sequence[object]]:
    metrics = list(dict.fromkeys(metric for track in document.tracks for metric in track.metrics))
    estimate_columns = [name + suffix for name in (*metrics, "difference_from_first") for suffix in _ESTIMATE_SUFFIXES]
    yield ["track", *_RUN_COLUMNS, *estimate_columns, *_TEST_COLUMNS]
    for track in document.tracks:
        for row in track.rows:
            test = row.against_first
            estimates = [*map(row.metrics.get, metrics), test and test.difference]
            yield [
                track.name,
                *(getattr(row, column) for column in _RUN_COLUMNS),
                *(number for estimate in estimates for number in astuple(estimate or Estimate())),
                *(test and getattr(test, column) for column in _TEST_COLUMNS),
            ]


def _generate_slice_rows(leaderboard: Leaderboard) -> Iterator[Sequence[object]]:
    if not leaderboard.score_filter.shows_slices:
        return
    entries = leaderboard.leaderboard_entries.filter(late=False).order_by("run")
    for team, run, detail in entries.values_list("team__name", "run", "score__detail__data").iterator(100):
        for name, estimates in leaderboard.score_filter.filter_slices(detail).items():
            for metric, estimate in sorted(estimates.items()):
                yield [leaderboard.track.name, team, run, name, metric, *astuple(estimate)]
