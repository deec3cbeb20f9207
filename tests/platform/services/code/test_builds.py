"""Code submissions through the API and the background job, on a runtime that is never run."""

import errno
import io
import json
import shutil
import sys
import tarfile
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import yaml
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.core.schemas.code import DEFAULT_RUNTIME
from blindrun.isolation.pool import IsolationError
from blindrun.models import CodeArchive, CodeBuild, Run, Runtime, StorageCharge, Submission
from blindrun.services.code import builds, runtimes
from blindrun.services.code.evaluators import build_evaluator_image
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.creation import create_task
from blindrun.services.tasks.downloads import open_permitted_bundle
from blindrun.services.tasks.editions import create_edition
from blindrun.services.teams.quota import get_remaining_quota
from blindrun.services.usage.deletion import delete_submission_files, delete_unused_files
from blindrun.services.usage.storage import sum_charges
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_referenced_digests, get_required_digests
from blindrun_runners.errors import RunnerError
from blindrun_runners.images.archive import inspect_archive
from blindrun_runners.images.writer import write_archive
from blindrun_runners.job import ExitStatus
from tests.support.api import create_api_client
from tests.support.bundles import write_evaluator_bundle
from tests.support.confirmation import post_confirmed
from tests.support.images import HOST_ARCHITECTURE, make_member
from tests.support.package_index import build_zip, run_package_index, write_files, write_stub_runtime

TASK = "/api/tasks/yes-no"
CODE = {"main.py": "print(1)", "requirements.txt": "alpha"}
BINARY = "application/octet-stream"


@pytest.fixture(autouse=True)
def index(settings):
    """The site's package index. The site also gets its small runtime as an archive, like one without an engine."""
    archive = write_stub_runtime(settings.HOME / "baseline-small.tar", config={"Env": ["OMP_NUM_THREADS=1"]})
    with run_package_index() as index:
        settings.PACKAGE_INDEX_URL = index.url
        index.add_wheel("alpha")
        yield index
    archive.unlink(missing_ok=True)


def upload_code(user, files, **options):
    return create_api_client(user).post(f"{TASK}/code", build_zip(files, **options), BINARY)


def post_submission(user, **body):
    return create_api_client(user).post(f"{TASK}/submissions", body, "application/json")


def submit_code(user, files=CODE, **body):
    response = post_submission(user, code=upload_code(user, files).json()["sha256"], **body)
    assert response.status_code == 200, response.json()
    return Submission.objects.get(pk=response.json()["id"])


def run_builds():
    runtimes.prepare_requested_runtimes()
    while builds.build_next_image(needs_resolution=False) or builds.build_next_image(needs_resolution=True):
        pass


def show_submission(submission):
    return create_api_client(submission.submitted_by).get(f"/api/submissions/{submission.pk}").json()


def read_blob(digest):
    with blobs.open_blob(digest) as stream:
        return stream.read()


def test_code_becomes_an_ordinary_image_and_every_new_byte_is_charged(scenario, tmp_path):
    bytes_before = sum_charges(scenario.team.storage_charges.filter(kind="file"))
    digest = upload_code(scenario.owner, CODE, comment=b"c" * 40).json()["sha256"]
    submission = Submission.objects.get(pk=post_submission(scenario.owner, code=digest).json()["id"])
    assert "building" in show_submission(submission)["runs"][0]["notice"]
    assert scenario.claim_run() is None
    run_builds()

    shown, assignment = show_submission(submission), scenario.claim_run()
    assert (shown["code"]["git_commit"], shown["code"]["runtime"]) == ("c" * 40, "python")
    assert shown["code"]["lock"].startswith("alpha==1.0 --hash=sha256:")
    assert shown["sha256"] == assignment.image
    for part in assignment.image_parts:
        blobs.copy_blob(part, tmp_path / part)
    write_archive([tmp_path / part for part in assignment.image_parts], tmp_path / "image.tar")
    info = inspect_archive(tmp_path / "image.tar", architecture=HOST_ARCHITECTURE, max_unpacked_bytes=1 << 20)
    assert info.image_id == assignment.image_id
    config, *_, dependency_layer, code_layer = assignment.image_parts
    settings = json.loads(read_blob(config))["config"]
    assert (settings["Cmd"], settings["WorkingDir"]) == (["python3", "/app/main.py"], "/app")
    assert [variable.partition("=")[0] for variable in settings["Env"]] == ["PATH", "PYTHONPATH"]
    with tarfile.open(fileobj=io.BytesIO(read_blob(code_layer))) as layer:
        assert layer.getnames() == ["app", "app/main.py", "app/requirements.txt"]
    new_digests = {digest, assignment.image, config, dependency_layer, code_layer}
    charged_bytes = sum_charges(scenario.team.storage_charges.filter(kind="file")) - bytes_before
    assert charged_bytes == sum(map(blobs.get_size, new_digests)) + len("alpha\n" + shown["code"]["lock"])
    assert new_digests | set(Runtime.objects.get().parts) <= get_required_digests()


