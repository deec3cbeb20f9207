"""Requesting and submitting the baselines of a task."""

import json
import shlex
import shutil

import pytest
from django.core.exceptions import PermissionDenied

from blindrun.core.errors import RuleViolationError
from blindrun.models import BaselineRequest, Submission
from blindrun.services.baselines.commands import build_stage_commands
from blindrun.services.baselines.progress import get_baseline_progress
from blindrun.services.baselines.submission import (
    request_baselines,
    submit_baseline,
    submit_requested_baselines,
)
from blindrun.services.tasks.creation import create_task
from blindrun_runners.job import ExitStatus
from blindrun_tasks.spec import BaselineSpec
from tests.support.bundles import write_bundle
from tests.support.images import HOST_ARCHITECTURE
from tests.support.target_bundles import write_target_bundle

COMMIT = "a" * 40


@pytest.fixture
def create_phase(scenario, tmp_path, settings, monkeypatch):
    """Return a factory for a phase of a task with the given baselines. The site has no engine and no image."""
    settings.HOME, settings.WORKER_ARCHITECTURE = tmp_path, HOST_ARCHITECTURE
    (tmp_path / "unused").mkdir()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")

    def create(*baselines):
        return create_task(scenario.organiser, write_bundle(tmp_path / "bundle", baselines=baselines))[0].phases.get()

    return create


def run_baselines(scenario, phase):
    """Request and process the baselines of `phase`. Return the status and detail of each by name."""
    request_baselines(scenario.organiser, phase)
    submit_requested_baselines()
    return {item.baseline.name: (item.status, item.detail) for item in get_baseline_progress(phase)}


def test_invalid_baseline_does_not_block_others(scenario, create_phase, archive, tmp_path):
    shutil.copy(archive, tmp_path / "baseline-full.tar")
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    finetune_options = {"model": "some/model", "augmenter": f"{tmp_path / 'custom.py'}:mine"}
    phase = create_phase(
        "reproduce",
        {"name": "typo", "system": "constant", "options": {"sed": "1"}},
        {"name": "gpu", "system": "constant", "resources": "gpu"},
        {"name": "tuned", "system": "finetune", "options": finetune_options},
    )
    phase.task.allowed_models = {"some/model": COMMIT}
    phase.task.save()
    results = run_baselines(scenario, phase)
    assert [status for status, _ in results.values()] == ["failed", "failed", "failed", "queued"]
    assert "no system 'reproduce'" in results["reproduce"][1]
    assert "no option 'sed'" in results["typo"][1]
    assert "must be one of: standard;" in results["gpu"][1]
    submissions = Submission.objects.order_by("id").values_list("team__name", "team__is_baseline", "mounted_models")
    assert list(submissions) == [("tuned", True, {"some/model": COMMIT})] * 2  # its training stage too
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("other_kind", "classifier_status"), [("classification", "queued"), ("spans", "failed")])
def test_baseline_must_support_one_track(scenario, create_phase, archive, tmp_path, other_kind, classifier_status):
    shutil.copy(archive, tmp_path / "baseline-small.tar")
    bundle = write_target_bundle(tmp_path / "mixed", ("soft", other_kind), baselines=["word-ngram", "ngram-stack"])
    results = run_baselines(scenario, create_task(scenario.organiser, bundle)[0].phases.get())
    assert [status for status, _ in results.values()] == ["queued", classifier_status]
    assert "rude" not in Submission.objects.get(name="word-ngram").command  # the soft track's positive label


def test_repeated_request_reruns_only_failed_baselines(scenario, create_phase, archive, tmp_path):
    phase = create_phase("constant")
    status, detail = run_baselines(scenario, phase)["constant"]
    assert status == "failed"
    assert "`blindrun baselines image small`" in detail

    shutil.copy(archive, tmp_path / "baseline-small.tar")
    request_baselines(scenario.organiser, phase)
    assert run_baselines(scenario, phase)["constant"][0] == run_baselines(scenario, phase)["constant"][0] == "queued"
    scenario.process_next_run(ending=ExitStatus.CRASHED, exit_code=1)
    assert Submission.objects.count() == 1
    assert get_baseline_progress(phase)[0].status == "crashed"

    run_baselines(scenario, phase)
    scenario.process_submission()
    assert run_baselines(scenario, phase)["constant"] == ("finished", "")
    assert Submission.objects.count() == 2
    assert BaselineRequest.objects.count() == 0


def test_baseline_mounts_model_that_task_does_not_allow(scenario, archive):
    baseline = scenario.task.spec.baselines[0]
    submission = submit_baseline(scenario.organiser, scenario.phase, baseline, archive, models={"some/model": COMMIT})
    assert submit_baseline(scenario.organiser, scenario.phase, baseline, archive) == submission
    assert scenario.claim_run().models == {"some/model": COMMIT}
    with pytest.raises(RuleViolationError, match="not allowed"):
        scenario.submit(models=["some/model"])


def test_only_organisers_run_baselines(scenario, archive):
    with pytest.raises(PermissionDenied):
        request_baselines(scenario.owner, scenario.phase)
    with pytest.raises(PermissionDenied):
        submit_baseline(scenario.owner, scenario.phase, scenario.task.spec.baselines[0], archive)


def test_training_command_quotes_option_values():
    value = "it's; $(date) `date` --load x"
    arguments = shlex.split(build_stage_commands(BaselineSpec(name="a", system="b", options={"key": value}), "a b")[0])
    assert arguments[:6] == ["blindrun-baseline", "b", "--set", "positive=a b", "--set", f"key={value}"]


def test_api_responds_before_image_is_built(scenario, client):
    client.force_login(scenario.organiser)
    path = "/api/tasks/yes-no/baselines"
    responses = [client.get(path), client.post(path), client.get(f"{path}?phase={scenario.phase.pk}")]
    statuses = [{item["status"] for item in json.loads(response.content)["baselines"]} for response in responses]
    assert statuses == [{"not run"}, {"preparing"}, {"preparing"}]
    assert not Submission.objects.exists()


def test_page_polls_progress_after_request(scenario, client):
    client.force_login(scenario.organiser)
    path = "/tasks/yes-no/organise/baselines/"
    assert "data-poll-url" not in client.get(path).text
    page = client.post(
        f"/tasks/{scenario.task.slug}/organise/phases/{scenario.phase.pk}/run-baselines/", follow=True
    ).text
    assert page.count(">preparing<") == 3
    assert "data-poll-url" in page
    assert "Run the baselines" not in page
