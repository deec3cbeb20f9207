"""New editions of a task, and archived submissions: of an earlier edition, and of teams that uploaded predictions."""

import shutil
from dataclasses import replace

import pytest

from blindrun.core.errors import RuleViolationError
from blindrun.models import Mail, Page, QuotaEntry, Run, StorageCharge, Task
from blindrun.services.images.registration import add_image
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.runs import lifecycle, scoring, slots
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks.content import update_task
from blindrun.services.tasks.editions import create_edition
from blindrun.services.tasks.phases import save_phase
from blindrun.services.teams.membership import create_team
from tests.support import bundles
from tests.support.api import create_api_client
from tests.support.results import create_results_version, create_scored_run


def start_edition(scenario, bundle, archive):
    """Return the scenario of a published new edition, whose two teams have the names of the earlier ones."""
    task = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0]
    Task.objects.filter(pk=task.pk).update(published=True)
    task.refresh_from_db()
    team, other_team = (
        create_team(scenario.non_member, task, name="Owners"),
        create_team(scenario.other_user, task, name="Rivals"),
    )
    images = {
        "image": add_image(scenario.non_member, team, archive),
        "other_image": add_image(scenario.other_user, other_team, archive),
    }
    teams = {"owner": scenario.non_member, "team": team, "other_team": other_team}
    return replace(scenario, task=task, phase=task.phases.get(), **teams, **images)


def test_edition_is_a_draft_with_the_pages_and_settings(scenario, bundle):
    previous = scenario.task
    update_task(scenario.organiser, previous, page="Old overview", terms="Be fair.", limits={"time_s": 77})
    Task.objects.update(allowed_models={"some/model": "a" * 40})
    previous.refresh_from_db()
    previous.organisers.add(scenario.non_member)
    Page.objects.create(task=previous, title="Rules", body="Text")
    scenario.update_phase(name="Final", quota=3, released=True, accepts="both", closes_at=previous.created_at)
    task, notices = create_edition(scenario.organiser, previous, bundle, slug="next", title="Yes or no II")
    task = Task.objects.get(pk=task.pk)
    assert (task.title, task.page, task.terms, task.published) == ("Yes or no II", "Old overview", "Be fair.", False)
    assert (task.spec.limits.time_s, task.allowed_models, task.approves_teams) == (77, previous.allowed_models, False)
    assert list(task.pages.values_list("title", "body")) == [("Rules", "Text")]
    assert (list(task.organisers.all()), task.teams.count(), task.previous_edition) == (
        [scenario.organiser],
        0,
        previous,
    )
    phase = task.phases.get()
    assert (phase.name, phase.quota, phase.released, phase.closes_at, phase.accepts) == (
        "Final",
        3,
        True,
        None,
        "image",
    )
    assert not phase.split.inputs_downloadable
    assert "accepts only images" in notices[-1]


def test_copied_page_that_discloses_the_new_test_set_creates_nothing(scenario, bundle, tmp_path):
    new_bundle = shutil.copytree(bundle, tmp_path / "bundle")
    items = [
        row | {"text": f"{row['text']} is a longer sentence of the new edition"}
        for row in bundles.generate_items("test")
    ]
    bundles.write_lines(
        new_bundle / "splits/test/input/items.jsonl", ({k: row[k] for k in ("id", "text", "lang")} for row in items)
    )
    Page.objects.create(task=scenario.task, title="Examples", body="\n".join(row["text"] for row in items))
    with pytest.raises(RuleViolationError, match="Examples"):
        create_edition(scenario.organiser, scenario.task, new_bundle, slug="next")
    assert Task.objects.count() == 1


