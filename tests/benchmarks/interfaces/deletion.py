"""Exporting an account, and deleting a submission, an account, a test set and a task."""

from blindrun.models import Erasure, Split, Submission, Task, User
from tests.benchmarks.interfaces.workload import API

INTERFACES = ("page", "api", "command")


def time_interfaces(timer, workload):
    _time_accounts_and_submissions(timer, workload)
    organiser = workload.organiser
    for interface in INTERFACES:
        workload.create_bulk_task(f"split-{interface}")
    timer.time_form(organiser, "/tasks/split-page/organise/data/test/delete/", confirmation="test")
    timer.time_reads(organiser, "/api/tasks/split-api/splits/test/deletion")
    timer.time_request(organiser, "POST", "/api/tasks/split-api/splits/test/deletion", json={"confirmation": "test"})
    timer.time_commands(organiser, "task delete-test-set split-command test --yes")
    assert not Split.objects.filter(task__slug__startswith="split-", name="test").exists()
    workload.create_bulk_task("task-command")
    timer.time_form(organiser, "/tasks/accounts/organise/delete/", confirmation="accounts")
    timer.time_commands(organiser, "task delete task-command --yes")
    assert not Task.objects.filter(slug__in=["accounts", "task-command"]).exists()
    if Task.objects.filter(slug="timed").exists():
        _time_stored_results(timer, workload)


def _time_accounts_and_submissions(timer, workload):
    organiser, teams = workload.organiser, workload.create_bulk_task("accounts")[1]
    page_user, api_user, command_user = (
        workload.add_member(team, f"deleted-{interface}") for team, interface in zip(teams, INTERFACES, strict=False)
    )
    page_id, api_id, command_id = (team.submissions.latest("pk").pk for team in teams[:3])
    timer.time_form(organiser, f"/tasks/accounts/organise/submissions/{page_id}/delete/", confirmation=page_id)
    timer.time_request(organiser, "POST", f"/api/submissions/{api_id}/deletion", json={"confirmation": str(api_id)})
    timer.time_commands(organiser, f"task delete-submission {command_id} --yes")
    assert not Submission.objects.filter(pk__in=[page_id, api_id, command_id]).exists()
    timer.time_reads(page_user, "/account/export/", "/api/me/export")
    timer.time_form(page_user, "/account/delete/", confirmation="deleted-page@example.org")
    timer.time_request(api_user, "POST", "/api/me/deletion", json={"confirmation": "deleted-api@example.org"})
    timer.time_commands(command_user, "account export", "account delete --yes")
    assert not User.objects.filter(email__startswith="deleted-").exists()


def _time_stored_results(timer, workload):
    """Delete from the task whose runs have stored predictions, and are listed in a snapshot and in citable results."""
    body = {"confirmation": "member0@example.org"}
    timer.time_request(workload.members[0], "POST", "/api/me/deletion", label="with frozen results", json=body)
    redactions = Erasure.objects.filter(kind=Erasure.Kind.TEAM_NAME)
    timer.time_wait("the frozen results are redacted", lambda: not redactions.exists())
    timer.time_reads(workload.organiser, f"{API}/deletion")
    timer.time_request(workload.organiser, "POST", f"{API}/deletion", json={"confirmation": "timed"})
