"""Repeated requests, stale forms and confirmations, in a real browser."""

import random
import shutil
from datetime import timedelta
from pathlib import Path

from django.utils import timezone
from playwright.sync_api import expect

from blindrun.access.permissions import has_accepted_terms
from blindrun.models import (
    ApiToken,
    Endpoint,
    Phase,
    Preparation,
    ResourceClass,
    Run,
    Split,
    Submission,
    Task,
    Team,
    User,
    Worker,
)
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.runs.scoring import score_run
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.teams.quota import get_remaining_quota
from tests.support.bundles import format_predictions, generate_items
from tests.support.confirmation import click_confirmation
from tests.support.images import write_busybox_archive
from tests.support.navigation import click_and_load
from tests.support.package_index import write_stub_runtime
from tests.support.results import create_scored_run

TASK_URL, ORGANISE_URL = "/tasks/yes-no/", "/tasks/yes-no/organise/"
SEND_COPY_SCRIPT = """async (button) => {
  await fetch(button.form.action, { method: "POST", body: new FormData(button.form, button), redirect: "manual" });
}"""


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def click_twice(page, name):
    """Send the form of the button `name` twice. Chromium merges the clicks of a quick double click."""
    page.get_by_role("button", name=name, exact=True).evaluate(SEND_COPY_SCRIPT)
    click_button(page, name)


def expect_text(page, text):
    expect(page.locator("main")).to_contain_text(text)


def upload_table(page, split):
    rows = [f"{item['text']} more;{item['label']}" for item in generate_items(split)]
    table = {"name": f"{split}.csv", "mimeType": "text/csv", "buffer": "\n".join(["Tweet;Class", *rows]).encode()}
    form = page.locator("form:has([name=source])")
    form.locator("[name=source]").select_option("table")
    form.locator("[name=file]").set_input_files(table)
    form.locator("button").click()


def test_double_click_has_one_effect_and_shows_it(scenario, visit, bundle, tmp_path):
    page = visit(f"{ORGANISE_URL}teams/{scenario.team.pk}/", scenario.organiser)
    page.get_by_label("Extra runs").fill("5")
    click_twice(page, "Grant")
    expect_text(page, "The runs are granted")
    assert get_remaining_quota(scenario.team, scenario.phase) == scenario.phase.quota + 5

    page.goto(f"{ORGANISE_URL}pages/new/")
    page.get_by_label("Title").fill("Rules")
    page.get_by_label("Text").fill("One\nTwo")
    click_twice(page, "Save")
    expect_text(page, "The page is saved")
    assert scenario.task.pages.count() == 1

    page.goto("/new-task/")
    page.get_by_label("Bundle").set_input_files(shutil.make_archive(tmp_path / "bundle", "zip", bundle))
    page.get_by_label("Short name").fill("second")
    page.get_by_label("Keep them hidden").check()
    click_twice(page, "Create as a draft")
    expect_text(page, "The task is a draft")
    assert Task.objects.count() == 2


def test_changed_import_options_must_be_read_and_test_set_is_added_once(scenario, visit):
    page = visit("/new-task/", scenario.organiser)
    upload_table(page, "train")
    page.locator("[name=test_share]").evaluate("(input) => (input.value = 0)")
    click_and_load(page.get_by_role("button", name="Read and check", exact=True))
    page.get_by_label("Short name").fill("new")
    page.get_by_label("Keep them hidden").check()
    page.locator("#options [name=title]").evaluate("(input) => (input.value = 'Changed title')")
    click_button(page, "Create as a draft")
    expect(page.get_by_text("The import options have changed")).to_be_focused()

    page.reload()
    other_tab = visit(page.url, scenario.organiser)
    other_tab.locator("#options [name=title]").evaluate("(input) => (input.value = 'Changed title')")
    click_button(other_tab, "Read and check again")
    expect(other_tab.locator("#options [name=title]")).to_have_attribute("value", "Changed title")
    page.get_by_label("Short name").fill("new")
    page.get_by_label("Keep them hidden").check()
    click_button(page, "Create as a draft")
    expect_text(page, "The import report changed")
    click_button(page, "Create as a draft")
    expect_text(page, "The task is a draft")
    assert Task.objects.get(slug="new").title == "Changed title"

    page.goto("/tasks/new/organise/data/")
    upload_table(page, "test")
    click_button(page, "Read and check")
    click_twice(page, "Add the test set")
    expect_text(page, "The test set “test” is added")
    assert Split.objects.filter(task__slug="new").count() == 2