def test_dependencies_are_reused(scenario, index):
    first = submit_code(scenario.owner)
    run_builds()
    index.requests.clear()
    second = submit_code(scenario.owner, CODE | {"main.py": "print(2)", "requirements.txt": "Alpha  # comment"})
    assert builds.build_next_image(needs_resolution=False)
    assert index.requests == []
    third = submit_code(scenario.other_user, CODE | {"requirements.txt": "alpha<2"})
    run_builds()
    assert submit_code(scenario.owner).image == first.image
    [(lock_digest, layer)] = set(CodeBuild.objects.values_list("lock_digest", "dependency_layer"))
    assert CodeBuild.objects.count() == 3
    assert not Run.objects.filter(awaits_image=True).exists()
    assert all(submission.team.storage_charges.filter(key=layer).exists() for submission in (second, third))
    assert lock_digest


def test_failed_resolution_shows_the_message_and_costs_no_quota(scenario, index):
    files = CODE | {"requirements.txt": "alpha>=2"}
    submission = submit_code(scenario.owner, files)
    run_builds()
    [run] = show_submission(submission)["runs"]
    assert run["status"] == "build failed"
    assert "only alpha==1.0 is available" in " ".join(run["detail"].split())
    assert get_remaining_quota(scenario.team, scenario.phase) == scenario.phase.quota
    index.add_wheel("alpha", "2.0")
    submit_code(scenario.owner, files)
    run_builds()
    assert scenario.process_submission().state == "finished"


def test_build_over_the_storage_limit_stores_nothing(scenario, settings, index):
    index.add_wheel("alpha", "2.0", files={"data": "0" * 2_000_000})
    submission = submit_code(scenario.owner)
    runtimes.prepare_requested_runtimes()
    settings.MAX_TEAM_BYTES = sum_charges(scenario.team.storage_charges.all()) + 1_000_000
    digests_before = blobs.list_digests()
    run_builds()
    assert "of storage" in submission.runs.get().detail
    assert blobs.list_digests() == digests_before


def test_interrupted_build_is_repeated_a_limited_number_of_times(scenario, monkeypatch):
    def interrupt_builds(count):
        with monkeypatch.context() as patch:
            patch.setattr(builds, "write_code_layer", lambda *_: sys.exit())
            for _ in range(count):
                with pytest.raises(SystemExit):
                    run_builds()
        run_builds()

    submit_code(scenario.owner, {"main.py": "1"})
    interrupt_builds(builds.MAX_ATTEMPT_COUNT - 1)
    assert scenario.process_submission().state == "finished"
    submission = submit_code(scenario.owner, {"main.py": "2"})
    interrupt_builds(builds.MAX_ATTEMPT_COUNT)
    assert submission.runs.get().cause == "platform_fault"


@pytest.mark.parametrize("error", [ConnectionError("The S3 storage failed"), OSError(errno.ENOSPC, "No space left")])
def test_build_outlasts_a_storage_outage_with_growing_delays(scenario, monkeypatch, error):
    submit_code(scenario.owner, {"main.py": "1"})
    runtimes.prepare_requested_runtimes()
    clock, attempt_times = SimpleNamespace(monotonic=lambda: now_s), []
    monkeypatch.setattr(builds, "time", clock)
    monkeypatch.setattr(builds, "MAX_RETRY_DELAY_S", 4)
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "open_blob", Mock(side_effect=error))
        for now_s in range(20):
            if builds.build_next_image(needs_resolution=False):
                attempt_times.append(now_s)
    assert attempt_times == [0, 1, 3, 7, 11, 15, 19]
    now_s = 23
    run_builds()
    assert scenario.process_submission().state == "finished"


def test_build_is_repeated_after_its_isolated_process_was_killed(scenario, monkeypatch):
    submit_code(scenario.owner)
    with monkeypatch.context() as patch:
        patch.setattr("blindrun.services.code.dependencies.run_isolated", Mock(side_effect=IsolationError))
        with pytest.raises(IsolationError):
            run_builds()
    run_builds()
    assert scenario.process_submission().state == "finished"


