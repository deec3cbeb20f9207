"""The organiser's and the admin's actions, through their pages."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Mail, Run, User
from blindrun.services.teams.membership import create_team
from blindrun.services.teams.quota import get_remaining_quota
from blindrun_runners.job import ExitStatus
from tests.support.bundles import SECRET
from tests.support.confirmation import post_confirmed

ORGANISE_URL = "/tasks/yes-no/organise/"


@pytest.fixture
def post_action(client, scenario):
    """Return a function that posts `fields` to `path` as the organiser, and returns the resulting page.

    The newest audit entry must contain `audit_text`.
    """

    def post_action(path, audit_text="", /, **fields):
        client.force_login(scenario.organiser)
        response = post_confirmed(client, ORGANISE_URL + path, fields, follow=True)
        assert response.status_code == 200
        assert audit_text in scenario.task.audit_entries.first().action
        return response.text

    return post_action


def test_registration_can_require_approval(post_action, scenario):
    assert "To restrict the data" in post_action("settings/registration/", approves_teams="False", restricts_data="on")
    post_action("settings/registration/", "terms", approves_teams="True", terms="Be kind.")
    scenario.task.refresh_from_db()
    team = create_team(scenario.non_member, scenario.task, name="Newcomers", accepts_terms=True)
    assert not team.approved
    post_action(f"teams/{team.pk}/approve/", "Approved the team Newcomers")
    assert scenario.task.teams.get(pk=team.pk).approved
    assert Mail.objects.filter(recipient=scenario.non_member.email).exists()


def test_extension_late_admission_and_extra_runs_apply_to_one_team(post_action, scenario):
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=2))
    page = f"teams/{scenario.team.pk}/"
    extension = f"{page}phases/{scenario.phase.pk}/extension/"
    assert "time of day" in post_action(extension, closes_at="2099-01-01")
    post_action(extension, "2099-01-01 23:59:59 Anywhere on Earth", closes_at="2099-01-01T23:59")
    assert not scenario.submit().late
    post_action(extension, "late, unranked", admits_late="on")
    assert scenario.submit().late
    with pytest.raises(RuleViolationError, match="closed at"):
        scenario.submit_as_other_team()
    post_action(f"{page}phases/{scenario.phase.pk}/grant/", "by 5.", count=5)
    assert get_remaining_quota(scenario.team, scenario.phase) == 13
    post_action(f"{page}members/{scenario.teammate.pk}/remove/", "Removed teammate")
    assert scenario.team.memberships.get().user == scenario.owner


def test_disqualification_removes_leaderboard_entry_until_reinstated(post_action, scenario):
    scenario.submit()
    for page in (f"runs/{scenario.process_submission().pk}/", f"teams/{scenario.team.pk}/"):
        assert "required" in post_action(f"{page}disqualify/", reason=" ")
        assert "&lt;b&gt;Copied" in post_action(f"{page}disqualify/", "Copied", reason="<b>Copied")
        assert scenario.phase.leaderboard_entries.count() == 0
        post_action(f"{page}reinstate/", "Reinstated")
        assert scenario.phase.leaderboard_entries.count() == 1


def test_rerun_uses_no_quota_and_replaces_original_run(post_action, scenario):
    scenario.submit()
    page = f"runs/{scenario.process_submission().pk}/"
    post_action(f"{page}rerun/", "Reran submission")
    assert "not ended yet" in post_action(f"{page}rerun/")
    post_action(f"runs/{Run.objects.last().pk}/stop/", "Stopped")
    assert Run.objects.last().state == "cancelled"
    post_action(f"{page}rerun/", "Reran submission")
    assert scenario.process_next_run(error_count=40) == scenario.phase.leaderboard_entries.get().run
    assert get_remaining_quota(scenario.team, scenario.phase) == 9


def test_reveal_shows_scores_of_one_run_and_release_shows_all(post_action, scenario, client):
    urls = {
        scenario.owner: scenario.submit().get_absolute_url(),
        scenario.other_user: scenario.submit_as_other_team().get_absolute_url(),
    }
    for _ in range(4):
        scenario.process_next_run(error_count=92)

    def get_visibility():
        return [client.force_login(user) or "0.77" in client.get(url).text for user, url in urls.items()]

    assert get_visibility() == [False, False]
    post_action(f"runs/{scenario.team.runs.last().pk}/reveal-scores/", "Revealed the scores")
    assert get_visibility() == [True, False]
    post_action(f"phases/{scenario.phase.pk}/release/", "Released")
    assert get_visibility() == [True, True]


def test_runs_are_filtered_in_a_constant_number_of_queries(scenario, client):
    client.force_login(scenario.organiser)

    def list_run_ids(**filters):
        with CaptureQueriesContext(connection) as queries:
            rows = client.get(ORGANISE_URL + "runs/", filters).context["runs"].runs
        return [row.id for row in rows], len(queries)

    scenario.submit()
    crashed, query_count = scenario.process_submission(ending=ExitStatus.CRASHED, log=SECRET), list_run_ids()[1]
    waiting = scenario.submit_as_other_team().runs.get()
    assert list_run_ids()[1] == query_count
    assert list_run_ids(status="crashed")[0] == [crashed.pk]
    assert list_run_ids(team="rivals", phase=scenario.phase.pk)[0] == [waiting.pk]
    assert list_run_ids(team="\0", phase="9" * 30, status="?")[0] == []
    assert SECRET in client.get(f"{ORGANISE_URL}runs/{crashed.pk}/").text


def test_predictions_download_is_an_attachment_for_organisers_only(scenario, client):
    scenario.submit()
    url = f"{ORGANISE_URL}runs/{scenario.process_submission().pk}/predictions"
    client.force_login(scenario.organiser)
    assert client.get(url)["Content-Disposition"].startswith("attachment")
    client.force_login(scenario.owner)
    assert client.get(url).status_code == 404


def test_organiser_edits_pages_limits_announcements_and_publication(post_action, scenario, client):
    assert "<em>new</em>" in post_action("pages/", "title, the overview", title="Renamed", page="*new*")
    assert "<strong>Early" in post_action("pages/new/", "Dates", title="Dates", body="**Early**")
    post_action(f"pages/{scenario.task.pages.get().pk}/delete/", "Deleted the page")
    post_action("settings/limits/", "time_s to 7", **scenario.task.spec.limits.model_dump() | {"time_s": 7})
    scenario.submit()
    assert scenario.claim_run().limits.time_s == 7
    assert "3 participants" in post_action("announcements/", "Hello", title="Hello", body="News")
    assert Mail.objects.filter(subject__contains="Renamed: Hello").count() == 3
    post_action("unpublish/", "draft")
    client.logout()
    assert client.get("/tasks/yes-no/").status_code == 404


def test_ranked_team_member_cannot_become_organiser_and_last_organiser_cannot_be_removed(post_action, scenario):
    assert "ranked team Owners" in post_action("settings/organisers/", email=scenario.owner.email)
    assert "needs an organiser" in post_action(f"settings/organisers/{scenario.organiser.pk}/remove/")
    post_action("settings/organisers/", "Added non_member", email=scenario.non_member.email.upper())
    post_action(f"settings/organisers/{scenario.organiser.pk}/remove/", "Removed organiser")
    assert scenario.task.organisers.get() == scenario.non_member


def test_only_admin_changes_roles_and_last_admin_cannot_be_demoted(scenario, client):
    def post_role_change(user, action, target):
        client.force_login(user)
        status = post_confirmed(client, f"/admin/users/{target.pk}/{action}/").status_code
        return status, *User.objects.values_list("can_create_tasks", "is_admin").get(pk=target.pk)

    admin = User.objects.create_superuser("admin@example.org")
    assert post_role_change(scenario.organiser, "approve", scenario.owner) == (403, False, False)
    assert post_role_change(admin, "approve", scenario.owner) == (302, True, False)
    assert post_role_change(admin, "withdraw", scenario.owner) == (302, False, False)
    assert post_role_change(admin, "demote", admin) == (302, True, True)
    assert post_role_change(admin, "promote", scenario.owner) == (302, False, True)
    assert list(client.get("/admin/", {"q": "OTHER_USER\0"}).context["page"]) == [scenario.other_user]


def test_retired_split_reveals_logs_and_archived_images_run_in_new_phase(post_action, scenario, client):
    url = scenario.submit().get_absolute_url()
    scenario.process_submission(log=SECRET)
    form = {"time_zone": "Europe/Rome", "accepts": "image", "released": "at_once", "grace_minutes": 0}
    form |= {"quota": 3, "free_failures": 0, "fault_refunds": 2, "final_runs": 1}
    smoke, page = scenario.task.splits.get(name="smoke").pk, f"phases/{scenario.phase.pk}/"
    assert "occurs twice" in post_action(page, **form, name="Test", closes_at="2020-10-25T02:30")
    post_action(page, "closes 2020-10-25 12:00 Europe/Rome", **form, name="Test", closes_at="2020-10-25T12:00")
    post_action("data/test/downloads/", "inputs and truth", inputs="on", truth="on")
    client.force_login(scenario.owner)
    assert SECRET not in client.get(url).text
    assert "type its name" in post_action("data/test/retire/", confirmation="yes")
    post_action("data/test/retire/", "Retired", confirmation="test")
    client.force_login(scenario.owner)
    assert SECRET in client.get(url).text
    assert client.get("/tasks/yes-no/data/test/truth.zip").status_code == 200
    post_action("phases/new/", "Added the phase", **form, name="Practice", split=smoke)
    post_action(
        f"phases/{scenario.task.phases.last().pk}/run-archived/", "Queued 1", source=scenario.phase.pk, only_finals="on"
    )
