"""Versions of the training data: their release, the runs that read them, downloads and withdrawal."""

import io
import json
import shutil
import zipfile

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from blindrun.core.errors import RuleViolationError
from blindrun.models import Mail, Phase, Run, RunState, Split, Task
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.baselines.progress import get_baseline_progress
from blindrun.services.baselines.submission import submit_baseline
from blindrun.services.moderation.runs import rerun_submission
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.data_release import release_training_data
from blindrun.services.tasks.data_versions import withdraw_version
from blindrun.services.tasks.splits import add_test_set
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_required_digests
from blindrun_tasks.errors import InputError
from tests.support.api import create_api_client
from tests.support.bundles import generate_items, write_bundle, write_lines
from tests.support.precomputed import add_predictions, score_queued_runs, update_spec

PAGE = "/tasks/yes-no/organise/training-data/"
ITEMS = list(generate_items("smoke"))
OPPOSITE_LABEL = {"yes": "no", "no": "yes"}[ITEMS[0]["label"]]
CORRECTION = f"id,label\nsmoke-0,{OPPOSITE_LABEL}\n"
EXTRA_ITEMS = [
    {"id": f"extra-{index}", "text": f"a sentence that only the first version has, number {index}", "label": label}
    for index, label in enumerate(item["label"] for item in ITEMS)
]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """A bundle whose smoke split is drawn from its training data, as `prepare` writes it."""
    root = write_bundle(tmp_path_factory.mktemp("versions") / "bundle")
    write_lines(root / "train/train.jsonl", ITEMS + EXTRA_ITEMS)
    return root