def test_failed_site_runtime_is_retried_only_after_a_delay(scenario, monkeypatch, tmp_path):
    def request_runtime():
        return create_api_client(scenario.non_member).post(f"/api/runtimes/{DEFAULT_RUNTIME}").json()["failure"]

    get_archive = Mock(side_effect=RunnerError("The build failed."))
    with monkeypatch.context() as patch:
        patch.setattr(runtimes, "get_site_archive", get_archive)
        assert request_runtime() == ""
        runtimes.prepare_requested_runtimes()
        assert "one attempt in 15 minutes" in request_runtime()
        submission = submit_code(scenario.owner)
        run_builds()
        assert "The build failed." in submission.runs.get().detail
        with pytest.raises(RuleViolationError, match="The build failed"):
            build_evaluator_image(tmp_path, "", None)
    assert get_archive.call_count == 1

    Runtime.objects.update(failed_at=timezone.now() - timedelta(minutes=runtimes.RETRY_DELAY_MINUTES))
    assert request_runtime() == ""
    runtimes.prepare_requested_runtimes()
    assert Runtime.objects.get().parts


def test_request_is_idempotent_while_its_runtime_is_prepared(scenario):
    body = {"code": upload_code(scenario.owner, CODE).json()["sha256"], "idempotency_key": "key"}
    submission_id = post_submission(scenario.owner, **body).json()["id"]
    for advance in (runtimes.prepare_requested_runtimes, run_builds):
        advance()
        assert post_submission(scenario.owner, **body).json().get("id") == submission_id
    other_code = upload_code(scenario.owner, {"main.py": "2"}).json()["sha256"]
    for change in ({"code": other_code}, {"runtime": "torch"}):
        assert "different parameters" in post_submission(scenario.owner, **body | change).json()["detail"]
    assert scenario.process_submission().state == "finished"


def test_digest_grants_no_access_to_another_team(scenario):
    submission = submit_code(scenario.owner)
    client, digest = create_api_client(scenario.other_user), submission.code_archive.digest
    assert client.get(f"{TASK}/code").json() == []
    assert "no code archive" in post_submission(scenario.other_user, code=digest).json()["detail"]
    assert "no code archive" in client.post(f"{TASK}/code?base={digest}", build_zip({}), BINARY).json()["detail"]
    run_builds()
    image = Submission.objects.get().image
    assert client.get(f"/api/runtimes/python/parts/{image.parts[-1]}").status_code == 404
    assert client.get(f"/api/runtimes/python/parts/{image.parts[1]}").status_code == 200
    manifest = read_blob(image.archive)
    post_submission(scenario.other_user, sha256=image.archive, size=len(manifest))
    assert client.put(f"{TASK}/images/{image.archive}?offset=0", manifest, BINARY).status_code == 400


def test_bad_input_is_rejected_at_once(scenario, settings):
    assert "line 1" in upload_code(scenario.owner, CODE | {"requirements.txt": "-e ."}).json()["detail"]
    assert not CodeArchive.objects.exists()
    digest = upload_code(scenario.owner, {"a.py": "", "b.py": ""}).json()["sha256"]
    for body, message in [
        ({"code": digest}, "A command is required"),
        ({"code": digest, "runtime": "r"}, "Choose one of: python, torch"),
        ({"code": digest, "reference": "image"}, "excludes"),
        ({"runtime": "python"}, "only with"),
    ]:
        assert message in post_submission(scenario.owner, **body).json()["detail"]
    settings.MAX_CODE_BYTES = 10
    assert "at most 10 bytes" in upload_code(scenario.owner, CODE).json()["detail"]
    assert not Submission.objects.exists()


def test_repeated_request_and_resubmission_recognise_the_code(scenario):
    submission = submit_code(scenario.owner, idempotency_key="key")
    run_builds()
    assert submit_code(scenario.owner, idempotency_key="key") == submission
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    scenario.update_phase(closes_at=timezone.now() - timedelta(microseconds=1))
    assert submit_code(scenario.owner, command="python main.py").replaces == submission


def test_deletion_releases_the_code_and_keeps_shared_layers(scenario):
    first, second = (submit_code(scenario.owner, CODE | {"main.py": text}) for text in "12")
    unsubmitted_digest = upload_code(scenario.owner, {"main.py": "3"}).json()["sha256"]
    run_builds()
    first = Submission.objects.get(pk=first.pk)
    *_, dependency_layer, code_layer = first.image.parts
    code_digest, released = first.code_archive.digest, StorageCharge.objects.exclude(released_at=None)
    for submission in (first, second):
        cancel_submission(scenario.owner, submission)
    delete_submission_files(scenario.owner, first)
    assert set(released.values_list("key", flat=True)) == {
        code_digest,
        code_layer,
        first.image.archive,
        first.image.parts[0],
    }
    assert show_submission(first)["code"] is None
    delete_unused_files(scenario.owner, scenario.team)
    assert not scenario.team.storage_charges.filter(kind="file", released_at=None).exists()
    assert {dependency_layer, unsubmitted_digest, code_digest}.isdisjoint(get_referenced_digests())
    assert set(Runtime.objects.get().parts) <= get_referenced_digests()


