"""What the pages state, and what a user can find and do on them, in a real browser."""

import csv
import io
import json
import re
import socket
from datetime import timedelta

from django.core import mail
from django.utils import timezone
from playwright.sync_api import expect

from blindrun.export.jobs import run_export_jobs
from blindrun.models import Mail, Page, Phase, ResourceClass, Task, Team, User
from blindrun.models.runs import Attempt
from blindrun.services import tokens
from blindrun.services.mail import send_due_mail
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.tasks.creation import create_task
from blindrun_runners.job import ExitStatus
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.generic.bias_page import build_bias_page
from tests.support.bundles import generate_items
from tests.support.live_site import PASSWORD
from tests.support.navigation import click_and_load
from tests.support.results import create_scored_run, end_phase, release_phase

TASK = "/tasks/yes-no/"
LEADERBOARD = f"{TASK}leaderboard/"


def click_button(page, name):
    click_and_load(page.get_by_role("button", name=name, exact=True))


def submit_form(page, button, **fields):
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)
    click_button(page, button)


def get_text(page, path=None, selector="main"):
    if path:
        page.goto(path)
    return " ".join(page.locator(selector).inner_text().split())


def create_upload(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def find_mailed_path(pattern):
    return re.search(rf"/\w+{pattern}\S+", Mail.objects.latest("id").body)[0]


def test_leaderboard_filter_sort_and_lead(visit, scenario):
    create_scored_run(scenario, error_count=4)
    create_scored_run(scenario, as_other_team=True, error_count=150)
    release_phase(scenario)
    page = visit(LEADERBOARD)
    assert "leads by more than the width of its interval" in get_text(page)
    release_phase(scenario, retired=True)
    refresh_changed_ties()
    assert "lead over second is significant" in get_text(page, LEADERBOARD)
    assert "≈" not in get_text(page)

    with page.expect_navigation():
        page.get_by_label("Slice").select_option("lang=en")
    page.go_back()
    expect(page.get_by_label("Slice")).to_have_value("")

    page.goto(url := f"{page.url}?sort=accuracy")
    page.get_by_label("Slice").press("ArrowDown")
    page.get_by_label("Slice").press("ArrowDown")
    assert page.url == url
    with page.expect_navigation():
        page.get_by_label("Slice").press("Enter")
    assert "Ranked by accuracy on lang=sq" in get_text(page)

    page = visit(f"{LEADERBOARD}?sort=memory", phone=True)
    expect(page.locator("th[aria-sort]")).to_be_in_viewport(ratio=0.99)


def test_overview_states_limits_dates_headings_and_folds_keywords(visit, scenario):
    ResourceClass.objects.update(memory_mb=777, time_s=45)
    Task.objects.update(page=build_bias_page(scenario.task.spec, "Text.", ["zebra"], None, 5))
    page = visit(TASK)
    assert "777 MB and 45 s" in get_text(page)
    assert "zebra" not in get_text(page)
    page.get_by_text("Show the keywords").click()
    expect(page.get_by_text("zebra")).to_be_visible()

    sentence = "A subgroup is the texts that have one of these keywords, as whole words in any letter case:"
    Task.objects.update(page=f"{sentence}\n`zebra`, `okapi`.\nOnly large subgroups count.\n")  # as 0.1.0 wrote it
    assert get_text(page, TASK, "article").endswith("They may be offensive. Only large subgroups count.")

    Task.objects.update(page="# Yes or no\n\nSome text.\n")
    assert get_text(page, TASK, "article").startswith("Some text")

    rules = Page.objects.create(task=scenario.task, title="Rules", body="# Eligibility\n\nAnyone.")
    assert get_text(page, f"{TASK}pages/{rules.pk}/") == "Rules Eligibility Anyone."

    end_phase(scenario)
    opens_at = timezone.now() + timedelta(days=2)
    Phase.objects.create(task=scenario.task, split=scenario.phase.split, name="Second", opens_at=opens_at)
    assert re.search("upcoming.*Second phase opens", get_text(page, "/"))


def test_phase_state_is_current(visit, scenario):
    end_phase(scenario)
    page = visit(f"{TASK}team/", scenario.owner)
    assert "Closed on" in get_text(page)
    assert "left" not in get_text(page)
    assert "Hidden until published" in get_text(page, TASK)
    scenario.update_phase(admits_late=True)
    create_scored_run(scenario)
    release_phase(scenario)
    assert "Live, rounded" in get_text(page, TASK)
    release_phase(scenario, retired=True)
    assert "late" in get_text(page, LEADERBOARD, ".leaderboard")
    assert "being computed" not in get_text(page)


def test_rejected_team_is_not_called_disqualified_and_can_be_approved(visit, scenario):
    Team.objects.filter(pk=scenario.team.pk).update(approved=False)
    page = visit(f"{TASK}organise/teams/{scenario.team.pk}/", scenario.organiser)
    submit_form(page, "Reject", reason="A duplicate.")
    if page.locator("#confirmation").count():
        click_and_load(page.locator("#confirmation button"))
    assert "The team is rejected" in get_text(page)
    team_page = visit(f"{TASK}team/", scenario.owner)
    assert "have rejected your team" in get_text(team_page)
    assert "disqualif" not in (get_text(page) + get_text(team_page) + Mail.objects.latest("id").body).lower()
    click_button(page, "Approve this team")
    assert "participating" in get_text(page)
    assert Team.objects.get(pk=scenario.team.pk).approved


def test_run_and_image_choices_have_names_scores_and_true_marks(visit, scenario):
    create_scored_run(scenario, name="first", error_count=100)
    run = create_scored_run(scenario, name="second", error_count=40)
    page = visit(f"{TASK}team/", scenario.owner)
    rows = page.get_by_role("row").filter(has_text=scenario.phase.name)
    expect(rows).to_have_text(
        [re.compile(r"second last valid.*hidden", re.DOTALL), re.compile(r"first\s.*hidden", re.DOTALL)]
    )
    assert "macro_f1" not in get_text(page, f"{TASK}submit/", "[name=image]")

    release_phase(scenario)
    crashing = scenario.submit(name="third")
    set_final_selection(scenario.owner, crashing, final=True)
    scenario.process_submission(ending=ExitStatus.CRASHED)
    page.goto(f"{TASK}team/")
    patterns = [r"third\s+\w+\s+crashed", r"second counts.*0\.90", r"first\s+\w+\s+finished\s+0\.75"]
    expect(rows).to_have_text([re.compile(pattern, re.DOTALL) for pattern in patterns])
    assert "final" not in get_text(page, crashing.get_absolute_url())
    assert "third, macro_f1 0.90" in get_text(page, f"{TASK}submit/", "[name=image]")

    smoke_run = run.submission.runs.get(hidden=False)
    for path in (run.submission.get_absolute_url(), smoke_run.get_absolute_url()):
        assert get_text(page, path).count("normally in the training data") == 1


def test_link_of_replaced_run_stays_public_only_if_it_was(visit, scenario):
    never_listed = create_scored_run(scenario, error_count=0)
    record = create_scored_run(scenario, error_count=40)
    other = create_scored_run(scenario, as_other_team=True, error_count=80)
    release_phase(scenario)
    create_scored_run(scenario, error_count=120)
    page = visit(record.get_absolute_url())
    assert re.search(r"0\.90.*has replaced it", get_text(page))
    assert "0.10" in get_text(page, f"/runs/{record.pk}/compare/?with={other.pk}")
    assert "Owners 0.90" in get_text(page, f"{LEADERBOARD}progress/", ".table")
    assert page.goto(never_listed.get_absolute_url()).status == 404
    scenario.update_phase(released=False)
    assert page.goto(record.get_absolute_url()).status == 404
    release_phase(scenario)
    Team.objects.filter(pk=scenario.team.pk).update(disqualification="Cheating.")
    assert page.goto(record.get_absolute_url()).status == 404


def test_original_spreadsheet_corrects_truth_after_preview_and_supersedes_snapshot(visit, scenario):
    create_scored_run(scenario)
    page = visit(f"{TASK}organise/export/", scenario.organiser)
    click_button(page, "Create a results snapshot")
    run_export_jobs()
    assert "Download" in get_text(page, f"{TASK}organise/export/", ".card:has(h3:text('Results snapshots'))")
    assert "superseded" not in get_text(page)

    rows = [*generate_items("test"), *generate_items("train")]
    old_label, rows[7]["label"] = rows[7]["label"], "no" if rows[7]["label"] == "yes" else "yes"
    old_truth = scenario.phase.split.revision.truth
    for columns, notice in ((("text", "label"), "matched by text"), (("id", "text", "label"), "Ignored 20 rows")):
        lines = [columns, *([row[column] for column in columns] for row in rows)]
        page.goto(f"{TASK}organise/data/test/")
        page.get_by_label("Corrected truth").set_input_files(create_upload("all.csv", "\n".join(map(";".join, lines))))
        click_button(page, "Preview the changes")
        assert notice in get_text(page)
        assert get_text(page, selector="tbody") == f"{rows[7]['id']} {old_label} {rows[7]['label']}"
    assert Phase.objects.get().split.revision.truth == old_truth
    click_button(page, "Replace and rescore")
    assert "1 label changed. Rescoring 1 run" in get_text(page)
    assert "superseded" in get_text(page, f"{TASK}organise/export/")


def test_spreadsheet_that_was_prepared_with_options_corrects_truth(visit, scenario, tmp_path):
    def write_table():
        path.write_text("tweet;stars\n" + "".join(f"{text};{count}\n" for text, count in stars.items()), "cp1252")
        return path

    path, stars = tmp_path / "all.csv", {f"café number {index}": index % 5 + 1 for index in range(100)}
    options = {"text_column": "tweet", "label_columns": ("stars",), "encoding": "cp1252"}
    prepare("table", write_table(), tmp_path / "new", Options(threshold=3, label_map=("0=bad", "1=good"), **options))
    create_task(scenario.organiser, tmp_path / "new", slug="stars")
    items = map(json.loads, (tmp_path / "new/splits/test/input/items.jsonl").read_text().splitlines())
    item = next(item for item in items if stars[item["text"]] < 3)
    stars[item["text"]] = 4
    page = visit("/tasks/stars/organise/data/test/", scenario.organiser)
    page.get_by_label("Corrected truth").set_input_files(write_table())
    click_button(page, "Preview the changes")
    assert get_text(page, selector="tbody") == f"{item['id']} bad good"
    click_button(page, "Replace and rescore")
    assert "1 label changed" in get_text(page)


def test_error_of_second_form_is_in_view_and_has_focus(visit, scenario):
    scenario.update_phase(accepts=Phase.Accepts.BOTH)
    page = visit(f"{TASK}submit/", scenario.owner, phone=True)
    page.get_by_label("Predictions file").set_input_files(create_upload("p.csv", "id,label\n1,maybe\n"))
    click_button(page, "Submit predictions")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("alert")).to_be_focused()


