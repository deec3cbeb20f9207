import io
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from blindrun.core.schemas.leaderboards import LeaderboardPage
from blindrun.models import DeadlineExtension, FailureCause, Submission, Task
from blindrun.services.runs import scoring
from blindrun_runners.job import ExitStatus
from blindrun_tasks.bundle import pack_bundle
from tests.support import bundles
from tests.support.api import create_api_client

TASK_PATH = "tasks/yes-no"
OCTET_STREAM = "application/octet-stream"


@pytest.fixture
def owner(scenario):
    return create_api_client(scenario.owner)


def build_submission_body(scenario, **fields):
    return {"sha256": scenario.image.archive, "size": scenario.image.size, "command": "run", **fields}


def test_token_secret_is_returned_once_and_revocation_disables_it(scenario, owner, client):
    headers = {"Authorization": f"Bearer {owner.send_json('post', 'tokens', {'name': 'ci'}).json()['token']}"}
    assert client.get("/api/me", headers=headers).json()["teams"] == {"yes-no": "Owners"}
    newest = owner.get("/api/tokens").json()[0]
    assert newest.keys() == {"id", "name", "created_at", "last_used_at"}
    assert create_api_client(scenario.other_user).delete(f"/api/tokens/{newest['id']}").status_code == 404
    assert owner.delete(f"/api/tokens/{newest['id']}").status_code == 204
    assert client.get("/api/tasks", headers=headers).status_code == 401


def test_task_includes_callers_deadline_and_quota(scenario, owner, client):
    deadline = timezone.now().replace(microsecond=0)
    scenario.update_phase(closes_at=deadline)
    DeadlineExtension.objects.create(team=scenario.team, phase=scenario.phase, closes_at=deadline + timedelta(days=1))
    scenario.submit()
    window = owner.get(f"/api/{TASK_PATH}").json()["phases"][0]["yours"]
    assert window["closes_at"] == f"{deadline + timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"
    assert window["quota_left"] == 9
    assert client.get(f"/api/{TASK_PATH}").json()["phases"][0]["yours"] is None
    Task.objects.update(published=False)
    assert client.get("/api/tasks").json() == []
    assert client.get(f"/api/{TASK_PATH}").status_code == 404


def test_team_can_be_created_updated_left_and_joined(scenario):
    Task.objects.update(terms="Be kind.")
    outsider, other_user = create_api_client(scenario.non_member), create_api_client(scenario.other_user)
    assert "terms" in outsider.send_json("post", f"{TASK_PATH}/team", {"name": "New"}).json()["detail"]
    outsider.send_json("post", f"{TASK_PATH}/team", {"name": "New\0", "affiliation": "Lab", "accepts_terms": True})
    team = outsider.send_json("patch", f"{TASK_PATH}/team", {"paper_url": "https://example.org/p"}).json()
    assert team["name"] == "New\ufffd"
    assert team["affiliation"] == "Lab"
    assert team["paper_url"] == "https://example.org/p"
    assert "terms" in other_user.get(f"/api/{TASK_PATH}/data/train.zip").json()["detail"]
    assert other_user.send_json("post", f"{TASK_PATH}/team/terms").json()["terms_accepted"]
    assert other_user.get(f"/api/{TASK_PATH}/data/train.zip").status_code == 200
    assert other_user.get(f"/api/{TASK_PATH}/data/test/truth.zip").status_code == 404
    link = outsider.send_json("post", f"{TASK_PATH}/team/invitations", {"email": scenario.other_user.email}).json()[
        "url"
    ]
    scenario.other_team.storage_charges.all().delete()
    assert other_user.send_json("post", f"{TASK_PATH}/team/leave").status_code == 204
    joined = other_user.send_json("post", f"invitations/{link.split('/')[-2]}", {"accepts_terms": True}).json()
    assert joined["members"] == [scenario.non_member.email, scenario.other_user.email]
    assert joined["invitations"] == []


