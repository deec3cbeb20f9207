"""A team's uploaded models: their upload, use, storage and deletion."""

import gzip
import hashlib
import io
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import StorageCharge, TeamModel
from blindrun.operations.backup import write_backup
from blindrun.queries.queue_position import get_run_notice
from blindrun.services.runs.mounted_models import check_team_models
from blindrun.services.sweeper import sweep_overdue_work
from blindrun.services.team_models import uploads
from blindrun.services.team_models.management import delete_model
from blindrun.services.usage import deletion
from blindrun.services.usage.limits import get_usage
from blindrun.services.workers.leases import get_leased_digests
from blindrun.storage import blobs
from blindrun.storage.cleanup import clean_storage
from blindrun_runners.job import ExitStatus
from tests.platform.services.teams.test_admission import advance_time
from tests.support.api import create_api_client
from tests.support.confirmation import post_confirmed
from tests.support.team_models import add_test_model, build_model_archive

TEAM_PATH = "tasks/yes-no/team"
ARCHIVE = gzip.compress(build_model_archive({"model/config.json": "{}", "model/weights": bytes(50_000)}))


def register(client, content=ARCHIVE, name="tuned", **fields):
    body = {"name": name, "sha256": hashlib.sha256(content).hexdigest(), "size": len(content), **fields}
    return client.send_json("post", f"{TEAM_PATH}/models", body)


def get_upload_url(content=ARCHIVE):
    return f"/api/{TEAM_PATH}/model-uploads/{hashlib.sha256(content).hexdigest()}"


def send_part(client, part, offset=0, content=ARCHIVE):
    url = f"{get_upload_url(content)}?offset={offset}"
    return client.put(url, part, content_type="application/octet-stream", CONTENT_LENGTH=str(len(part)))


@pytest.fixture
def api(scenario):
    yield create_api_client(scenario.owner)
    TeamModel.objects.all().delete()
    uploads.sweep_model_uploads()


@pytest.fixture
def get_model_bytes(scenario):
    """A function that returns by how much the team's storage has grown since the start of the test."""
    initial_bytes = get_usage(scenario.team).storage_bytes
    return lambda: get_usage(scenario.team).storage_bytes - initial_bytes


def test_upload_resumes_and_is_charged_at_its_unpacked_size(api, get_model_bytes):
    assert register(api).json()["status"] == "uploading"
    assert get_model_bytes() == len(ARCHIVE)
    assert send_part(api, ARCHIVE[:100]).json() == {"ready": False, "received": 100, "size": len(ARCHIVE)}
    assert send_part(api, b"wrong offset", 7).json()["received"] == 100
    assert "being uploaded as team/tuned" in register(api, name="copy").json()["detail"]
    assert register(api, name="team/tuned").status_code == 200
    assert api.get(get_upload_url()).json()["received"] == 100
    assert send_part(api, ARCHIVE[100:] + b"excess", 100).json()["ready"]

    assert register(api, name="copy").json()["status"] == "ready"
    copy, model = api.get(f"/api/{TEAM_PATH}/models").json()
    tar = b"".join(api.get(f"/api/{TEAM_PATH}/models/tuned/archive").streaming_content)
    assert (model["name"], model["file_count"], model["size"]) == ("team/tuned", 2, len(tar))
    assert model["revision"] == copy["revision"] == hashlib.sha256(tar).hexdigest()
    assert get_model_bytes() == len(tar) > 50_000
    assert "already has another model" in register(api, b"other").json()["detail"]