def test_polling_keeps_selection_and_clicks_and_follows_sign_out(visit, scenario):
    submission = scenario.submit()
    scenario.claim_run()
    Attempt.objects.update(log="first line\n")
    page = visit(submission.get_absolute_url(), scenario.owner)
    page.locator(".log").dblclick(position={"x": 25, "y": 20})
    Attempt.objects.update(log="first line\nsecond line\n")
    expect(page.locator(".log")).to_contain_text("second line")
    assert page.evaluate("getSelection().toString().trim()") == "first"

    page.locator("#final").hover()
    page.mouse.down()
    Attempt.objects.update(log="a line that would move the button\n" * 9)
    for _ in range(2):
        page.wait_for_event("requestfinished")
    with page.expect_navigation():
        page.mouse.up()
    assert "Remove from the final runs" in get_text(page)

    page.context.clear_cookies()
    page.wait_for_url("**/accounts/login/**")
    expect(page.locator("header.site")).to_have_count(1)


def test_polling_shows_later_runs_and_stops(visit, scenario):
    page = visit(scenario.submit().get_absolute_url(), scenario.owner)
    scenario.process_submission()
    expect(page.locator("[data-split=hidden] .status")).to_have_text("finished")
    expect(page.locator("[data-poll-url]")).to_have_count(0)
    polled_text = get_text(page)
    assert polled_text == get_text(page, page.url)


