"""Storage charges, their limits, and the deletion of a team's files."""

import importlib
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.db import connection

from blindrun.core.errors import RuleViolationError
from blindrun.models import StorageCharge, Team, User
from blindrun.services.code.uploads import store_code
from blindrun.services.images.registration import add_image
from blindrun.services.moderation.runs import rerun_submission
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.tasks.creation import create_task
from blindrun.services.team_models.management import delete_model
from blindrun.services.teams import membership
from blindrun.services.usage import deletion
from blindrun.services.usage.limits import get_usage, set_extra_limits
from blindrun.services.usage.storage import Kind, StorageLimitError, charge_storage, reserve_transfer
from blindrun.storage import blobs
from blindrun_runners.job import ExitStatus
from tests.support import bundles
from tests.support.team_models import add_test_model

MB = 1 << 20


@pytest.fixture
def purge(settings):
    def purge():
        lease_s, settings.LEASE_S = settings.LEASE_S, 0
        deletion.purge_storage()
        settings.LEASE_S = lease_s

    return purge


def get_used_bytes(team):
    return get_usage(team).storage_bytes


def list_charges():
    return sorted(StorageCharge.objects.values_list("team", "kind", "key", "size"))


def test_hidden_run_does_not_change_usage(scenario):
    scenario.submit()
    scenario.process_next_run(log="x" * 1000)
    usage = get_usage(scenario.team)
    assert usage.storage_by_kind["run"] > 1000
    assert usage.storage_by_kind["file"] > scenario.image.size
    assignment = scenario.claim_run()
    assert get_usage(scenario.team) == usage
    scenario.report_attempt(
        assignment, output=bundles.format_predictions("test") + "\n" * MB, log="y" * 50_000, runtime_s=59
    )
    assert get_usage(scenario.team) == usage


def test_queued_runs_reserve_their_logs(scenario, settings):
    settings.MAX_TEAM_BYTES = scenario.image.size + 2 * MB
    first, _ = scenario.submit(), scenario.submit()
    with pytest.raises(StorageLimitError, match="Delete files on your team's Usage page"):
        scenario.submit()
    assert scenario.team.submissions.count() == 2
    cancel_submission(scenario.owner, first)
    scenario.submit()


def test_team_over_its_limit_starts_no_smoke_run(scenario, settings):
    scenario.submit()
    settings.MAX_TEAM_BYTES = 1
    assert scenario.claim_run() is None
    set_extra_limits(scenario.organiser, scenario.team, extra_storage_mb=100, extra_worker_hours=0)
    assert scenario.claim_run() is not None


@pytest.mark.django_db(transaction=True)
def test_concurrent_charges_respect_team_and_account_limits(scenario, bundle, settings):
    other_task = create_task(scenario.organiser, bundle, slug="other", published=True)[0]
    team_ids = [scenario.team.pk, membership.create_team(scenario.owner, other_task, name="Again").pk]
    StorageCharge.objects.all().delete()
    settings.MAX_TEAM_BYTES, settings.MAX_ACCOUNT_BYTES = 3 * MB, 5 * MB

    def try_charge(index):
        try:
            charge_storage(team_ids[index % 2], Kind.FILE, {str(index): MB}, user_id=scenario.owner.pk)
        except StorageLimitError as error:
            return str(error)
        finally:
            connection.close()

    with ThreadPoolExecutor(12) as pool:
        errors = list(filter(None, pool.map(try_charge, range(12))))
    assert sorted(get_used_bytes(team) for team in Team.objects.filter(pk__in=team_ids)) == [2 * MB, 3 * MB]
    assert any("Across all its teams, your account uses 5 MB" in error for error in errors)


def test_recreating_a_team_gives_no_new_storage(scenario, purge):
    with pytest.raises(RuleViolationError, match="still uses storage"):
        membership.leave_team(scenario.other_user, scenario.other_team)
    deletion.delete_unused_files(scenario.other_user, scenario.other_team)
    assert get_used_bytes(scenario.other_team) == scenario.other_image.size
    purge()
    membership.leave_team(scenario.other_user, scenario.other_team)
    assert blobs.has_blob(scenario.image.archive), "the other team has the same archive"
    deletion.delete_unused_files(scenario.owner, scenario.team)
    purge()
    assert not blobs.has_blob(scenario.image.archive)