def test_digest_grants_nothing_to_another_team(scenario, api):
    model, other = add_test_model(scenario), create_api_client(scenario.other_user)
    assert other.get(f"/api/{TEAM_PATH}/models").json() == []
    assert other.delete(f"/api/{TEAM_PATH}/models/tuned").status_code == 404
    for name, digest in (("tuned", model.upload_digest), ("stored", model.revision)):
        assert other.get(f"/api/{TEAM_PATH}/model-uploads/{digest}").status_code == 404
        assert register(other, name=name, sha256=digest, size=model.size).json()["status"] == "uploading"
        assert other.get(f"/api/{TEAM_PATH}/model-uploads/{digest}").json()["received"] == 0
        assert other.get(f"/api/{TEAM_PATH}/models/{name}/archive").status_code == 404
        with pytest.raises(RuleViolationError, match="has not uploaded the model"):
            scenario.submit_as_other_team(models=[f"team/{name}"])
    scenario.submit_as_other_team()
    assignment = scenario.claim_run(supports_team_models=True)
    assert model.revision not in get_leased_digests(scenario.worker, assignment.run, assignment.attempt)


@pytest.mark.parametrize(
    ("content", "sent", "message"),
    [
        (b"no archive", b"no archive", "must be a zip, tar or tar.gz"),
        (ARCHIVE, bytes(len(ARCHIVE)), "does not match the registered digest"),
        (ARCHIVE[:-40], ARCHIVE[:-40], "not a complete zip or tar archive"),
        (*[gzip.compress(build_model_archive({"../a": "x"}))] * 2, "points outside the archive"),
        (*[gzip.compress(build_model_archive({"a": bytes(200_000)}))] * 2, "unpacks to more than 100,000 bytes"),
    ],
    ids=["format", "digest", "truncated", "path", "size"],
)
def test_invalid_archive_is_rejected_and_uses_no_storage(api, settings, get_model_bytes, content, sent, message):
    settings.MAX_MODEL_BYTES = 100_000
    register(api, content)
    for response in (send_part(api, sent, content=content), api.get(get_upload_url(content))):
        assert (response.status_code, message in response.json()["detail"]) == (400, True)
    assert message in api.get(f"/api/{TEAM_PATH}/models").json()[0]["rejection"]
    assert get_model_bytes() == 0
    register(api)
    assert send_part(api, ARCHIVE).json()["ready"]