def test_polling_backs_off_after_a_slow_response(visit, scenario):
    page = visit(scenario.submit().get_absolute_url(), scenario.owner)
    page.evaluate("""() => {
        const fetchNow = fetch;
        window.requestTimes = [];
        window.fetch = (...parameters) => {
            requestTimes.push(performance.now());
            return new Promise((resolve) => setTimeout(resolve, 500)).then(() => fetchNow(...parameters));
        };
    }""")
    while len(request_times_ms := page.evaluate("requestTimes")) < 2:
        page.wait_for_event("requestfinished")
    assert request_times_ms[1] - request_times_ms[0] > 2900


def test_navigation_on_phone_takes_one_row_each(visit, scenario):
    Page.objects.bulk_create(Page(task=scenario.task, title=f"Page {index}") for index in range(6))
    page = visit(f"{TASK}organise/", scenario.organiser, phone=True)
    assert len(set(page.locator(".tabs a").evaluate_all("links => links.map(link => link.offsetTop)"))) == 1
    expect(page.locator(".tabs [aria-current]")).to_be_in_viewport(ratio=0.99)
    assert page.get_by_role("heading", name="Phases").bounding_box()["y"] < 740 / 3
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("button", name="Organiser pages").tap()
    page.get_by_role("link", name="Audit log").tap()
    page.wait_for_url("**/organise/log/")