def test_idempotency_key_returns_same_submission_with_quota_exhausted(scenario, owner):
    scenario.update_phase(quota=1)
    responses = [
        owner.send_json(
            "post", f"{TASK_PATH}/submissions", build_submission_body(scenario, idempotency_key="k", phase="TEST")
        )
        for _ in "12"
    ]
    assert responses[0].json() == responses[1].json()
    assert responses[0].json()["runs"][0]["queue_position"] == 1
    admission = owner.get(f"/api/{TASK_PATH}/admission?idempotency_key=k").json()
    assert admission["admitted"] is False
    assert admission["submission"] == Submission.objects.get().pk
    assert owner.send_json("post", f"submissions/{admission['submission']}/cancel").json()["status"] == "cancelled"
    assert owner.get(f"/api/{TASK_PATH}/admission").json()["admitted"]
    assert not owner.get(f"/api/{TASK_PATH}/admission?size={2**60}").json()["admitted"]


def test_admission_lists_retryable_archives_in_grace_period(scenario, owner):
    first = scenario.submit()
    scenario.process_next_run(ending=ExitStatus.CRASHED, exit_code=1, log="oops")
    scenario.update_phase(closes_at=timezone.now())
    admission = owner.get(f"/api/{TASK_PATH}/admission").json()
    assert admission["admitted"] is False
    assert admission["second_tries"] == [scenario.image.archive]
    (image,) = owner.get(f"/api/{TASK_PATH}/images", {"image_id": scenario.image.image_id}).json()
    before = owner.get(f"/api/submissions/{first.pk}").json()
    assert before["runs"][0]["log"] == "oops"
    assert image["sha256"] == scenario.image.archive
    assert (
        owner.send_json("post", f"{TASK_PATH}/submissions", build_submission_body(scenario)).json()["entered_at"]
        == before["entered_at"]
    )


def test_predictions_are_scored_and_shown_only_after_release(scenario, owner, client):
    scenario.update_phase(accepts="both")
    submission = owner.post(
        f"/api/{TASK_PATH}/predictions?filename=p.jsonl", bundles.format_predictions("test"), OCTET_STREAM
    ).json()
    scoring.score_run(own_run_id := submission["runs"][0]["id"])
    scenario.submit_as_other_team()
    other_run_id = scenario.process_submission(error_count=100).pk
    assert owner.send_json("put", f"submissions/{submission['id']}/final", {"final": True}).json()["chosen_as_final"]
    assert owner.get(f"/api/runs/{own_run_id}").json()["results"] == []
    assert owner.get(f"/api/{TASK_PATH}/leaderboard").json()["rows"] == []
    assert [run["id"] for run in owner.get(f"/api/{TASK_PATH}/runs").json()["runs"]] == [own_run_id]
    assert len(create_api_client(scenario.organiser).get(f"/api/{TASK_PATH}/runs?phase=test").json()["runs"]) == 3
    assert client.get(f"/api/runs/{own_run_id}/compare/{other_run_id}").status_code == 404
    scenario.update_phase(released=True)
    leaderboard = client.get(f"/api/{TASK_PATH}/leaderboard").json()
    assert LeaderboardPage.model_validate(leaderboard).model_dump(exclude_unset=True) == leaderboard
    assert [(row["rank"], row["team"]) for row in leaderboard["rows"]] == [(1, "Owners"), (2, "Rivals")]
    comparison = client.get(f"/api/runs/{own_run_id}/compare/{other_run_id}").json()
    assert comparison["metrics"]["macro_f1"]["difference"]["value"] == 0.25