@pytest.fixture
def root(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.fixture
def release(scenario, tmp_path):
    def release_file(content=CORRECTION, name="corrections.csv", **options):
        (path := tmp_path / "upload").write_text(content)
        return release_training_data(scenario.organiser, scenario.task, path, name=name, **options)

    return release_file


def format_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read_smoke_labels():
    with blobs.open_unzipped(Split.objects.get(name="smoke").revision.truth) as directory:
        return [json.loads(line)["label"] for line in (directory / "truth.jsonl").read_text().splitlines()]


def get_rows(scenario):
    phase = Phase.objects.get(pk=scenario.phase.pk)
    return load_leaderboard(scenario.organiser, phase, scenario.task.tracks.get()).load_rows()


def test_correction_after_runs_is_announced_and_shown_on_pages(scenario, client):
    scenario.update_phase(released=True)
    scenario.submit()
    old_run = scenario.process_submission()
    Mail.objects.all().delete()
    client.force_login(scenario.organiser)

    def post_correction(**fields):
        file = SimpleUploadedFile("fixes.csv", CORRECTION.encode())
        return client.post(PAGE, {"file": file, "note": "One <b>wrong label.", **fields}, follow=True).text

    assert "1 item relabelled" in post_correction(dry_run="on")
    assert (scenario.task.data_versions.count(), Mail.objects.count()) == (1, 0)
    assert "Released version 2 of the training data, and e-mailed 3 participants." in post_correction()
    assert "nothing was changed" in post_correction()
    body = Mail.objects.get(recipient=scenario.owner.email).body
    assert "One <b>wrong label." in body
    assert "train.jsonl: 1 item relabelled ('smoke-0').\n- Smoke split: 1 label changed." in body
    assert read_smoke_labels()[0] == OPPOSITE_LABEL
    assert [row.tags for row in get_rows(scenario)] == [[]]

    scenario.submit_as_other_team()
    assert scenario.process_submission(error_count=9).data_version == 2
    assert [row.tags for row in get_rows(scenario)] == [["data v1"], ["data v2"]]
    client.force_login(scenario.owner)
    assert '<span class="tag">data v1</span>' in client.get("/tasks/yes-no/leaderboard/").text
    assert "Version 1</a>; the current one is 2" in client.get(old_run.get_absolute_url()).text
    assert "Download version 1" in client.get("/tasks/yes-no/data/").text
    for query, expected in (("?version=1", ITEMS[0]["label"]), ("", OPPOSITE_LABEL)):
        with zipfile.ZipFile(io.BytesIO(client.get(f"/tasks/yes-no/data/train.zip{query}").getvalue())) as archive:
            assert json.loads(archive.read("train.jsonl").splitlines()[0])["label"] == expected
    for path in ("/tasks/yes-no/data/train.zip?version=x", f"/api/tasks/yes-no/data/train.zip?version={10**30}"):
        assert client.get(path).status_code == 404


def test_queued_and_multi_stage_submissions_keep_their_version(scenario, release):
    stage = scenario.submit(training=True)
    scenario.process_next_run()
    queued = scenario.submit(parent=stage.pk)
    first_revision = queued.runs.get().revision
    release(format_lines(ITEMS[:-1] + EXTRA_ITEMS), "train.jsonl")
    assert len(read_smoke_labels()) == len(ITEMS) - 1
    child = scenario.submit(parent=queued.pk)
    for _ in range(4):
        assert scenario.process_next_run().state == RunState.FINISHED
    rerun_submission(scenario.organiser, child.runs.last())
    runs = Run.objects.select_related("revision")
    assert {(run.data_version, run.revision.train) for run in runs} == {(1, first_revision.train)}
    assert child.runs.first().revision.inputs == first_revision.inputs
    assert scenario.claim_run().files.train == first_revision.train
    assert scenario.submit().runs.get().data_version == 2
    assert scenario.claim_run().files.train == scenario.task.data_versions.first().archive != first_revision.train


def test_withdrawal_stops_downloads_and_new_children(scenario, release):
    stage = scenario.submit(training=True)
    scenario.process_next_run()
    child = scenario.submit(parent=stage.pk)
    release()
    with pytest.raises(RuleViolationError, match="Release a new version first"):
        withdraw_version(scenario.organiser, scenario.task, 2, reason="No licence.")
    organiser_api, api = create_api_client(scenario.organiser), create_api_client(scenario.owner)
    for _ in range(2):
        response = organiser_api.send_json("post", "tasks/yes-no/data-versions/1/withdraw", {"reason": "No licence."})
        assert response.json()["withdrawal_reason"] == "No licence."
    assert scenario.task.announcements.count() == 2
    path = "/api/tasks/yes-no/data/train.zip?version=1"
    assert (api.get(path).json()["code"], organiser_api.get(path).status_code) == ("withdrawn", 200)
    with pytest.raises(RuleViolationError, match="have withdrawn"):
        scenario.submit(parent=stage.pk)
    run = scenario.process_submission()
    assert (run.submission, run.state, run.data_version) == (child, RunState.FINISHED, 1)
    rerun = rerun_submission(scenario.organiser, run)
    assert (rerun.data_version, rerun.parent.data_version, rerun.parent.submission) == (2, 2, stage)
    assert set(scenario.task.data_versions.values_list("archive", flat=True)) <= get_required_digests()


def test_version_with_hidden_items_is_rejected_until_their_split_is_retired(scenario, release):
    content = format_lines(ITEMS + list(generate_items("test")))
    with pytest.raises(InputError, match="train/ also has 400 texts"):
        release(content, "train.jsonl")
    assert (Task.objects.get().data_version, Mail.objects.count()) == (1, 0)
    Split.objects.filter(name="test").update(retired=True)
    assert release(content, "train.jsonl").version == 2
    assert len(set(Split.objects.values_list("revision__train"))) == 1


def test_new_test_set_is_checked_against_earlier_versions(scenario, release, root):
    release(format_lines(ITEMS), "train.jsonl")
    inputs = ({"id": item["id"], "text": item["text"], "lang": "en"} for item in EXTRA_ITEMS)
    write_lines(root / "splits/test/input/items.jsonl", inputs)
    truth = ({"id": item["id"], "label": item["label"], "lang": "en"} for item in EXTRA_ITEMS)
    write_lines(root / "splits/test/truth.jsonl", truth)
    with pytest.raises(RuleViolationError, match="through version 1 of the training data"):
        add_test_set(scenario.organiser, scenario.task, root, name="second")
    withdraw_version(scenario.organiser, scenario.task, 1, reason="It was a sample.")
    add_test_set(scenario.organiser, scenario.task, root, name="second")


def test_push_releases_a_version_once_and_does_not_undo_an_upload(scenario, release, root):
    def push(**options):
        return " ".join(update_from_bundle(scenario.organiser, scenario.task, root, **options))

    scenario.submit()
    scenario.process_submission()
    write_lines(root / "train/train.jsonl", [ITEMS[0] | {"label": OPPOSITE_LABEL}, *ITEMS[1:]])
    changes = push(note="Cleaned.")
    assert "Released version 2" in changes
    assert "20 items removed" in changes
    assert "Released" not in push()
    assert (scenario.task.data_versions.first().note, read_smoke_labels()[0]) == ("Cleaned.", OPPOSITE_LABEL)
    release("id,text,label\nnew-1,another text,yes\n")
    with pytest.raises(RuleViolationError, match="revised on the site"):
        push()
    assert "Released version 4" in push(note="The new item was wrong.")


def test_draft_without_teams_stays_at_version_1(scenario, root):
    task = create_task(scenario.organiser, root, slug="draft")[0]
    write_lines(root / "train/train.jsonl", ITEMS)
    update_from_bundle(scenario.organiser, task, root)
    assert task.data_versions.get().archive == task.splits.get(name="test").revision.train
    assert not task.announcements.exists()


@pytest.mark.parametrize("is_published", [False, True])
def test_stale_precomputed_row_stays_only_in_published_results(scenario, release, root, is_published):
    update_spec(root, baselines=["constant"])
    add_predictions(root, "constant", error_count=200)
    update_from_bundle(scenario.organiser, scenario.task, root)
    score_queued_runs()
    scenario.update_phase(published=is_published)
    release()
    assert len(get_rows(scenario)) == is_published


def test_baseline_on_earlier_data_is_due_and_yields_to_newer_predictions(scenario, root, archive):
    update_spec(root, baselines=["constant"])
    update_from_bundle(scenario.organiser, scenario.task, root)
    phase = Phase.objects.get()
    submit_baseline(scenario.organiser, phase, phase.task.spec.baselines[0], archive)
    scenario.process_submission()
    assert not get_baseline_progress(phase)[0].is_due
    write_lines(root / "train/train.jsonl", ITEMS)
    add_predictions(root, "constant", error_count=200)
    update_from_bundle(scenario.organiser, scenario.task, root)
    score_queued_runs()
    assert [row.precomputed for row in get_rows(scenario)] == [True]
    assert get_baseline_progress(phase)[0].is_due
    submit_baseline(scenario.organiser, Phase.objects.get(), phase.task.spec.baselines[0], archive)
    scenario.process_submission()
    assert [row.precomputed for row in get_rows(scenario)] == [False]
