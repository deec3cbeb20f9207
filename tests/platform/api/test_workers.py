import io
import zipfile

import pytest

from blindrun.models import Run, RunState
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.workers.administration import issue_worker_token, revoke_worker
from tests.support.scenario import WORKER_CAPABILITIES


@pytest.fixture
def send_request(client, scenario):
    def call(path, body=None, token=scenario.worker_token):
        options = {"headers": {"Authorization": f"Bearer {token}"}}
        if body is None:
            return client.get(f"/api/worker/{path}", **options)
        return client.post(f"/api/worker/{path}", body, content_type="application/json", **options)

    return call


def test_invalid_or_revoked_token_cannot_claim(scenario, send_request):
    scenario.submit()
    assert send_request("claim", WORKER_CAPABILITIES.model_dump(), token="guess").status_code == 401
    assert send_request("claim", WORKER_CAPABILITIES.model_dump()).status_code == 200
    revoke_worker(scenario.worker.name)
    assert send_request("claim", WORKER_CAPABILITIES.model_dump()).status_code == 401
    assert Run.objects.get().state == RunState.QUEUED


def test_worker_downloads_only_files_of_current_lease(scenario, send_request):
    scenario.submit()
    smoke = scenario.claim_run()
    hidden_revision = scenario.phase.split.revision
    smoke_truth = Run.objects.get().revision.truth
    for digest in (smoke.image, smoke.files.inputs, smoke.files.train):
        assert send_request(f"{smoke.path}/files/{digest}").status_code == 200
    for digest in (smoke_truth, hidden_revision.truth, hidden_revision.inputs):
        assert send_request(f"{smoke.path}/files/{digest}").status_code == 404
    assert (
        send_request(f"{smoke.path}/files/{smoke.files.inputs}", token=issue_worker_token("other")).status_code == 409
    )
    scenario.report_attempt(smoke)
    assert send_request(f"{smoke.path}/files/{smoke.files.inputs}").status_code == 409


def test_hidden_inputs_contain_no_label_or_timestamp(scenario, send_request):
    scenario.submit()
    scenario.process_next_run()
    hidden = scenario.claim_run()
    inputs = zipfile.ZipFile(io.BytesIO(send_request(f"{hidden.path}/files/{hidden.files.inputs}").getvalue()))
    assert [(member.filename, member.date_time[0]) for member in inputs.infolist()] == [("items.jsonl", 1980)]
    assert b'"label"' not in inputs.read("items.jsonl")


def test_heartbeat_returns_409_after_cancellation(scenario, send_request):
    submission = scenario.submit()
    assignment = scenario.claim_run()
    assert send_request(f"{assignment.path}/heartbeat", {"log": "busy"}).status_code == 200
    cancel_submission(scenario.owner, submission)
    assert send_request(f"{assignment.path}/heartbeat", {"log": "busy"}).status_code == 409
