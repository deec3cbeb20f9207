"""Responses stay small at the stated limits, and the complete data stays reachable."""

import re

import pytest

from blindrun.models import Announcement, Attempt, AuditEntry, Score, ScoreDetail, Task
from tests.support.api import create_api_client
from tests.support.bulk_data import add_bulk_teams

KB = 1000
LABELS = [f"label-{index}" for index in range(1000)]


def get_bounded(client, path, max_bytes):
    response = client.get(path)
    assert response.status_code == 200
    assert len(response.content) < max_bytes, path
    return response


@pytest.fixture
def run(scenario, client):
    """A finished hidden run, with `client` signed in as the organiser."""
    scenario.submit()
    client.force_login(scenario.organiser)
    return scenario.process_submission()


def set_slices(task, run, slicings, names):
    Task.objects.update(spec_data=task.spec_data | {"slices": slicings})
    detail = ScoreDetail.objects.get(score__run=run)
    detail.data["slices"] = dict.fromkeys(names, Score.objects.get(run=run).metrics)
    detail.data["sizes"] |= {name: {"items": 100, "groups": 100} for name in names}
    detail.save()


def test_run_with_1000_labels(scenario, client, run):
    spec = scenario.task.spec_data
    spec["labels"] = spec["tracks"][0]["labels"] = ["no", "yes", *LABELS[2:]]
    Task.objects.update(spec_data=spec)
    detail = ScoreDetail.objects.get(score__run=run)
    counts = [[1] * 1000 for _ in LABELS]
    counts[700][900] = 4321
    detail.data["confusion"] = {"labels": LABELS, "counts": counts}
    detail.save()
    page = get_bounded(client, f"/runs/{run.pk}/", 50 * KB).text
    assert re.search(r"label-700</th><td>label-900</td><td[^>]*>4,321<", page)
    assert get_bounded(client, f"/api/runs/{run.pk}", 10 * KB).json()["results"][0]["details_omitted"]
    get_bounded(client, f"/api/submissions/{run.submission_id}", 10 * KB)
    download_url = re.search(r'href="(/api/runs/[^"]+)" download', page)[1]
    assert client.get(download_url).json()["results"][0]["confusion"]["counts"] == counts


def test_run_and_leaderboard_with_10000_slices(scenario, client, run):
    """The two-field slicing would be a heat map of 4 million cells."""
    names = [f"{field}={index}" for field in "abcd" for index in range(2000)]
    set_slices(scenario.task, run, [*"abcd", "x,y"], [*names, *(f"x={index},y={index}" for index in range(2000))])
    assert "Page 1 of 50" in get_bounded(client, f"/runs/{run.pk}/", 300 * KB).text
    assert ">999, 999<" in get_bounded(client, f"/runs/{run.pk}/?page=50", 300 * KB).text
    get_bounded(client, f"/api/runs/{run.pk}", 10 * KB)
    track = scenario.task.tracks.get().name
    assert len(client.get(f"/api/runs/{run.pk}?track={track}").json()["results"][0]["slices"]) == 10_000
    assert "More slices" in get_bounded(client, "/tasks/yes-no/leaderboard/", 100 * KB).text
    assert "x=999,y=999" in get_bounded(client, "/tasks/yes-no/leaderboard/?slice_page=17", 100 * KB).text
    leaderboard = get_bounded(client, "/api/tasks/yes-no/leaderboard?slice_offset=9000", 50 * KB).json()
    assert leaderboard["slices"][-1] == "x=999,y=999"


def test_run_with_many_long_logs(scenario, client, run):
    log = "first" + "<" * 2**20 + "last"
    Attempt.objects.update(log=log)
    Attempt.objects.bulk_create(Attempt(run=run, number=n, worker=scenario.worker, log=log) for n in range(2, 14))
    assert "last" in get_bounded(client, f"/tasks/yes-no/organise/runs/{run.pk}/", 900 * KB).text
    page = get_bounded(client, f"/submissions/{run.submission_id}/", 200 * KB).text
    assert f"/api/runs/{run.pk}/log" in page
    get_bounded(client, f"/api/runs/{run.pk}", 1300 * KB)
    assert client.get(f"/api/runs/{run.pk}/log").getvalue().decode().count(log) == 13
    owner, smoke_run = create_api_client(scenario.owner), run.submission.runs.first()
    assert owner.get(f"/api/runs/{smoke_run.pk}/log").getvalue().decode() == log
    assert owner.get(f"/api/runs/{run.pk}/log").status_code == 404


def test_task_with_many_teams(scenario, client):
    add_bulk_teams(scenario.phase, team_count=1100, submissions_per_team=1)
    client.force_login(scenario.organiser)
    for path in ("leaderboard/", "leaderboard/progress/", "organise/teams/", "organise/runs/"):
        get_bounded(client, f"/tasks/yes-no/{path}", 200 * KB)
    leaderboards = [
        get_bounded(client, f"/api/tasks/yes-no/leaderboard?offset={n}", 700 * KB).json() for n in (0, 1000)
    ]
    assert [len(leaderboard["rows"]) for leaderboard in leaderboards] == [1000, 100]
    assert (
        len({row["team"] for leaderboard in leaderboards for row in leaderboard["rows"]})
        == leaderboards[0]["row_count"]
    )


def test_many_tasks_announcements_and_audit_entries(scenario, client):
    task = scenario.task
    Announcement.objects.bulk_create(Announcement(task=task, title=f"No. {n}", body="a" * 20_000) for n in range(60))
    AuditEntry.objects.bulk_create(
        AuditEntry(task=task, actor=scenario.organiser, action="a" * 2000) for _ in range(200)
    )
    Task.objects.bulk_create(Task(slug=f"task-{n}", published=True, spec_data=task.spec_data) for n in range(1000))
    client.force_login(scenario.organiser)
    for path in ("/", "/tasks/yes-no/", "/tasks/yes-no/organise/log/"):
        assert "Page 1 of" in get_bounded(client, path, 250 * KB).text
    assert "No. 0<" in client.get("/tasks/yes-no/?page=6").text
    for path, page_size, total in (("tasks", 1000, 1001), ("tasks/yes-no/announcements", 50, 60)):
        pages = [client.get(f"/api/{path}?offset={offset}").json() for offset in (0, page_size)]
        assert [len(page) for page in pages] == [page_size, total - page_size]
    assert client.get("/api/tasks?offset=-1").status_code in (400, 422)