def test_invalid_registration_is_rejected(api, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_MODELS_PER_TEAM", 1)
    register(api, b"first", name="first")
    for fields, message in [
        ({"name": "../a"}, "name must be"),
        ({"sha256": "xyz"}, "64 lower-case"),
        ({"size": 0}, "must be non-empty"),
        ({"size": 2**70}, "at most 30,000 MB"),
        ({}, "at most 1 models"),
    ]:
        assert message in register(api, **fields).json()["detail"]
    assert api.delete(f"/api/{TEAM_PATH}/models/%00").status_code == 404


def test_upload_over_storage_limit_finishes_without_being_sent_again(scenario, api, settings):
    settings.MAX_TEAM_BYTES = get_usage(scenario.team).storage_bytes + len(ARCHIVE) - 1
    assert register(api).json()["code"] == "storage_limit_reached"
    assert not TeamModel.objects.exists()
    settings.MAX_TEAM_BYTES += 1
    register(api)
    assert send_part(api, ARCHIVE).json()["code"] == "storage_limit_reached"
    settings.MAX_TEAM_BYTES += 60_000
    assert send_part(api, b"", len(ARCHIVE)).json()["ready"]


@pytest.mark.parametrize("is_expired", [False, True])
def test_deleted_or_expired_upload_frees_its_storage(api, settings, get_model_bytes, is_expired):
    register(api)
    send_part(api, ARCHIVE[:100])
    sweep_overdue_work()
    assert api.get(get_upload_url()).json()["received"] == 100
    if is_expired:
        TeamModel.objects.update(created_at=timezone.now() - uploads.MAX_UPLOAD_TIME)
        sweep_overdue_work()
    else:
        assert api.delete(f"/api/{TEAM_PATH}/models/tuned").status_code == 204
    assert get_model_bytes() == 0
    assert not any((settings.FILE_UPLOAD_TEMP_DIR / "model-uploads").iterdir())
    assert send_part(api, ARCHIVE[100:], 100).status_code == 404


def test_only_upgraded_worker_gets_run_with_team_model(scenario):
    model = add_test_model(scenario)
    run = scenario.submit(models=["team/tuned"]).runs.get(hidden=False)
    scenario.task.allowed_models = scenario.team.task.allowed_models = {"lab/model": "a" * 40}
    scenario.submit(models=["lab/model"])
    assert scenario.claim_run().models == {"lab/model": "a" * 40}
    assert scenario.claim_run() is None
    assert "too old to mount" in get_run_notice(run)
    assignment = scenario.claim_run(supports_team_models=True)
    assert assignment.models == {"team/tuned": model.revision}
    assert model.revision in get_leased_digests(scenario.worker, assignment.run, assignment.attempt)


def test_model_stays_until_it_and_its_submissions_are_deleted(scenario, api, settings):
    model = add_test_model(scenario, files={"weights": "only in this test"})
    submission = scenario.submit(models=["team/tuned"])
    scenario.report_attempt(scenario.claim_run(supports_team_models=True), ending=ExitStatus.CRASHED)
    response = api.delete(f"/api/{TEAM_PATH}/models/tuned")
    assert f"submissions mount it: {submission.pk}." in response.json()["detail"]

    settings.LEASE_S = 0
    StorageCharge.objects.update(created_at=timezone.now() - 2 * deletion.ORPHAN_AGE)
    deletion.delete_unused_files(scenario.owner, scenario.team)
    deletion.purge_storage()
    for _ in range(2):
        clean_storage(grace_period=timedelta())
    assert blobs.has_blob(model.revision)
    assert StorageCharge.objects.get(key=model.revision).released_at is None

    assert api.delete(f"/api/{TEAM_PATH}/models/tuned").status_code == 204
    deletion.purge_storage()
    assert not blobs.has_blob(model.revision)
    assert not StorageCharge.objects.filter(key=model.revision).exists()


@pytest.mark.django_db(transaction=True)
def test_backup_has_model_or_reports_it_missing(scenario):
    model = add_test_model(scenario)
    assert model.revision in write_backup(io.BytesIO()).files
    blobs.delete_blob(model.revision)
    assert write_backup(io.BytesIO()).missing == [model.revision]


def test_model_that_is_replaced_during_submission_is_rejected(scenario):
    add_test_model(scenario)
    submission = scenario.submit()
    submission.mounted_models = {"team/tuned": TeamModel.objects.get().revision}
    delete_model(scenario.owner, scenario.team, "tuned")
    add_test_model(scenario, files={"weights": "other"})
    with pytest.raises(RuleViolationError, match="has just been deleted"):
        check_team_models(submission, ["team/tuned"])


def test_resubmission_rejects_model_uploaded_after_deadline(scenario):
    scenario.update_phase(closes_at=timezone.now() + timedelta(minutes=10))
    add_test_model(scenario, "early")
    first = scenario.submit()
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    advance_time(scenario, 15)
    TeamModel.objects.update(created_at=timezone.now() - timedelta(minutes=15))
    add_test_model(scenario, "late", {"weights": "trained longer"})
    with pytest.raises(RuleViolationError, match="uploaded after the deadline"):
        scenario.submit(models=["team/late"])
    assert scenario.submit(models=["team/early"]).replaces == first


def test_page_works_without_javascript_in_constant_queries(scenario, client):
    client.force_login(scenario.owner)
    url, query_counts = f"/{TEAM_PATH}/models/", set()
    assert "Choose the model" in client.post(url, {"name": "a"}).text
    for name in ("a", "b"):
        assert client.post(url, {"name": name, "archive": SimpleUploadedFile("a.tgz", ARCHIVE)}).status_code == 302
        with CaptureQueriesContext(connection) as queries:
            assert f"<code>team/{name}</code>" in client.get(url).text
        query_counts.add(len(queries))
    assert len(query_counts) == 1
    assert 'value="team/b"' in client.get("/tasks/yes-no/submit/").text
    assert "<code>team/b</code>" not in post_confirmed(client, f"{url}b/delete/", follow=True).text