def test_admin_forms_create_one_token_and_never_reuse_a_record(scenario, visit):
    page = visit("/account/tokens/", User.objects.create_superuser("admin@example.org"))
    click_button(page, "Create a token")
    token = page.locator("#token").inner_text()
    page.reload()
    expect(page.locator("#token")).to_have_text(token)
    assert ApiToken.objects.count() == 1

    scenario.claim_run()
    Worker.objects.update(last_seen_at=timezone.now())
    page.goto("/admin/workers/")
    click_button(page, "Drain: by-hand")
    click_button(page, "Revoke: by-hand")
    click_confirmation(page)
    expect_text(page, "token is revoked")
    page.get_by_label("Name").fill("by-hand")
    click_button(page, "Create its token")
    command = page.locator("pre").inner_text()
    page.reload()
    expect(page.locator("pre")).to_have_text(command)
    expect(page.get_by_role("row", name="by-hand")).to_contain_text("never started")
    assert Worker.objects.values_list("draining", "capabilities").get() == (False, {})

    scenario.task.resource_classes.add(ResourceClass.objects.create(name="large", cpus=8))
    scenario.submit()
    page.goto("/admin/classes/")
    page.get_by_label("Name").fill("large")
    click_button(page, "Save the class")
    expect_text(page, "already a resource class called “large”")
    page.get_by_role("link", name="large").click()
    for name, message in (("standard", "already a resource class"), ("huge", "The class is saved")):
        page.get_by_label("Name").fill(name)
        click_button(page, "Save the class")
        expect_text(page, message)
    assert dict(ResourceClass.objects.values_list("name", "cpus")) == {"standard": None, "huge": 8}
    assert (scenario.task.resource_classes.get().name, Run.objects.get().resource_class_id) == ("huge", "huge")


def test_stale_phase_form_overwrites_nothing_and_truth_needs_typed_name(scenario, visit):
    page = visit(f"{ORGANISE_URL}phases/{scenario.phase.pk}/", scenario.organiser)
    other_tab = visit(ORGANISE_URL, scenario.organiser)
    click_button(other_tab, "Show live scores")
    click_confirmation(other_tab)
    expect_text(other_tab, "Live scores are shown")
    page.locator("[name=quota]").fill("77")
    click_button(page, "Save the phase")
    expect_text(page, "Nothing was saved, because “Scores on the hidden test set” changed")
    assert Phase.objects.values_list("released", "quota").get() == (True, scenario.phase.quota)
    click_button(page, "Save the phase")
    expect_text(page, "is saved")
    assert Phase.objects.values_list("released", "quota").get() == (True, 77)

    page.goto(f"{ORGANISE_URL}data/test/")
    page.get_by_label("Teams can download the truth").check()
    click_button(page, "Save the downloads")
    expect_text(page, f"The phase “{scenario.phase}” has not ended")
    for answer, message, is_shared in (("yes", "expected “test”, got “yes”", False), ("test", "are saved", True)):
        page.get_by_label("to confirm").fill(answer)
        click_button(page, "Share the truth of this split")
        expect_text(page, message)
        assert Split.objects.get(name="test").truth_downloadable is is_shared


def test_unseen_terms_are_not_accepted_and_submitting_needs_them(scenario, visit):
    page = visit(f"{TASK_URL}submit/", scenario.owner)
    page.locator("[name=image]").select_option(str(scenario.image.pk))
    page.locator("[name=command]").fill("run")
    Task.objects.update(terms="First version")
    click_button(page, "Submit")
    expect_text(page, "terms have changed")
    assert not Submission.objects.exists()

    page.goto(f"{TASK_URL}team/")
    new_team_page = visit(f"{TASK_URL}team/", scenario.non_member)
    new_team_page.get_by_label("Team name").fill("Newcomers")
    new_team_page.get_by_label("I accept").check()
    Task.objects.update(terms="Second version")
    buttons = {page: "Accept the terms", new_team_page: "Create the team"}
    for tab, name in buttons.items():
        click_button(tab, name)
        expect_text(tab, "terms changed after you opened this page")
        expect_text(tab, "Second version")
    task = Task.objects.get()
    assert not has_accepted_terms(scenario.owner, task)
    assert not Team.objects.filter(name="Newcomers").exists()
    for tab, name in buttons.items():
        click_button(tab, name)
        expect(tab).not_to_have_url(tab.url.partition("/tasks/")[0] + f"{TASK_URL}team/")
    assert has_accepted_terms(scenario.owner, task)
    assert has_accepted_terms(scenario.non_member, task)