def test_missing_runtime_fails_the_build_until_the_admin_supplies_it(scenario, settings, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    submission = submit_code(scenario.owner, runtime="torch")
    run_builds()
    assert "blindrun baselines image full" in show_submission(submission)["runs"][0]["detail"]
    archive = shutil.copy(settings.HOME / "baseline-small.tar", settings.HOME / "baseline-full.tar")
    try:
        submit_code(scenario.owner, runtime="torch")
        run_builds()
    finally:
        archive.unlink()
    assert scenario.claim_run()


def test_organiser_adds_and_removes_a_runtime(scenario, tmp_path, archive):
    client, url = create_api_client(scenario.organiser), f"{TASK}/runtimes/python"
    assert "has neither" in client.put(url, archive.read_bytes(), BINARY).json()["detail"]
    own_image = write_stub_runtime(tmp_path / "own.tar", [make_member("lexicon", "x")]).read_bytes()
    assert client.put(url, own_image, BINARY).json()["packages"] == {"preinstalled": "1.0"}
    submit_code(scenario.owner)
    run_builds()
    layers = scenario.task.runtimes.get().parts[1:]
    part_url = f"/api/runtimes/python/parts/{layers[1]}?task=yes-no"
    statuses = [create_api_client(user).get(part_url).status_code for user in (scenario.owner, scenario.non_member)]
    assert statuses == [200, 400]
    assert client.delete(url).status_code < 300
    assert scenario.claim_run().image_parts[1:-2] == layers
    assert [runtime["ready"] for runtime in client.get(f"{TASK}/runtimes").json()] == [False, False]


def test_runtime_from_the_settings_page_passes_to_the_next_edition(scenario, client, bundle, tmp_path):
    client.force_login(scenario.organiser)
    url = "/tasks/yes-no/organise/settings/runtimes/"
    for name, message in [("Bad name", "lower-case letters"), ("own", "Python 3.13")]:
        with write_stub_runtime(tmp_path / "own.tar").open("rb") as archive:
            assert message in client.post(url, {"archive": archive, "runtime_name": name}, follow=True).text
    edition = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0]
    assert edition.runtimes.get().parts == scenario.task.runtimes.get().parts
    post_confirmed(client, f"{url}own/remove/")
    assert Runtime.objects.get().task == edition


def test_evaluator_can_be_code(scenario, index, tmp_path):
    bundle = write_evaluator_bundle(tmp_path / "bundle", "tira")
    (bundle / "evaluator/image.tar").unlink()
    write_files(bundle / "evaluator/program", {"evaluate.py": "", "requirements.txt": "absent"})
    spec = yaml.safe_load((bundle / "task.yaml").read_text())
    spec["evaluator"]["command"] = "python evaluate.py"
    (bundle / "task.yaml").write_text(json.dumps(spec))
    with pytest.raises(RuleViolationError, match=r"(?s)evaluator/program: .*absent was not found"):
        create_task(scenario.organiser, bundle, slug="code")
    write_files(bundle / "evaluator/program", {"requirements.txt": "alpha"})
    task = create_task(scenario.organiser, bundle, slug="code")[0]
    evaluator = task.evaluator
    assert b"alpha==1.0" in read_blob(evaluator.image)
    index.add_wheel("alpha", "2.0")
    with open_permitted_bundle(scenario.organiser, task) as downloaded:
        assert [path.name for path in (downloaded / "evaluator").iterdir()] == ["program"]
        update_from_bundle(scenario.organiser, task, downloaded)
    assert task.evaluator == evaluator


def test_team_downloads_its_code_and_built_image_and_the_commit_is_filled_in(scenario, tmp_path):
    code = upload_code(scenario.owner, CODE).json()["sha256"]
    CodeArchive.objects.update(git_commit="a" * 40)
    submission = post_submission(scenario.owner, code=code).json()
    assert submission["commit"] == "a" * 40
    client, path = create_api_client(scenario.owner), f"/api/submissions/{submission['id']}/system"
    assert "not uploaded or built" in client.get(path).json()["detail"]
    run_builds()
    assert b"".join(client.get(f"{path}/code.zip").streaming_content) == read_blob(code)
    (tmp_path / "image.tar").write_bytes(b"".join(client.get(f"{path}/image.tar").streaming_content))
    info = inspect_archive(tmp_path / "image.tar", architecture=HOST_ARCHITECTURE, max_unpacked_bytes=2**30)
    assert info.image_id == Submission.objects.get().image.image_id
