"""Deleting and archiving tasks, test sets and submissions, and what happens to their files."""

import fcntl
import shutil

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun.core.confirmation import ConfirmationRequiredError
from blindrun.core.errors import RuleViolationError, StaleAttemptError
from blindrun.export.snapshot import create_results_snapshot
from blindrun.models import (
    CodeArchive,
    LeaderboardEntry,
    Mail,
    PrecomputedResult,
    Preparation,
    QuotaEntry,
    ResultsSnapshot,
    Run,
    Runtime,
    StorageCharge,
    Submission,
    Task,
)
from blindrun.services.deletion.archiving import archive_split, archive_submission, archive_task
from blindrun.services.deletion.erasure import erase_pending_data, find_erased_digests
from blindrun.services.deletion.submissions import delete_submission, plan_submission_deletion
from blindrun.services.deletion.tasks import delete_split, delete_task, plan_split_deletion
from blindrun.services.images.registration import add_image
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.submissions.creation import submit
from blindrun.services.submissions.details import get_details, update_details
from blindrun.services.submissions.publication import publish_system
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.precomputed import sync_submissions
from blindrun.services.tasks.splits import add_test_set, replace_truth
from blindrun.services.teams import quota
from blindrun.services.teams.membership import create_team, leave_team
from blindrun.services.workers.leases import extend_lease
from blindrun.storage import blobs
from blindrun.storage.blob_references import extract_digests, get_required_digests
from blindrun.storage.pins import hold_pins
from tests.platform.services.code.test_builds import index, run_builds, submit_code  # noqa: F401
from tests.platform.services.tasks.test_editions import start_edition
from tests.support import bundles
from tests.support.api import create_api_client
from tests.support.bulk_data import add_bulk_teams
from tests.support.clock import get_midday_time_zone
from tests.support.images import write_busybox_archive
from tests.support.precomputed import add_predictions, score_queued_runs, update_spec
from tests.support.results import create_results_version, create_scored_run
from tests.support.team_models import add_test_model


def delete_as_organiser(commit, scenario, submission):
    return commit(delete_submission, scenario.organiser, submission, confirmation=str(submission.pk))


def list_nonempty_models():
    return {model.__name__ for model in apps.get_app_config("blindrun").get_models() if model.objects.exists()}


def add_precomputed_baseline(scenario, bundle, tmp_path):
    root = shutil.copytree(bundle, tmp_path / "bundle")
    update_spec(root, baselines=[{"name": "majority", "system": "majority"}])
    add_predictions(root, "majority", error_count=77)
    update_from_bundle(scenario.organiser, scenario.task, root)
    score_queued_runs()


def test_task_deletion_leaves_no_record_and_no_file(storage, scenario, commit, client, bundle, tmp_path):
    add_precomputed_baseline(scenario, bundle, tmp_path)
    truth = list(bundles.generate_items("test"))
    truth[0]["label"] = {"yes": "no", "no": "yes"}[truth[0]["label"]]
    replace_truth(scenario.organiser, scenario.phase.split, bundles.write_lines(tmp_path / "truth.jsonl", truth))
    score_queued_runs()
    model = add_test_model(scenario)
    submission = scenario.submit(models=[model.name])
    for _ in range(2):
        scenario.report_attempt(scenario.claim_run(supports_team_models=True))
        score_queued_runs()
    system = publish_system(scenario.owner, submission, licence="MIT")
    create_results_snapshot(scenario.organiser, scenario.phase)
    version = create_results_version(scenario)
    scenario.update_phase(admits_late=True)
    scenario.submit_as_other_team()
    assignment = scenario.claim_run()
    preparation = Preparation.objects.create(user=scenario.organiser, task=scenario.task, source="table")
    preparation.directory.mkdir(parents=True)
    digests = blobs.list_digests()

    with pytest.raises(ConfirmationRequiredError):
        commit(delete_task, scenario.organiser, scenario.task, confirmation="yes")
    assert blobs.list_digests() == digests
    commit(delete_task, scenario.organiser, scenario.task, confirmation="yes-no")

    assert blobs.list_digests() == set()
    assert list_nonempty_models() == {"User", "Worker", "ResourceClass", "Mail", "Erasure", "Tombstone"}
    assert not preparation.directory.exists()
    assert find_erased_digests([*digests, "0" * 64]) == sorted(digests)
    with pytest.raises(StaleAttemptError):
        extend_lease(scenario.worker, assignment.run, assignment.attempt)
    assert Mail.objects.filter(subject__endswith="was deleted").count() == 3
    for path in (f"results/{version.key}", f"systems/{system.key}"):
        urls = f"/{path}/", f"/{path}/archive.zip", f"/api/{path}", f"/api/{path}/archive.zip"
        assert [client.get(url).status_code for url in urls] == [410] * 4
    assert client.get("/results/unknown/").status_code == 404
    create_task(scenario.organiser, bundle, slug="yes-no")
    assert find_erased_digests(digests) == sorted(digests - blobs.list_digests()) != sorted(digests)


