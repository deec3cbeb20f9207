"""The limits on requests in docs/limits.md."""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Split
from blindrun.services.tasks.phases import save_phase
from blindrun.services.tasks.splits import add_test_set
from tests.support.api import create_api_client

SUBMISSIONS_PATH = "tasks/yes-no/submissions"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("post", "tokens", {"name": "x" * (3 << 20)}, 413, "the limit is 2.5 MB"),
        ("post", "tokens", "[" * 1_000_000, 400, "cannot be read"),
        ("post", "tokens", '{"name": ' + "1" * 1_000_000 + "}", 400, "cannot be read"),
        ("post", "tokens", {"name": "x" * 61}, 422, "at most 60"),
        ("patch", "tasks/yes-no/team", {"name": "x" * 61}, 422, "at most 60"),
        ("patch", "tasks/yes-no/team", {"affiliation": "x" * 201}, 422, "at most 200"),
        ("patch", "tasks/yes-no/team", {"description": "x" * 5001}, 422, "at most 5000"),
        ("post", SUBMISSIONS_PATH, {"name": "x" * 81}, 422, "at most 80"),
        ("post", SUBMISSIONS_PATH, {"idempotency_key": "x" * 81}, 422, "at most 80"),
        ("post", SUBMISSIONS_PATH, {"models": ["a/b"] * 101}, 422, "at most 100"),
        ("post", SUBMISSIONS_PATH, {"sha256": "a" * 64, "size": 9, "command": "x" * 10_001}, 400, "at most 10,000"),
        ("post", SUBMISSIONS_PATH, {"sha256": "a" * 64, "size": 10**30}, 400, "30,?000 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_request_over_limit_is_rejected(scenario, method, path, body, status, message):
    response = create_api_client(scenario.owner).send_json(method, path, body)
    assert response.status_code == status
    assert re.search(message, response.json()["detail"])


def test_announcement_over_limit_is_rejected(scenario):
    body = {"title": "News", "body": "x" * 20_001}
    response = create_api_client(scenario.organiser).send_json("post", "tasks/yes-no/organise/announcements", body)
    assert (response.status_code, "at most 20000" in response.json()["detail"]) == (422, True)


def test_form_with_too_many_fields_is_rejected(scenario):
    assert Client().post("/accounts/login/", dict.fromkeys(map(str, range(1001)), "")).status_code == 400


def test_oversized_worker_report_is_rejected(scenario):
    scenario.submit()
    report = {"report": SimpleUploadedFile("report", bytes((16 << 20) + 1))}
    headers = {"Authorization": f"Bearer {scenario.worker_token}"}
    assert Client().post(f"/api/worker/{scenario.claim_run().path}/report", report, headers=headers).status_code == 413


def test_phase_and_split_counts_are_limited(scenario, bundle):
    split = scenario.phase.split
    Phase.objects.bulk_create(Phase(task=scenario.task, split=split, name=str(n)) for n in range(99))
    Split.objects.bulk_create(Split(task=scenario.task, revision=split.revision, name=str(n)) for n in range(98))
    with pytest.raises(RuleViolationError, match="at most 100 phases"):
        save_phase(scenario.organiser, scenario.task, name="More", split=split)
    with pytest.raises(RuleViolationError, match="at most 100 splits"):
        add_test_set(scenario.organiser, scenario.task, bundle, name="more")