def test_interrupted_upload_resumes_and_open_form_keeps_its_phase(scenario, visit, tmp_path):
    def submit_archive(command):
        page.goto(f"{TASK_URL}submit/")
        page.locator("[name=archive]").set_input_files(archive)
        page.locator("[name=command]").fill(command)
        click_button(page, "Submit")

    archive = write_busybox_archive(tmp_path / "new.tar", files={"weights": random.Random(0).randbytes(1000)})
    page = visit(TASK_URL, scenario.owner)
    page.route("**?offset=0", lambda route: route.abort())
    submit_archive("run")
    expect_text(page, "Trying again")
    submit_archive("other")
    expect_text(page, "already has this archive")
    page.unroute_all()
    submit_archive("run")
    expect(page.locator("[data-split=smoke] .status")).to_have_text("queued")
    assert Submission.objects.get().image.is_ready
    assert get_remaining_quota(scenario.team, scenario.phase) == scenario.phase.quota - 1

    page.goto(f"{TASK_URL}submit/")
    page.locator("[name=image]").select_option(str(scenario.image.pk))
    page.locator("[name=command]").fill("run")
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=1))
    Phase.objects.create(task=scenario.task, split=scenario.phase.split, name="Next", opens_at=timezone.now())
    click_button(page, "Submit")
    expect_text(page, f"The phase “{scenario.phase}” closed at")
    assert Submission.objects.count() == 1


def test_cancellation_and_disqualification_list_their_consequences(scenario, visit):
    run = create_scored_run(scenario)
    second_phase = Phase.objects.create(task=scenario.task, split=scenario.phase.split, name="Second")
    run_archived_submissions(scenario.organiser, second_phase, source=scenario.phase, only_finals=True)
    scenario.process_next_run()
    Phase.objects.filter(pk=second_phase.pk).update(published=True)
    page = visit(f"{ORGANISE_URL}runs/{run.pk}/", scenario.organiser)
    page.get_by_label("Reason").fill("Trained on\nthe test set")
    click_button(page, "Disqualify")
    expect_text(page, "“Second”, whose published results can change")
    scenario.update_phase(released=True)
    click_button(page, "Disqualify this submission")
    expect_text(page, "The consequences have changed")
    expect_text(page, f"“{scenario.phase}”, whose live leaderboard")
    assert second_phase.leaderboard_entries.exists()
    click_button(page, "Disqualify this submission")
    expect_text(page, "The submission is disqualified")
    assert Submission.objects.get().disqualification.reason == "Trained on\nthe test set"
    assert not second_phase.leaderboard_entries.exists()

    submission = scenario.submit()
    scenario.process_next_run()
    scenario.claim_run()
    page = visit(submission.get_absolute_url(), scenario.owner)
    click_button(page, "Cancel this submission")
    expect_text(page, "still uses one run of your quota")
    page.get_by_role("link", name="Go back").click()
    expect(page.locator("[data-split=hidden] .status")).to_have_text("running")
    click_button(page, "Cancel this submission")
    page.locator("#confirmation button").click()
    expect(page.locator("[data-split=hidden] .status")).to_have_text("cancelled")


