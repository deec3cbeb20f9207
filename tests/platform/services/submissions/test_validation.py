"""Validating predictions files at upload, without disclosing the truth."""

import json

from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from blindrun.isolation import calls
from blindrun.models import FailureCause, Phase, Split, Submission
from blindrun.services.runs.scoring import score_run
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import create_team
from blindrun.services.teams.quota import get_remaining_quota
from blindrun_tasks.errors import PredictionError
from tests.support import bundles
from tests.support.api import create_api_client
from tests.support.bundles import SECRET

HEADER = "id,track,label\n"


def create_multi_track_phase(scenario, root, slug, *, track_b_indices):
    """Return a phase with shared inputs, whose track b has only the items at `track_b_indices`."""
    bundles.write_bundle(root, tracks=[{"name": "a"}, {"name": "b"}])
    for path in root.glob("splits/*/truth.jsonl"):
        rows = list(map(json.loads, path.read_text().splitlines()))
        track_b = [row | {"track": "b"} for index, row in enumerate(rows) if index in track_b_indices]
        bundles.write_lines(path, [*(row | {"track": "a"} for row in rows), *track_b])
    bundles.write_lines(root / "train/train.jsonl", (row | {"track": "a"} for row in bundles.generate_items("train")))
    return create_upload_phase(scenario, root, slug)


def create_upload_phase(scenario, root, slug):
    task = create_task(scenario.organiser, root, slug=slug, published=True, approves_teams=False)[0]
    task.phases.update(accepts=Phase.Accepts.BOTH)
    task.splits.update(inputs_downloadable=True)
    create_team(scenario.owner, task, name="Uploaders")
    return task.phases.get()


def upload_file(scenario, phase, path, content):
    """Return the message that rejects `content`, or None if it is accepted."""
    path.write_bytes(content.encode())
    try:
        submit(scenario.owner, phase.task.teams.get(name="Uploaders"), phase, PredictionsFile(path, path.name))
    except PredictionError as error:
        return str(error)
    return None


def test_multi_track_upload_response_is_independent_of_truth(scenario, tmp_path):
    phases = [
        create_multi_track_phase(scenario, tmp_path / slug, slug, track_b_indices=indices)
        for slug, indices in [("even", range(0, 400, 2)), ("odd", range(1, 300, 2))]
    ]
    for content, expected in [
        ('{"id": "x", "label": \n', "Line 1"),
        ("id,track,verdict\nx,b,maybe\n", "no column 'label'"),
        (f"{HEADER}{SECRET}-0,c,yes\n", "no track 'c'"),
        (f"{HEADER}{SECRET}-0,b,maybe\n{SECRET}-1,b,yes\n", "unknown label ('maybe')"),
        (f"{HEADER}{SECRET}-0,b,yes\n{SECRET}-0,b,no\n{SECRET}-1,b,no\n", f"1 repeated id ('{SECRET}-0')"),
        # Track a's missing ids would be reported first if the tracks were checked against the truth in turn.
        (f"{HEADER}{SECRET}-0,a,yes\n{SECRET}-0,b,maybe\n", "Track b: "),
    ]:
        even, odd = (upload_file(scenario, phase, tmp_path / "mine.csv", content) for phase in phases)
        assert even == odd
        assert expected in even
    assert not Submission.objects.exists()

    team = phases[0].task.teams.get(name="Uploaders")
    assert get_remaining_quota(team, phases[0]) == 10
    assert upload_file(scenario, phases[0], tmp_path / "mine.csv", f"{HEADER}{SECRET}-0,b,yes\nstray,b,no\n") is None
    assert get_remaining_quota(team, phases[0]) == 9


def test_evaluator_task_rejects_an_unreadable_archive_at_upload(scenario, tmp_path):
    phase = create_upload_phase(scenario, bundles.write_evaluator_bundle(tmp_path / "bundle", "tira"), "words")
    assert "not a complete zip" in upload_file(scenario, phase, tmp_path / "mine.zip", "PK\x03\x04 truncated")
    assert upload_file(scenario, phase, tmp_path / "answers.txt", "a\n") is None


def test_slow_upload_blocks_only_its_own_team(scenario, monkeypatch):
    monkeypatch.setattr(calls, "LOCK_TIMEOUT_S", 0)
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    Split.objects.update(inputs_downloadable=True)
    url, body = "/api/tasks/yes-no/predictions?filename=mine.jsonl", bundles.format_predictions("test")
    with calls.limit_concurrency(f"team-{scenario.team.pk}"):
        team_response, other_team_response = (
            create_api_client(user).post(url, body, content_type="application/octet-stream")
            for user in (scenario.owner, scenario.other_user)
        )
    assert team_response.status_code == 429
    assert team_response["Retry-After"] == "10"
    assert other_team_response.status_code == 200


def test_hidden_output_past_the_memory_limit_is_invalid_and_costs_quota(scenario, settings):
    scenario.update_phase(free_failures=0)
    scenario.submit()
    scenario.process_next_run()
    settings.MAX_SCORING_MEMORY_MB = 32
    run = scenario.process_next_run(output=json.dumps({"id": "x", "label": "yes", "padding": [0.5] * 5_000_000}))
    assert run.cause == FailureCause.INVALID_OUTPUT
    assert "limit of 32 MB of memory" in run.detail
    assert get_remaining_quota(scenario.team, scenario.phase) == 9


def test_track_of_a_submission_is_used_at_upload_and_in_scoring(scenario, tmp_path):
    phase = create_multi_track_phase(scenario, tmp_path / "task", "tracks", track_b_indices=range(0, 400, 2))
    client, body = create_api_client(scenario.owner), bundles.format_predictions("test")

    def post_predictions(query):
        url = f"/api/tasks/tracks/predictions?filename=mine.jsonl&idempotency_key=1{query}"
        return client.post(url, body, content_type="application/octet-stream").json()

    assert "several tracks" in post_predictions("")["detail"]
    assert "no track 'c'" in post_predictions("&track=c")["detail"]
    assert post_predictions("&track=B")["track"] == "b"
    assert "different parameters" in post_predictions("&track=a")["detail"]
    run = Submission.objects.get(phase=phase).runs.get()
    score_run(run.pk)
    assert list(run.scores.values_list("track__name", flat=True)) == ["b"]


def test_submit_form_offers_the_tracks(scenario, tmp_path, client):
    phase = create_multi_track_phase(scenario, tmp_path / "task", "tracks", track_b_indices=range(0, 400, 2))
    client.force_login(scenario.owner)
    url = reverse("submit", args=["tracks"])
    assert client.get(url).text.count('<option value="b">') == 2
    upload = SimpleUploadedFile("mine.jsonl", bundles.format_predictions("test").encode())
    client.post(url, {"kind": "predictions", "predictions": upload, "track": "b"})
    assert Submission.objects.get(phase=phase).track == "b"
