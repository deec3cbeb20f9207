"""An evaluator's statistics, models and rejections, on the site."""

import json
import shutil
import zipfile
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from blindrun.access.visibility import Audience
from blindrun.models import FailureCause, Run
from blindrun.queries.comparison import compare_runs
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.queries.run_detail import get_run_detail
from blindrun.services.runs import lifecycle, scoring
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.workers import leases
from blindrun.services.workers.administration import authenticate_worker, issue_worker_token
from blindrun_runners.job import ExitStatus
from blindrun_runners.transport.protocol import AttemptReport
from tests.support.bundles import SECRET, write_evaluator_bundle
from tests.support.images import build_tar, make_member
from tests.support.scenario import WORKER_CAPABILITIES


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    root = write_evaluator_bundle(tmp_path_factory.mktemp("evaluator"), "codabench")
    for directory in root.glob("splits/*/truth"):
        (directory / "item_ids.jsonl").write_text("".join(f'{{"id": {index}, "lang": "de"}}\n' for index in range(100)))
    (root / "task.yaml").write_text(json.dumps(json.loads((root / "task.yaml").read_text()) | {"slices": ["lang"]}))
    return set_options(root, per_item=True)


def set_options(bundle, **options):
    spec = json.loads((bundle / "task.yaml").read_text())
    (bundle / "task.yaml").write_text(json.dumps(spec | {"evaluator": spec["evaluator"] | options}))
    return bundle


@pytest.fixture
def worker(scenario):
    return authenticate_worker(issue_worker_token("trusted", is_evaluator=True))


@pytest.fixture
def evaluate(scenario, worker, tmp_path):
    """Return a function that uploads predictions, and reports `files` as the evaluator's output for them."""
    scenario.update_phase(accepts="both")

    def evaluate(files, *, is_other_team=False, name="answer.txt", ending=ExitStatus.FINISHED):
        with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
            archive.writestr(name, str(Run.objects.count()))
        submitter = (scenario.other_user, scenario.other_team) if is_other_team else (scenario.owner, scenario.team)
        run = submit(*submitter, scenario.phase, PredictionsFile(tmp_path / "run.zip", "run.zip")).runs.get()
        scoring.score_run(run.pk)
        assignment = leases.claim_run(worker, WORKER_CAPABILITIES).assignment
        (tmp_path / "out").write_bytes(build_tar([make_member(*pair) for pair in files.items()]))
        leases.report_exit(worker, run.pk, assignment.attempt, AttemptReport(ending=ending), tmp_path / "out")
        scoring.score_run(run.pk)
        lifecycle.release_due_holds(timezone.now() + timedelta(days=1))
        return Run.objects.get(pk=run.pk)

    return evaluate


def format_output(hit_count, item_count=100):
    lines = "".join(json.dumps({"id": index, "Hits": int(index < hit_count)}) + "\n" for index in range(item_count))
    return {"scores.txt": f"Hits: {hit_count / item_count}", "per_item.jsonl": lines}


@pytest.mark.parametrize(("hit_count", "is_tied"), [(79, True), (60, False)])
def test_per_item_values_give_paired_tests_and_tie_marks(scenario, evaluate, client, hit_count, is_tied):
    a, b = evaluate(format_output(80)), evaluate(format_output(hit_count), is_other_team=True)
    refresh_changed_ties()
    track = scenario.task.tracks.get()
    assert compare_runs(scenario.organiser, a, b, track).metrics["Hits"].distinguishable is not is_tied
    leaderboard = load_leaderboard(scenario.organiser, scenario.phase, track)
    assert [score.tied for score in leaderboard.ranked_scores] == [True, is_tied]
    client.force_login(scenario.organiser)
    assert client.get(a.get_absolute_url()).status_code == 200


def test_incomplete_first_run_is_invalid_and_blocks_no_other_team(evaluate):
    first, second = evaluate(format_output(80, item_count=80)), evaluate(format_output(80), is_other_team=True)
    assert (first.cause, second.state) == (FailureCause.INVALID_OUTPUT, "finished")
    assert "20 missing ids" in first.detail
    assert "missing" not in get_run_detail(first, Audience.TEAM).model_dump_json()


def test_rejection_is_invalid_output_whose_message_follows_disclosure(scenario, evaluate):
    scenario.update_phase(released=True)
    run = evaluate({"invalid_submission.txt": f"No answer\nfor {SECRET}.\0"})
    assert run.cause == FailureCause.INVALID_OUTPUT
    assert SECRET not in get_run_detail(run, Audience.TEAM).model_dump_json()
    run.log_revealed = True
    assert f"No answer for {SECRET}." in get_run_detail(run, Audience.TEAM).detail


@pytest.mark.parametrize("ending", [ExitStatus.CRASHED, ExitStatus.FINISHED])
def test_team_learns_of_enclosing_directory_in_its_upload(evaluate, ending):
    flat_run, nested_run = (evaluate({"log": ""}, name=name, ending=ending) for name in ("a.txt", "run/a.txt"))
    assert get_run_detail(flat_run, Audience.TEAM).notice == ""
    assert "enclosing directory" in get_run_detail(nested_run, Audience.TEAM).notice


def check_result_pages(scenario, client):
    client.force_login(scenario.organiser)
    export_path = f"organise/export/{scenario.phase.pk}/files/paper.zip"
    for path in ("leaderboard/", "leaderboard/progress/", "organise/hardest/", export_path):
        assert client.get(f"/tasks/yes-no/{path}").status_code == 200
    assert client.get(scenario.team.runs.get().get_absolute_url()).status_code == 200
    assert client.get("/api/tasks/yes-no/leaderboard").json()["rows"][-1]["rank"] is None


def test_team_with_only_undefined_scores_is_listed_unranked(scenario, evaluate, client):
    undefined_output = {"scores.txt": "Hits: nan", "per_item.jsonl": ""}
    scenario.update_phase(released=True)
    evaluate(undefined_output)
    refresh_changed_ties()
    check_result_pages(scenario, client)
    client.force_login(scenario.owner)
    assert "Owners" in client.get(reverse("leaderboard", args=[scenario.task.slug])).text
    evaluate(format_output(80), is_other_team=True)
    evaluate(undefined_output, is_other_team=True)
    refresh_changed_ties()
    check_result_pages(scenario, client)
    for user in (scenario.organiser, scenario.owner):
        leaderboard = load_leaderboard(user, scenario.phase, scenario.task.tracks.get())
        assert [(score.rank, score.value) for score in leaderboard.ranked_scores] == [(1, 0.8), (None, None)]
        client.force_login(user)
        assert "Owners" in client.get(reverse("leaderboard", args=[scenario.task.slug])).text


def test_undefined_score_does_not_remove_the_slices(scenario, evaluate):
    evaluate(format_output(80))
    evaluate({"scores.txt": "Hits: nan", "per_item.jsonl": ""}, is_other_team=True)
    assert load_leaderboard(scenario.organiser, scenario.phase, scenario.task.tracks.get()).slices == ["lang=de"]


def test_pinned_models_go_only_to_a_worker_that_mounts_them(scenario, worker, bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    for reference in (f"someone/bert@{'a' * 40}", "someone/bert"):  # a bare name keeps its commit
        update_from_bundle(scenario.organiser, scenario.task, set_options(copy, models=[reference]))
    scenario.submit()
    scenario.process_next_run(output="anything")
    assert leases.claim_run(worker, WORKER_CAPABILITIES).assignment is None
    capabilities = WORKER_CAPABILITIES.model_copy(update={"supports_evaluator_options": True})
    assert leases.claim_run(worker, capabilities).assignment.models == {"someone/bert": "a" * 40}