def test_later_edition_keeps_its_copies_and_files(scenario, commit, client, bundle, archive, tmp_path):
    image = add_image(scenario.owner, scenario.team, write_busybox_archive(tmp_path / "own.tar", files={"a": "b"}))
    stage = scenario.submit(image, training=True)
    scenario.process_next_run(output="weights")
    submission = scenario.submit(image, parent=stage.pk)
    update_details(scenario.owner, submission, description="A method.")
    earlier_run = scenario.process_submission(error_count=5)
    edition = start_edition(scenario, bundle, archive)
    run_archived_submissions(scenario.organiser, edition.phase, source=scenario.phase)

    commit(delete_task, scenario.organiser, scenario.task, confirmation="yes-no")

    assert blobs.list_digests() == get_required_digests() >= {image.archive}
    assert not blobs.has_blob(earlier_run.predictions)
    run = edition.process_next_run()
    assert (run.state, run.team.edition, get_details(run.submission).description) == ("finished", "yes-no", "A method.")
    assert Task.objects.get().previous_edition is None
    edition.update_phase(released=True)
    assert client.get("/tasks/next/leaderboard/").status_code == 200
    assert create_api_client(scenario.organiser).get(f"/api/submissions/{run.submission_id}/system").status_code == 400


@pytest.mark.parametrize("is_committed", [True, False])
def test_concurrent_upload_of_the_same_content_keeps_its_blob(scenario, commit, archive, is_committed):
    with hold_pins():
        digest = blobs.store_blob(archive)  # it is stored already, so nothing is copied
        commit(delete_task, scenario.organiser, scenario.task, confirmation="yes-no")
        assert blobs.list_digests() == {digest}
        if is_committed:
            Runtime.objects.create(name="own", parts=[digest])
    erase_pending_data()
    assert blobs.has_blob(digest) == is_committed


def test_request_pins_the_blobs_that_it_stores(scenario, commit, bundle, monkeypatch):
    from blindrun.services.tasks import creation

    def delete_first_task(_):
        commit(delete_task, scenario.organiser, scenario.task, confirmation="yes-no")
        return {}

    # This step runs between storing the new task's blobs and creating its records.
    monkeypatch.setattr(creation, "store_precomputed", delete_first_task)
    with blobs.create_temporary_zip(bundle, bundle.rglob("*")) as file:
        response = create_api_client(scenario.organiser).post("/api/tasks?slug=new", file.read(), "application/zip")
    assert response.status_code == 200, response.json()
    erase_pending_data()
    assert Task.objects.get().slug == "new"
    assert blobs.list_digests() == get_required_digests()


def test_erasure_waits_for_a_backup(scenario, commit):
    digests = blobs.list_digests()
    with blobs.lock_path(blobs.get_marker_directory(), fcntl.LOCK_SH):
        commit(delete_task, scenario.organiser, scenario.task, confirmation="yes-no")
    assert (blobs.list_digests(), find_erased_digests(digests)) == (digests, [])
    erase_pending_data()
    assert blobs.list_digests() == set()