def test_pushed_task_is_draft_that_only_organiser_can_update(scenario, owner, bundle, tmp_path):
    pack_bundle(bundle, tmp_path / "b.zip")
    organiser, bundle_bytes = create_api_client(scenario.organiser), (tmp_path / "b.zip").read_bytes()
    assert owner.post("/api/tasks", bundle_bytes, OCTET_STREAM).status_code == 403
    assert owner.put(f"/api/{TASK_PATH}/bundle", bundle_bytes, OCTET_STREAM).status_code == 404
    assert organiser.post("/api/tasks", bundle_bytes, OCTET_STREAM).json()["slug"] == "yes-or-no"
    task = Task.objects.get(slug="yes-or-no")
    assert task.published is False
    assert task.phases.get().released is False
    pack_bundle(bundles.write_bundle(tmp_path / "new", title="Renamed"), tmp_path / "b.zip")
    updated = organiser.put("/api/tasks/yes-or-no/bundle", (tmp_path / "b.zip").read_bytes(), OCTET_STREAM)
    assert updated.json()["title"] == "Renamed"


def test_starter_kit_is_identical_for_organiser_and_participant(scenario, owner):
    kits = [
        api_client.get(f"/api/{TASK_PATH}/data/starter-kit.zip").getvalue()
        for api_client in (owner, create_api_client(scenario.organiser))
    ]
    assert kits[0] == kits[1]
    with zipfile.ZipFile(io.BytesIO(kits[0])) as kit:
        assert "bundle/splits/smoke/truth.jsonl" in kit.namelist()
        assert not any(bundles.SECRET.encode() in kit.read(name) for name in kit.namelist())


def test_invalid_request_returns_status_and_sentence(scenario, owner, client):
    requests = [
        (404, "get", "nowhere", None),
        (404, "get", f"submissions/{10**30}", None),
        (404, "delete", f"tokens/{10**30}", None),
        (404, "get", f"{TASK_PATH}/leaderboard?phase=%00", None),
        (400, "get", f"{TASK_PATH}/leaderboard?track=%00", None),
        (422, "get", f"{TASK_PATH}/runs?before=x", None),
        (405, "delete", TASK_PATH, None),
        (400, "post", "tokens", "{"),
        (422, "post", "tokens", {"name": ""}),
        (422, "patch", f"{TASK_PATH}/team", {"paper_url": "javascript:1"}),
        (422, "post", f"{TASK_PATH}/team/invitations", {"email": "nobody"}),
        (422, "post", f"{TASK_PATH}/submissions", build_submission_body(scenario, name="x" * 81)),
        (422, "post", f"{TASK_PATH}/submissions", build_submission_body(scenario, comand="typo")),
        (400, "post", f"{TASK_PATH}/submissions", build_submission_body(scenario, sha256="\0")),
        (400, "post", f"{TASK_PATH}/submissions", build_submission_body(scenario, sha256="a" * 64, size=10**30)),
        (400, "post", f"{TASK_PATH}/predictions?filename=p.csv", "id,label"),
    ]
    for status, method, path, body in requests:
        response = owner.send_json(method, path, body)
        assert response.status_code == status, path
        assert response.json()["detail"][-1] == ".", path
    assert owner.get(f"/api/{TASK_PATH}/admission?sha256=%00&idempotency_key=%00").status_code == 200
    assert (
        f"/api/{TASK_PATH.replace('yes-no', '{slug}')}/leaderboard" in client.get("/api/openapi.json").json()["paths"]
    )


def test_unauthenticated_request_body_is_not_read(scenario, client):
    class UnreadableStream(io.RawIOBase):
        def read(self, size=-1):
            raise AssertionError("The body was read.")

    for path in ("tasks", "tokens", f"{TASK_PATH}/predictions?filename=p", f"{TASK_PATH}/submissions"):
        response = client.post(f"/api/{path}", {"a": "b"}, **{"wsgi.input": UnreadableStream()})
        assert response.status_code == 401


def test_failure_status_values_are_stable():
    """The API sends these labels as `status`, and the client and the templates compare them."""
    assert FailureCause.labels == [value.replace("_", " ") for value in FailureCause.values]