def test_earlier_systems_are_listed_unranked_and_hidden_from_their_teams(scenario, bundle, archive, client):
    create_scored_run(scenario, error_count=50)
    edition = start_edition(scenario, bundle, archive)
    winner = create_scored_run(edition, error_count=100)
    create_scored_run(edition, as_other_team=True, error_count=101)
    counts = [model.objects.count() for model in (Mail, QuotaEntry, StorageCharge)]
    organiser_client = create_api_client(scenario.organiser)
    for expected_count in (1, 0):
        response = organiser_client.send_json("post", "tasks/next/archived-runs", {"label": "<2026>"})
        assert response.json() == {"queued_count": expected_count, "notices": []}
    assert slots._get_related_teams({scenario.team.pk}) >= {Run.objects.last().team_id}
    assert slots._get_related_teams({Run.objects.last().team_id}) >= {scenario.team.pk}
    run = edition.process_next_run(error_count=8, log=bundles.SECRET)
    assert (run.state, run.is_confidential, run.task) == ("finished", True, edition.task)
    assert [model.objects.count() for model in (Mail, QuotaEntry, StorageCharge)] == counts
    owner_client = create_api_client(scenario.owner)
    for path in (f"runs/{run.pk}", f"runs/{run.pk}/log", f"submissions/{run.submission_id}"):
        assert owner_client.get(f"/api/{path}").status_code == 404
    assert len(owner_client.get(f"/api/submissions/{run.submission.origin_id}").json()["runs"]) == 2

    def get_rows():
        rows = client.get("/api/tasks/next/leaderboard").json()["rows"]
        return [(row["team"], row["edition"], row["rank"], row["tied_with_first"]) for row in rows]

    refresh_changed_ties()
    edition.update_phase(released=True)
    assert get_rows()[:2] == [("Owners", "<2026>", None, None), ("Owners", "", 1, True)]
    version = create_results_version(edition)
    assert get_rows() == [("Owners", "<2026>", None, None), ("Owners", "", 1, True), ("Rivals", "", 2, True)]
    test = client.get(f"/api/runs/{run.pk}/compare/{winner.pk}").json()["metrics"]["macro_f1"]
    assert (test["ahead"], test["distinguishable"]) == ("a", True)
    for url in ("/tasks/next/leaderboard/", version.get_absolute_url(), run.get_absolute_url()):
        assert "&lt;2026&gt; edition" in client.get(url).text
    assert bundles.SECRET not in owner_client.get(f"/api/runs/{run.pk}").text


@pytest.mark.parametrize("has_new_training_data", [False, True])
def test_earlier_system_runs_with_its_stages_and_models(scenario, bundle, archive, tmp_path, has_new_training_data):
    scenario.task.allowed_models = {"some/model": "a" * 40}
    stage = scenario.submit(training=True, command="train")
    trained = scenario.process_next_run(output="weights")
    first = scenario.submit(parent=stage.pk, command="first")
    scenario.process_submission()
    scenario.submit(parent=first.pk, command="second", models=["some/model"])
    scenario.process_submission()
    new_bundle = shutil.copytree(bundle, tmp_path / "bundle")
    if has_new_training_data:
        (new_bundle / "train" / "more.txt").write_text("more")
    edition = start_edition(scenario, new_bundle, archive)
    assert run_archived_submissions(scenario.organiser, edition.phase, source=scenario.phase).queued_count == 1
    parent_output = trained.predictions
    if has_new_training_data:
        parent_output = edition.process_next_run(output="new weights").predictions
    assignment = edition.claim_run()
    assert (assignment.command, assignment.files.parent_output) == ("first", parent_output)
    edition.report_attempt(assignment)
    scoring.score_run(assignment.run)
    lifecycle.release_due_holds(Run.objects.get(pk=assignment.run).held_until)
    run = edition.process_next_run()
    assert (run.submission.command, run.submission.mounted_models) == ("second", {"some/model": "a" * 40})
    assert [entry.run for entry in edition.phase.leaderboard_entries.all()] == [run]
    assert run.team.edition == "yes-no"


def test_source_must_be_an_earlier_edition_that_the_user_organises(scenario, bundle, archive):
    edition = start_edition(scenario, bundle, archive)
    with pytest.raises(RuleViolationError, match="earlier edition that you organise"):
        run_archived_submissions(scenario.organiser, scenario.phase, source=edition.phase)
    edition.task.organisers.add(scenario.teammate)
    with pytest.raises(RuleViolationError, match="earlier edition that you organise"):
        run_archived_submissions(scenario.teammate, edition.phase, source=scenario.phase)


def test_team_whose_final_is_a_predictions_file_runs_its_last_image_or_is_named(scenario, tmp_path):
    scenario.update_phase(accepts="both")
    images = [create_scored_run(scenario).submission for _ in range(2)]
    (path := tmp_path / "predictions.jsonl").write_text(bundles.format_predictions("test"))
    for user, team in ((scenario.owner, scenario.team), (scenario.other_user, scenario.other_team)):
        run = submit(user, team, scenario.phase, PredictionsFile(path, path.name)).runs.get()
        scoring.score_run(run.pk)
        lifecycle.release_due_holds(Run.objects.get(pk=run.pk).held_until)
    scenario.update_phase(accepts="image")
    later_phase = save_phase(scenario.organiser, scenario.task, name="Later", split=scenario.phase.split)
    result = run_archived_submissions(scenario.organiser, later_phase, source=scenario.phase)
    assert [run.submission for run in later_phase.runs.all()] == [images[1]]
    assert f"so its last image, submission {images[1].pk}, is run instead" in result.notices[0]
    assert "the team Rivals" in result.notices[1]
    assert "no finished image" in result.notices[1]