def test_deletion_keeps_what_hidden_runs_and_children_need(scenario, purge, archive):
    parent = scenario.submit(training=True)
    parent_output = scenario.process_next_run(output=os.urandom(100)).predictions
    evaluated = scenario.submit(parent=parent.pk)
    scenario.process_submission(ending=ExitStatus.CRASHED)
    unused_stage = scenario.submit(training=True)
    unused_run = scenario.process_next_run(output=os.urandom(100))
    scenario.submit()
    invalid_output = scenario.process_next_run(output=os.urandom(100), log="text").predictions

    deletion.delete_unused_files(scenario.owner, scenario.team)
    purge()
    assert blobs.has_blob(parent_output)
    assert blobs.has_blob(unused_run.predictions)
    assert not blobs.has_blob(invalid_output)
    for needed in (parent, evaluated):
        with pytest.raises(RuleViolationError, match="cannot be deleted"):
            deletion.delete_submission_files(scenario.owner, needed)
    with pytest.raises(PermissionDenied):
        deletion.delete_submission_files(scenario.other_user, unused_stage)

    deletion.delete_submission_files(scenario.owner, unused_stage)
    purge()
    assert not blobs.has_blob(unused_run.predictions)
    assert blobs.has_blob(scenario.image.archive)
    with pytest.raises(RuleViolationError, match="deleted the files"):
        scenario.submit(parent=unused_stage.pk)
    with pytest.raises(RuleViolationError, match="deleted the files"):
        rerun_submission(scenario.organiser, unused_run)


@pytest.mark.parametrize("field", ["git_commit", "registration_answers", "mounted_models"])
def test_digest_in_a_teams_text_does_not_retain_an_uncharged_file(scenario, purge, tmp_path, field):
    digest = add_test_model(scenario, "large", {"weights.bin": "large"}).revision
    if field == "git_commit":
        with zipfile.ZipFile(tmp_path / "code.zip", "w") as code_zip:
            code_zip.writestr("main.py", "pass")
            code_zip.comment = digest.encode()
        assert store_code(scenario.owner, scenario.team, tmp_path / "code.zip").git_commit == digest
    elif field == "registration_answers":
        Team.objects.update(registration_answers={"country": digest})
    else:
        scenario.submit(models=[add_test_model(scenario, digest).name])
    delete_model(scenario.owner, scenario.team, "large")
    purge()
    assert not StorageCharge.objects.filter(key=digest).exists()
    assert not blobs.has_blob(digest)


def test_file_stored_again_before_the_purge_survives(scenario, purge, archive):
    for user, team in ((scenario.owner, scenario.team), (scenario.other_user, scenario.other_team)):
        deletion.delete_unused_files(user, team)
    image = add_image(scenario.owner, scenario.team, archive)
    purge()
    assert image.is_ready
    assert blobs.has_blob(image.archive)
    assert get_used_bytes(scenario.team) == image.size


def test_transfer_reservation_becomes_charge_and_orphan_is_purged(scenario, settings, purge):
    settings.MAX_TEAM_BYTES = scenario.image.size + MB
    with reserve_transfer(scenario.team, MB, user_id=scenario.owner.pk):
        purge()
        assert get_used_bytes(scenario.team) == settings.MAX_TEAM_BYTES
        charge_storage(scenario.team.pk, Kind.FILE, {"digest": MB - 10}, user_id=scenario.owner.pk)
    charge_storage(scenario.team.pk, Kind.TRANSFER, {"tmp-of-a-killed-process": 10}, user_id=None)
    purge()
    assert get_used_bytes(scenario.team) == settings.MAX_TEAM_BYTES - 10


def test_large_form_is_rejected_before_it_is_read(scenario, client, settings):
    settings.MAX_TEAM_BYTES = 4 * MB
    for user, path, status in (
        (scenario.owner, "/tasks/yes-no/submit/", 413),
        (scenario.non_member, "/tasks/yes-no/submit/", 400),
        (scenario.owner, "/new-task/", 403),
    ):
        client.force_login(user)
        response = client.post(path, bytes(5 * MB), content_type="multipart/form-data; boundary=x")
        assert response.status_code == status
        assert not response.wsgi_request._read_started


def test_migration_creates_same_charges_as_ledger(scenario):
    scenario.submit(training=True)
    scenario.process_next_run(output=b"model", log="trained")
    scenario.submit()
    scenario.process_submission(log="hidden")
    expected = list_charges()
    StorageCharge.objects.all().delete()
    importlib.import_module("blindrun.migrations.0007_charge_existing_storage").charge_existing_storage(apps, None)
    assert list_charges() == expected


def test_organisers_and_admins_see_usage_and_raise_limits(scenario, client, settings):
    settings.MAX_TEAM_BYTES = 10 * MB
    admin = User.objects.create_superuser("admin@example.org")
    for user, path, extra_mb in (
        (scenario.organiser, f"/tasks/yes-no/organise/teams/{scenario.team.pk}/limits/", 5),
        (admin, f"/admin/usage/{scenario.team.pk}/", 7),
    ):
        client.force_login(user)
        form = {"extra_storage_mb": extra_mb, "extra_worker_hours": 1}
        page = client.post(path, form, follow=True).text
        assert f"of {10 + extra_mb} MB" in page
        assert "of 7 h" in page
    assert "Owners" in client.get("/admin/usage/").text
    client.force_login(scenario.owner)
    assert "of 17 MB" in client.get("/tasks/yes-no/team/usage/").text
    with pytest.raises(PermissionDenied):
        set_extra_limits(scenario.owner, scenario.team, extra_storage_mb=1, extra_worker_hours=0)