def test_submission_deletion_refunds_nothing(scenario, commit):
    scenario.update_phase(quota=4, daily_quota=3, time_zone=get_midday_time_zone())
    first_run, last_run = (create_scored_run(scenario, error_count=count) for count in (1, 2))
    queued = scenario.submit()

    def get_limits():
        return quota.get_quota_balances(scenario.team, scenario.phase), quota.get_container_cap(
            scenario.phase, scenario.team
        )

    limits = get_limits()
    for submission in (queued, last_run.submission):
        delete_as_organiser(commit, scenario, submission)
    assert LeaderboardEntry.objects.get().run == first_run
    assert [blobs.has_blob(run.predictions) for run in (first_run, last_run)] == [True, False]
    delete_as_organiser(commit, scenario, first_run.submission)
    assert get_limits() == limits
    assert (limits[0][0].remaining_count, limits[0][0].daily_count) == (1, 0)
    assert (scenario.team.images.count(), blobs.has_blob(scenario.other_image.archive)) == (0, True)
    assert not scenario.team.storage_charges.filter(released_at=None).exists()
    with pytest.raises(RuleViolationError, match="has submitted"):
        leave_team(scenario.teammate, scenario.team)


def test_deleted_refund_does_not_become_a_grant_for_every_track(scenario, commit):
    submission = scenario.submit()
    quota.refund_submission(submission, kind=QuotaEntry.Kind.GRANT)
    delete_as_organiser(commit, scenario, submission)
    scenario.phase.quota_per_track = True
    scenario.phase.task.spec.tracks.append(scenario.phase.task.spec.tracks[0].model_copy(update={"name": "second"}))
    assert quota.get_container_cap(scenario.phase, scenario.team) == quota.get_container_cap(scenario.phase) + 1


def test_submission_deletion_includes_only_the_frozen_results_that_list_it(scenario, commit, client):
    superseded = create_scored_run(scenario, error_count=1).submission
    final = create_scored_run(scenario, error_count=2).submission
    snapshot, version = create_results_snapshot(scenario.organiser, scenario.phase), create_results_version(scenario)
    delete_as_organiser(commit, scenario, superseded)
    assert (ResultsSnapshot.objects.count(), client.get(version.get_absolute_url()).status_code) == (1, 200)
    consequences = " ".join(plan_submission_deletion(scenario.organiser, final).consequences)
    assert "1 results snapshot, 1 citable results version" in consequences
    assert "published leaderboard" in consequences
    delete_as_organiser(commit, scenario, final)
    assert client.get(version.get_absolute_url()).status_code == 410
    assert not any(map(blobs.has_blob, [snapshot.archive, *version.files.values()]))


def test_code_submission_keeps_shared_layers_and_models(scenario, commit):
    model = add_test_model(scenario)
    first, second = (
        submit_code(scenario.owner, {"main.py": f"print({number})", "requirements.txt": "alpha"}, models=[model.name])
        for number in (1, 2)
    )
    run_builds()
    first.image.refresh_from_db()
    code, dependency_layer = first.code_archive.digest, first.image.build.dependency_layer
    delete_as_organiser(commit, scenario, first)
    assert blobs.list_digests() == get_required_digests() >= {dependency_layer, model.revision}
    assert not blobs.has_blob(code)
    delete_as_organiser(commit, scenario, second)
    assert blobs.list_digests() == get_required_digests() >= set(extract_digests(Runtime.objects.all(), "parts"))
    assert not any([blobs.has_blob(dependency_layer), blobs.has_blob(model.revision), CodeArchive.objects.exists()])


def test_parent_submission_is_not_deleted(scenario, commit):
    stage = scenario.submit(training=True)
    child = scenario.submit(parent=stage.pk)
    with pytest.raises(RuleViolationError, match=f"delete them first: {child.pk}"):
        delete_as_organiser(commit, scenario, stage)


def test_deleted_precomputed_result_is_not_submitted_again(scenario, commit, bundle, tmp_path):
    add_precomputed_baseline(scenario, bundle, tmp_path)
    digest = PrecomputedResult.objects.get().predictions
    delete_as_organiser(commit, scenario, Submission.objects.get())
    assert (sync_submissions(Task.objects.get()), blobs.has_blob(digest)) == ((0, 0), False)


