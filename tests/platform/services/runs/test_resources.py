"""Resource classes, allowed models, and how workers claim runs by class."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from blindrun.access.visibility import Audience
from blindrun.core.errors import RuleViolationError
from blindrun.models import ResourceClass, Run, Team, User, Worker
from blindrun.queries.run_detail import get_run_detail
from blindrun.services.runs import resources
from blindrun.services.workers import administration
from tests.support.confirmation import post_confirmed

COMMIT = "c0ffee" + "0" * 34


@pytest.fixture(autouse=True)
def offered_resources(scenario):
    for name, limits in {"gpu": {"gpus": 1}, "two": {"gpus": 2}, "large": {"memory_mb": 64_000, "time_s": 5}}.items():
        ResourceClass.objects.create(name=name, **limits)
    classes = list(ResourceClass.objects.all())
    resources.offer_resources(scenario.organiser, scenario.task, classes=classes, models=[f"some/model@{COMMIT}", " "])


def test_submission_uses_only_offered_classes_and_allowed_models(scenario):
    scenario.submit(resources="Large", models=["some/model"])
    assignment = scenario.claim_run(memory_mb=64_000)
    assert assignment.limits.memory_mb == 64_000
    assert assignment.limits.time_s == 5
    assert assignment.limits.cpus == 2
    assert assignment.models == {"some/model": COMMIT}
    resources.offer_resources(scenario.organiser, scenario.task, classes=[], models=["some/model"])
    assert scenario.task.allowed_models == {"some/model": COMMIT}
    with pytest.raises(RuleViolationError, match="must be one of: standard; got “large”"):
        scenario.submit(resources="large")
    with pytest.raises(RuleViolationError, match="Allowed models: some/model"):
        scenario.submit(models=["other/model"])


@pytest.mark.parametrize("name", ["../etc", "a/b/c", "a b", "a--b/c", "https://example.org/a"])
def test_pin_models_rejects_invalid_name(name):
    with pytest.raises(RuleViolationError, match="not a valid model name"):
        resources.pin_models([f"{name}@{COMMIT}"])


def test_worker_claims_only_classes_within_its_capabilities(scenario):
    scenario.submit(resources="gpu")
    scenario.submit(resources="large")
    assert scenario.claim_run(memory_mb=8000) is None
    assert scenario.claim_run(resource_classes=["gpu"]) is None
    assert scenario.claim_run(gpus=1, free_gpus=0) is None
    assert scenario.claim_run(gpus=1, free_gpus=1).gpus == 1
    assert scenario.claim_run(resource_classes=["large"]).gpus == 0


def test_single_gpu_runs_do_not_starve_two_gpu_run(scenario):
    scenario.submit(resources="two")
    scenario.submit_as_other_team(resources="gpu")
    scenario.submit_as_other_team()
    assert scenario.claim_run(gpus=2, free_gpus=1).gpus == 0
    assert scenario.claim_run(gpus=2, free_gpus=1) is None
    assert scenario.claim_run(gpus=2, free_gpus=2).gpus == 2


def test_team_with_many_runs_does_not_starve_other_team(scenario):
    scenario.update_phase(quota=100)
    for _ in range(100):
        scenario.submit()
    scenario.process_next_run()
    scenario.submit_as_other_team()
    processed_runs = [scenario.process_next_run() for _ in range(4)]
    assert [run.hidden for run in processed_runs if run.team == scenario.other_team] == [False, True]


def test_run_has_notice_when_no_worker_serves_its_class(scenario):
    run = scenario.submit(resources="gpu").runs.get()

    def is_unserved():
        return "No worker serves" in get_run_detail(Run.objects.get(pk=run.pk), Audience.TEAM).notice

    scenario.claim_run()
    assert is_unserved()
    scenario.claim_run(gpus=1, free_gpus=0)
    assert not is_unserved()
    Worker.objects.update(last_seen_at=timezone.now() - timedelta(minutes=2))
    assert is_unserved()


def test_draining_worker_finishes_run_and_claims_no_other(scenario):
    scenario.submit()
    scenario.submit()
    assignment = scenario.claim_run()
    administration.drain_worker(scenario.worker.name, draining=True)
    scenario.worker.refresh_from_db()
    scenario.report_attempt(assignment)
    assert scenario.claim_run() is None
    assert Run.objects.get(pk=assignment.run).state == "scoring"


def test_admin_pages_manage_workers_and_classes(scenario, client):
    with pytest.raises(PermissionDenied):
        resources.save_resource_class(scenario.organiser, "mine", gpus=8)
    scenario.submit()
    scenario.submit(resources="gpu")
    scenario.claim_run()
    client.force_login(User.objects.create_superuser("admin@example.org"))
    page = client.get("/admin/workers/")
    queues = {
        row["name"]: (bool(row["waiting"]), bool(row["running"]), row["served"]) for row in page.context["queues"]
    }
    assert queues["standard"] == (False, True, True)
    assert queues["gpu"] == (True, False, False)
    assert "1 of 1" in page.text

    token = client.post("/admin/workers/", {"name": "lab"}).context["token"]
    assert administration.authenticate_worker(token).name == "lab"
    post_confirmed(client, f"/admin/workers/{scenario.worker.pk}/revoke/")
    assert not Run.objects.filter(state="running").exists()
    client.post("/admin/classes/", {"name": "four", "gpus": 4})
    for name in ("two", "gpu", "standard"):
        post_confirmed(client, f"/admin/classes/{name}/delete/")
    assert set(ResourceClass.objects.values_list("name", flat=True)) == {"standard", "gpu", "large", "four"}


def test_submit_page_accepts_resources_models_and_parent(scenario, client):
    client.force_login(scenario.owner)
    form_data = {"image": scenario.image.pk, "command": "run", "resources": "gpu", "models": ["some/model"]}
    client.post("/tasks/yes-no/submit/", {**form_data, "training": "on"})
    stage = Team.objects.get(pk=scenario.team.pk).submissions.get()
    page = client.post("/tasks/yes-no/submit/", {**form_data, "parent": stage.pk}, follow=True)
    child = stage.children.get()
    assert stage.kind == "training"
    assert child.resource_class_id == "gpu"
    assert child.mounted_models == {"some/model": COMMIT}
    assert "some/model@c0ffee0" in page.text
