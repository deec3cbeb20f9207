"""Team registration, invitations and trial teams."""

import pytest
from django.core import mail
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import LeaderboardEntry, Run, Task, Team
from blindrun.services.images.registration import add_image
from blindrun.services.mail import send_due_mail
from blindrun.services.moderation.teams import disqualify_team
from blindrun.services.submissions.creation import submit
from blindrun.services.tasks.roles import add_organiser, remove_organiser
from blindrun.services.teams import membership


def test_invitation_is_single_use_and_bound_to_email_address(scenario):
    token = membership.invite_member(scenario.owner, scenario.team, email="NON_MEMBER@example.org").split("/")[-2]
    send_due_mail()
    assert token in mail.outbox[0].body
    with pytest.raises(RuleViolationError, match="another e-mail address"):
        membership.accept_invitation(scenario.other_user, token)
    assert membership.accept_invitation(scenario.non_member, token) == scenario.team
    with pytest.raises(RuleViolationError, match="was used"):
        membership.accept_invitation(scenario.non_member, token)


def test_second_membership_and_duplicate_team_name_are_rejected(scenario):
    with pytest.raises(RuleViolationError, match="already in a team"):
        membership.create_team(scenario.owner, scenario.task, name="Second")
    with pytest.raises(RuleViolationError, match="already in a team"):
        membership.accept_invitation(
            scenario.other_user,
            membership.invite_member(scenario.owner, scenario.team, email=scenario.other_user.email).split("/")[-2],
        )
    with pytest.raises(RuleViolationError, match="already has a team"):
        membership.create_team(scenario.non_member, scenario.task, name=" owners ")
    assert Team.objects.count() == 2


def test_member_cannot_leave_team_with_submissions(scenario):
    scenario.other_team.storage_charges.all().delete()
    membership.leave_team(scenario.other_user, scenario.other_team)
    assert list(Team.objects.all()) == [scenario.team]
    scenario.submit()
    with pytest.raises(RuleViolationError, match="has submitted"):
        membership.leave_team(scenario.owner, scenario.team)


def test_paper_url_rejects_javascript_scheme(scenario):
    with pytest.raises(ValidationError):
        membership.update_team(scenario.owner, scenario.team, name="Owners", paper_url="javascript:alert(1)")


def test_trial_team_submits_to_closed_draft_and_is_not_ranked(scenario, archive):
    Task.objects.update(published=False)
    task = Task.objects.get()
    scenario.update_phase(closes_at=timezone.now(), quota=0, grace_minutes=0)
    with pytest.raises(PermissionDenied):
        membership.create_team(scenario.non_member, task, name="Early")
    trial_team = membership.create_team(scenario.organiser, task, name="Trial")
    submit(
        scenario.organiser,
        trial_team,
        scenario.phase,
        add_image(scenario.organiser, trial_team, archive),
        command="run",
    )
    assert scenario.process_submission().state == "finished"
    assert not LeaderboardEntry.objects.exists()


def test_former_organiser_cannot_create_ranked_team(scenario):
    add_organiser(scenario.organiser, scenario.task, email=scenario.non_member.email)
    remove_organiser(scenario.non_member, scenario.task, scenario.non_member)
    with pytest.raises(RuleViolationError, match="has had access to the hidden data"):
        membership.create_team(scenario.non_member, scenario.task, name="Insiders")


def test_member_cannot_leave_disqualified_team(scenario):
    disqualify_team(scenario.organiser, scenario.other_team, reason="Not eligible.")
    with pytest.raises(RuleViolationError, match="disqualified"):
        membership.leave_team(scenario.other_user, scenario.other_team)


def test_organiser_submits_trial_image_as_baseline(scenario, archive, client):
    trial_team = membership.create_team(scenario.organiser, scenario.task, name="Trial")
    submit(
        scenario.organiser,
        trial_team,
        scenario.phase,
        add_image(scenario.organiser, trial_team, archive),
        command="run",
        name="Ours",
    )
    runs = scenario.process_submission(), scenario.submit().runs.get()
    client.force_login(scenario.organiser)
    for run in (*runs, runs[0]):
        client.post(f"/tasks/yes-no/organise/runs/{run.pk}/baseline/")
    while Run.objects.filter(state="queued").exists():
        scenario.process_next_run()
    assert {(entry.team.name, entry.team.is_baseline) for entry in LeaderboardEntry.objects.all()} == {
        ("Ours", True),
        ("Owners", False),
    }
    assert Team.objects.get(is_baseline=True).submissions.count() == 1


def test_unverified_email_address_cannot_accept_invitation(scenario, settings):
    settings.HAS_EMAIL_URL = True
    token = membership.invite_member(scenario.owner, scenario.team, email="claimed@example.org").split("/")[-2]
    email_address = scenario.non_member.emailaddress_set.create(email="claimed@example.org", verified=False)
    with pytest.raises(RuleViolationError, match="another e-mail address"):
        membership.accept_invitation(scenario.non_member, token)
    email_address.set_verified()
    assert membership.accept_invitation(scenario.non_member, token) == scenario.team