def test_invitation_survives_sign_up_and_team_name_stays_text(visit, scenario, settings):
    settings.ACCOUNT_EMAIL_VERIFICATION = "mandatory"
    name = "=?utf-8?q?Win?= evil.example"
    page = visit(f"{TASK}team/settings/", scenario.owner)
    submit_form(page, "Save", name=name)
    page.goto(f"{TASK}team/settings/")
    submit_form(page, "Invite", email="new@example.org")
    path = re.search(r"/invitations/\S+", Mail.objects.get().body)[0]
    send_due_mail()
    assert mail.outbox[0].subject == "[Blindrun] An invitation to a team in Yes or no"

    page = visit(path)
    assert f"Join {name}" in get_text(page)
    page.get_by_role("link", name="Sign in", exact=True).click()
    page.get_by_role("banner").get_by_role("link", name="Sign up").click()
    page.wait_for_url(f"**/signup/?next={path}")
    submit_form(page, "Sign up", email="new@example.org", password1=PASSWORD)
    page.goto(find_mailed_path("/confirm-email/"))
    click_button(page, "Confirm")
    click_button(page, "Join the team")
    assert scenario.team.memberships.filter(user__email="new@example.org").exists()

    Team.objects.filter(pk=scenario.team.pk).update(name="\x01=1+1")
    create_scored_run(scenario)
    export = visit(TASK, scenario.organiser).request.get(f"{TASK}organise/export/{scenario.phase.pk}/files/teams.csv")
    assert "'\x01=1+1" in {cell for row in csv.reader(io.StringIO(export.text())) for cell in row}


def test_lookalike_team_names_are_rejected(visit, scenario):
    Team.objects.filter(pk=scenario.team.pk).update(name="Équipe")
    page = visit(f"{TASK}team/", scenario.non_member)
    for name, error in (("Riv\u200bals", "U+200B"), ("\u3164", "U+3164"), ("e\u0301quipe", "already has a team")):
        submit_form(page, "Create the team", name=name)
        assert error in page.get_by_role("alert").inner_text()
    submit_form(page, "Create the team", name="می\u200cدانیم")
    assert scenario.non_member.memberships.exists()


def test_account_mail_is_queued_during_outage_and_reset_revokes_tokens(visit, scenario, settings):
    backend = "django.core.mail.backends.smtp.EmailBackend"
    with socket.socket() as unused_socket:  # bound and not listening, so it refuses connections
        unused_socket.bind(("127.0.0.1", 0))
        options = {"host": "127.0.0.1", "port": unused_socket.getsockname()[1]}
        settings.MAILERS = {"default": {"BACKEND": backend, "OPTIONS": options}}
        token = tokens.create_token(scenario.owner, name="CLI")
        page = visit("/accounts/signup/")
        submit_form(page, "Sign up", email="new@example.org", password1=PASSWORD)
        page.goto("/accounts/email/")
        page.locator("input[type=email]").fill(scenario.other_user.email)
        click_button(page, "Add the address")
        page.get_by_label(scenario.other_user.email).check()
        click_button(page, "Make primary")
        assert "Another account uses that e-mail address" in get_text(page)
        assert User.objects.get(email="new@example.org").emailaddress_set.get(primary=True).email == "new@example.org"

        page = visit("/accounts/password/reset/")
        submit_form(page, "Send the link", email=scenario.owner.email)
        send_due_mail()
    assert {"new@example.org", scenario.owner.email} <= set(Mail.objects.values_list("recipient", flat=True))
    page.goto(find_mailed_path("/password/reset/key/"))
    submit_form(page, "Change the password", password1=PASSWORD, password2=PASSWORD)
    assert "Revoked 1 API token" in get_text(page)
    assert page.request.get("/api/me", headers={"Authorization": f"Bearer {token}"}).status == 401
