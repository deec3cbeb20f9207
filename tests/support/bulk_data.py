"""Bulk-inserted teams and runs with synthetic scores, for query counts and benchmarks."""

import random

from django.utils import timezone

from blindrun.models import Image, LeaderboardEntry, Run, RunState, Score, ScoreDetail, Submission, Team, TieSet
from blindrun.services.runs.ties import compute_fingerprint

SLICES = [f"lang={lang}" for lang in ("de", "en", "hr", "ru", "sq", "tr")]
SLICES += [f"{lang},domain={domain}" for lang in SLICES for domain in "abc"]
SLICES += [f"domain={domain}" for domain in "abc"]
ITEM_COUNT = 5394


def add_bulk_teams(phase, *, team_count, submissions_per_team):
    """Add `team_count` teams to the task of `phase`, and return them.

    Each submission has a scored smoke run and a scored hidden run. Each team's last one is on the leaderboard.
    """
    task, rng, now = phase.task, random.Random(team_count), timezone.now()
    track, existing_count = task.tracks.first(), task.teams.count()
    teams = Team.objects.bulk_create(
        Team(task=task, name=f"Team {existing_count + index}") for index in range(team_count)
    )
    images = Image.objects.bulk_create(
        Image(team=team, archive="0" * 64, size=1, architecture="amd64") for team in teams
    )

    def draw_metrics():
        values = {metric: rng.uniform(0.5, 0.9) for metric in track.metrics}
        return {name: {"value": value, "low": value - 0.02, "high": value + 0.02} for name, value in values.items()}

    def build_score(run):
        metrics = draw_metrics()
        value = metrics[track.metrics[0]]["value"]
        return Score(
            run=run, track=track, truth=run.truth, scorer_version=1, value=value, item_count=ITEM_COUNT, metrics=metrics
        )

    common_fields = {"phase": phase, "resource_class_id": "standard"}
    run_fields = {
        "task": task,
        "state": RunState.FINISHED,
        "revision": phase.split.revision,
        "ended_at": now,
        **common_fields,
    }
    for index in range(submissions_per_team):
        submission_fields = {
            "kind": "image",
            "name": f"Try {index}",
            "idempotency_key": str(index),
            "entered_at": now,
            **common_fields,
        }
        submissions = Submission.objects.bulk_create(
            Submission(team=image.team, image=image, **submission_fields) for image in images
        )
        runs = Run.objects.bulk_create(
            Run(
                submission=submission,
                team=submission.team,
                hidden=hidden,
                truth=phase.split.revision.truth,
                **run_fields,
            )
            for submission in submissions
            for hidden in (False, True)
        )
        scores = Score.objects.bulk_create(map(build_score, runs))

    final_scores = [score for score in scores if score.run.hidden]
    sizes = {name: {"items": 899, "groups": 899} for name in ["", *SLICES]}
    details = [{"slices": {name: draw_metrics() for name in SLICES}, "sizes": sizes} for _ in final_scores]
    ScoreDetail.objects.bulk_create(
        ScoreDetail(score=score, data=detail, slice_values=ScoreDetail.extract_slice_values(detail, track.metrics[0]))
        for score, detail in zip(final_scores, details, strict=True)
    )
    leaderboard_key = {"phase": phase, "track": track}
    usage = {"item_count": ITEM_COUNT, "runtime_s": 75.5, "peak_memory_bytes": 3 << 30}
    LeaderboardEntry.objects.bulk_create(
        LeaderboardEntry(
            score=score,
            run=score.run,
            team=score.run.team,
            submission=score.run.submission,
            value=score.value,
            **usage,
            **leaderboard_key,
        )
        for score in final_scores
    )
    leaderboard_entries = LeaderboardEntry.objects.filter(**leaderboard_key)
    tied_score_ids = list(leaderboard_entries.filter(value__gt=0.88).values_list("score", flat=True))
    tie_fields = {
        "fingerprint": compute_fingerprint(leaderboard_entries.values_list("score", flat=True)),
        "scores": tied_score_ids,
    }
    TieSet.objects.update_or_create(**leaderboard_key, defaults=tie_fields)
    return teams