def test_double_click_on_newer_forms_has_one_effect(scenario, visit, bundle, tmp_path):
    def submit_twice(path, button, message, **fields):
        if path:
            page.goto(path)
        for name, value in fields.items():
            control = page.locator(f"main [name={name}]").last
            control.set_input_files(value) if isinstance(value, Path) else control.fill(value)
        with page.expect_navigation():
            click_twice(page, button)
        expect_text(page, message)
        expect(page.locator(".errorlist, .notice.error")).to_have_count(0)

    User.objects.filter(pk=scenario.organiser.pk).update(is_admin=True)
    page = visit(TASK_URL, scenario.organiser)
    submit_twice(f"{TASK_URL}questions/new/", "Post the question", "Which data?", title="Which data?", body="Any?")
    submit_twice("", "Post the reply", "Only ours.", body="Only ours.")
    path = f"{ORGANISE_URL}participation/new-question/"
    submit_twice(path, "Save the question", "is saved", label="Country", key="country")
    (corrections := tmp_path / "new.csv").write_text("id,label,text\nnew-1,yes,A new text\n")
    submit_twice(f"{ORGANISE_URL}training-data/", "Upload", "One more.", file=corrections, note="One more.")
    runtime = write_stub_runtime(tmp_path / "own.tar")
    submit_twice(f"{ORGANISE_URL}settings/", "Add a runtime", "is added", runtime_name="own", archive=runtime)
    endpoint = {"name": "llm", "url": "https://models.example.org/v1", "model": "small"}
    submit_twice("/admin/endpoints/", "Save the endpoint", "is saved", **endpoint)
    page.goto(f"{ORGANISE_URL}announcements/")
    page.get_by_label("Title").fill("News")
    page.locator("[name=body]").fill("One\nTwo")
    click_button(page, "Post")
    submit_twice("", "Post this announcement", "mailed to 3 participants")
    task = Task.objects.get()
    counts = [records.count() for records in (task.posts, task.data_versions, task.runtimes, Endpoint.objects)]
    assert (counts, len(task.registration_questions)) == ([2, 2, 1, 1], 1)
    assert task.announcements.get(title="News").body == "One\nTwo"
    assert task.audit_entries.filter(action__contains="runtime").count() == 1

    page.goto(f"{ORGANISE_URL}editions/")
    page.get_by_label("Format").first.select_option("bundle")
    submit_twice("", "Upload", "Short name", file=Path(shutil.make_archive(tmp_path / "next", "zip", bundle)))
    submit_twice("", "Create the edition", "The new edition is a draft", slug="next")
    assert (Task.objects.count(), Preparation.objects.count()) == (2, 0)

    run = create_scored_run(scenario)
    for path, button, name in (
        (f"{ORGANISE_URL}runs/{run.pk}/", "Delete…", str(run.submission_id)),
        ("/tasks/next/organise/data/test/", "Delete the test set", "test"),
        ("/tasks/next/organise/settings/", "Delete the task", "next"),
    ):
        page.goto(path)
        page.get_by_role("button", name=button).click()
        submit_twice("", page.locator("#confirmation button").inner_text(), "is deleted", confirmation=name)
    assert (Task.objects.get(), Submission.objects.count()) == (task, 0)
    assert task.audit_entries.filter(action__startswith="Deleted").count() == 1


def test_button_asks_on_a_page_and_going_back_changes_nothing(scenario, visit):
    page = visit(ORGANISE_URL, scenario.organiser, phone=True)
    click_button(page, "Make it a draft again")
    expect_text(page, "hidden from everyone but its organisers")
    page.get_by_role("link", name="Go back").click()
    assert Task.objects.get().published
    click_button(page, "Make it a draft again")
    click_confirmation(page)
    assert not Task.objects.get().published


def test_archived_submissions_name_the_team_without_an_image(scenario, visit, tmp_path):
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    create_scored_run(scenario)
    (path := tmp_path / "predictions.jsonl").write_text(format_predictions("test"))
    for user, team in ((scenario.owner, scenario.team), (scenario.other_user, scenario.other_team)):
        score_run(submit(user, team, scenario.phase, PredictionsFile(path, path.name)).runs.get().pk)
    phase = Phase.objects.create(task=scenario.task, split=scenario.phase.split, name="Second")
    page = visit(f"{ORGANISE_URL}phases/{phase.pk}/", scenario.organiser)
    click_button(page, "Queue the runs")
    click_confirmation(page)
    for text in ("Queued 1 run", "so its last image"):
        expect_text(page, text)
    expect(page.locator(".notice", has_text="Rivals")).to_be_visible()
    assert phase.runs.get(hidden=True).team == scenario.team