def test_split_deletion_keeps_the_results_of_other_splits(scenario, commit, bundle, tmp_path):
    root = shutil.copytree(bundle, tmp_path / "bundle")
    inputs = root / "splits/test/input/items.jsonl"
    inputs.write_text(inputs.read_text().replace('"text": "', '"text": "new '))
    (root / "splits/test/seed").unlink(missing_ok=True)
    other_split = add_test_set(scenario.organiser, scenario.task, root, name="second")[0]
    other_phase = scenario.task.phases.create(name="Second", split=other_split)
    stage = scenario.submit(training=True)
    scenario.process_next_run(output="weights")
    submit(scenario.owner, scenario.team, other_phase, scenario.image, command="run", parent=stage.pk)
    own_run = scenario.process_submission(error_count=1)
    deleted_runs = [create_scored_run(scenario, as_other_team=flag, error_count=2 + flag) for flag in (False, True)]
    run_archived_submissions(scenario.organiser, other_phase, source=scenario.phase)
    archived_runs = [scenario.process_next_run(error_count=count) for count in (4, 5)]
    scenario.submit()
    split, entries = scenario.phase.split, set(other_phase.leaderboard_entries.values_list("run", flat=True))
    assert entries == {own_run.pk, archived_runs[1].pk}
    consequences = plan_split_deletion(scenario.organiser, split).consequences
    assert consequences[0] == "This deletes 1 split, 1 phase, 1 submission, 3 runs."

    run_count, inputs_digest = Run.objects.count(), split.revision.inputs
    commit(delete_split, scenario.organiser, split, confirmation="test")

    assert Run.objects.count() == run_count - 3
    assert set(LeaderboardEntry.objects.values_list("run", flat=True)) == entries
    assert not any(map(blobs.has_blob, [inputs_digest, *(run.predictions for run in deleted_runs)]))
    assert blobs.list_digests() == get_required_digests()
    assert set(Task.objects.get().spec.splits) == {"smoke", "second"}
    assert create_api_client(scenario.organiser).get("/api/tasks/yes-no/data/bundle.zip").status_code == 200
    with pytest.raises(RuleViolationError, match="needs its smoke split"):
        delete_split(scenario.organiser, scenario.task.splits.get(name="smoke"), confirmation="smoke")


def test_archiving_closes_and_keeps_everything(scenario, client):
    first_run, last_run = (create_scored_run(scenario, error_count=count) for count in (1, 2))
    for archived, listed_run in ((True, first_run), (False, last_run)):
        archive_submission(scenario.organiser, last_run.submission, archived=archived)
        assert LeaderboardEntry.objects.get().run == listed_run
    digests = blobs.list_digests()
    scenario.update_phase(admits_late=True)
    for archive_subject, subject in ((archive_task, scenario.task), (archive_split, scenario.phase.split)):
        archive_subject(scenario.organiser, subject)
        with pytest.raises(RuleViolationError, match="is archived"):
            scenario.submit()
        archive_subject(scenario.organiser, subject, archived=False)
        scenario.phase.refresh_from_db()
        assert scenario.submit().late
    archive_task(scenario.organiser, scenario.task)
    with pytest.raises(RuleViolationError, match="is archived"):
        create_team(scenario.non_member, scenario.task, name="Late")
    assert ">archived<" in client.get("/").text
    assert blobs.list_digests() == digests


def test_split_deletion_query_count_does_not_grow_with_teams(scenario, bundle):
    query_counts = []
    for team_count in (2, 20):
        task = create_task(scenario.organiser, bundle, slug=f"teams-{team_count}")[0]
        teams = add_bulk_teams(task.phases.get(), team_count=team_count, submissions_per_team=1)
        charges = StorageCharge.objects.filter(team__in=teams, released_at=None)
        charges.bulk_create(StorageCharge(team=team, kind="file", key="0" * 64, size=1) for team in teams)
        with CaptureQueriesContext(connection) as queries:
            delete_split(scenario.organiser, task.splits.get(name="test"), confirmation="test")
        assert not charges.exists()
        query_counts.append(len(queries))

    assert query_counts[1] <= query_counts[0]  # the first deletion also claims the storage
