"""Describing, downloading, publishing and withdrawing systems."""

import hashlib
import io
import json
import tarfile

import pytest

from blindrun.models import Image, Mail, Submission, Task
from blindrun.services.images.image_download import measure_image, open_image
from blindrun.services.moderation.archived_runs import run_archived_submissions
from blindrun.services.tasks.data_release import release_training_data
from blindrun.services.tasks.data_versions import withdraw_version
from blindrun.services.tasks.editions import create_edition
from blindrun.services.usage.limits import get_usage
from blindrun.storage import blobs
from tests.support.api import create_api_client
from tests.support.bundles import SECRET
from tests.support.results import create_scored_run, release_phase


@pytest.fixture
def owner_client(scenario):
    return create_api_client(scenario.owner)


@pytest.fixture
def submission(scenario):
    """The last of three stages: a training stage, and two that ran on the hidden split."""
    stage = scenario.submit(training=True, command="train")
    scenario.process_next_run(output="trained weights")
    for command in ("first", "second"):
        stage = scenario.submit(parent=stage.pk, command=command)
        scenario.process_submission()
    return stage


def read_body(response):
    assert response.status_code == 200
    body = b"".join(response.streaming_content)
    assert int(response["Content-Length"]) == len(body)
    return body


def publish(client, submission, licence="apache-2.0"):
    return client.send_json("put", f"submissions/{submission.pk}/publication", {"licence": licence})


def get_api_path(system):
    return f"/api/systems/{system['url'].split('/')[-2]}"


def test_details_are_set_at_submission_edited_charged_and_shown(scenario, owner_client, client):
    body = {"sha256": scenario.image.archive, "size": scenario.image.size, "command": "run"}
    body |= {"description": "<b>Linear</b>", "commit": "ABCDEF1"}
    created = owner_client.send_json("post", "tasks/yes-no/submissions", body).json()
    assert (created["description"], created["commit"], created["paper_url"]) == ("<b>Linear</b>", "abcdef1", "")
    run, path = scenario.process_submission(), f"submissions/{created['id']}/details"
    changed = owner_client.send_json("patch", path, {"paper_url": "https://example.org/p", "commit": ""}).json()
    assert changed == {
        "description": "<b>Linear</b>",
        "paper_url": "https://example.org/p",
        "source_url": "",
        "commit": "",
    }
    assert get_usage(scenario.team).storage_by_kind["details"] == len("<b>Linear</b>https://example.org/p")
    assert create_api_client(scenario.organiser).send_json("patch", path, {"commit": ""}).status_code == 403
    release_phase(scenario)
    page = client.get(run.get_absolute_url()).text
    assert all(text in page for text in ("&lt;b&gt;Linear", 'href="https://example.org/p"'))
    owner_client.send_json("patch", path, {"paper_url": "", "description": ""})
    assert "details" not in get_usage(scenario.team).storage_by_kind


def test_invalid_details_are_rejected_and_change_nothing(scenario, owner_client, settings):
    path = f"submissions/{scenario.submit().pk}/details"
    body = {"sha256": scenario.image.archive, "size": scenario.image.size, "command": "run"}
    for name, value in [
        ("paper_url", "javascript:alert(1)"),
        ("source_url", "ftp://example.org/a"),
        ("source_url", "git@example.org:a/b.git"),
        ("commit", "main"),
        ("description", "x" * 5001),
    ]:
        for response in (
            owner_client.send_json("patch", path, {name: value}),
            owner_client.send_json("post", "tasks/yes-no/submissions", body | {name: value}),
        ):
            assert (response.status_code, f"`{name}`" in response.json()["detail"]) == (422, True)
    assert Submission.objects.count() == 1
    settings.MAX_TEAM_BYTES = get_usage(scenario.team).storage_bytes
    assert owner_client.send_json("patch", path, {"description": "x"}).json()["code"] == "storage_limit_reached"


def test_team_and_organiser_download_the_image_and_others_cannot(scenario, submission, archive):
    url = f"/api/submissions/{submission.pk}/system/image.tar"
    for user in (scenario.teammate, scenario.organiser):
        assert read_body(create_api_client(user).get(url)) == archive.read_bytes()
    assert create_api_client(scenario.other_user).get(url).status_code == 404


def test_image_of_parts_is_streamed_with_its_exact_size(scenario, tmp_path):
    contents = [b"{}", b"a" * 3_000_001, b"", b"b" * 512]
    for index, content in enumerate(contents):
        (tmp_path / str(index)).write_bytes(content)
    parts = [blobs.store_blob(tmp_path / str(index)) for index in (0, 1, 2, 3, 1)]
    image = Image(archive="0" * 64, parts=parts)
    body = open_image(image).read()
    assert len(body) == measure_image(image)
    with tarfile.open(fileobj=io.BytesIO(body)) as tar:
        layers = json.load(tar.extractfile("manifest.json"))[0]["Layers"]
        assert [tar.extractfile(name).read() for name in layers] == [*contents[1:], contents[1]]


def test_published_system_has_no_output_of_a_test_set_and_can_be_withdrawn(scenario, submission, owner_client, client):
    system = publish(owner_client, submission).json()
    path = get_api_path(system)
    assert publish(owner_client, submission).json() == system == client.get(path).json()
    assert (system["licence"], system["input_fields"]) == ("Apache-2.0", ["lang"])
    stages = [(stage["command"], stage["output"]) for stage in system["stages"]]
    assert stages == [("train", "stage-1-output.tar"), ("first", None), ("second", None)]
    files = {name: read_body(client.get(f"{path}/{name}")) for name in system["files"]}
    assert {name: hashlib.sha256(body).hexdigest() for name, body in files.items()} == {
        name: file["sha256"] for name, file in system["files"].items()
    }
    assert b"trained weights" in files["stage-1-output.tar"]
    assert not any(SECRET.encode() in body for body in files.values())
    assert client.get(f"{path}/stage-2-output.tar").status_code == 404
    assert [listed["url"] for listed in client.get("/api/tasks/yes-no/systems").json()] == [system["url"]]
    assert "Withdraw it" in publish(owner_client, submission, "MIT").json()["detail"]

    Mail.objects.all().delete()
    assert (
        create_api_client(scenario.organiser).delete(f"/api/submissions/{submission.pk}/publication").status_code == 204
    )
    assert "Withdrew the published system" in Mail.objects.first().body
    assert publish(owner_client, submission, "MIT").json()["url"] != system["url"]
    for url in (path, f"{path}/image.tar", system["url"], f"{system['url']}image.tar"):
        assert client.get(url).status_code == 410


@pytest.mark.parametrize("restriction", [{"restricts_data": True}, {"terms": "Do not share the data."}])
def test_training_output_is_withheld_once_the_data_is_restricted(
    scenario, submission, owner_client, client, restriction
):
    path = get_api_path(publish(owner_client, submission).json())
    Task.objects.update(**restriction)
    assert list(client.get(path).json()["files"]) == ["image.tar"]
    assert client.get(f"{path}/stage-1-output.tar").status_code == 404
    read_body(create_api_client(scenario.organiser).get(f"/api/submissions/{submission.pk}/system/stage-1-output.tar"))


def test_training_output_is_withheld_once_its_data_is_withdrawn(scenario, submission, owner_client, client, tmp_path):
    path = get_api_path(publish(owner_client, submission).json())
    (corrections := tmp_path / "corrections.csv").write_text("id,text,label\nadded,an added training text,yes\n")
    release_training_data(scenario.organiser, scenario.task, corrections, name=corrections.name)
    read_body(client.get(f"{path}/stage-1-output.tar"))
    withdraw_version(scenario.organiser, scenario.task, 1, reason="It had unlicensed texts.")
    assert list(client.get(path).json()["files"]) == ["image.tar"]
    own_url = f"/api/submissions/{submission.pk}/system/stage-1-output.tar"
    assert (client.get(f"{path}/stage-1-output.tar").status_code, owner_client.get(own_url).status_code) == (404, 404)


def test_invalid_publication_is_rejected(scenario, submission, owner_client):
    for candidate, licence, message in [
        (submission, "whatever you like", "expected an SPDX identifier"),
        (submission, "", "expected an SPDX identifier"),
        (submission.parent.parent, "MIT", "training stages are published with it"),
        (scenario.submit(), "MIT", "once it has finished a run"),
    ]:
        assert message in publish(owner_client, candidate, licence).json()["detail"]
    assert publish(create_api_client(scenario.organiser), submission).status_code == 403


def test_organiser_of_only_the_later_edition_cannot_download_an_earlier_system(scenario, bundle):
    create_scored_run(scenario)
    task = create_edition(scenario.organiser, scenario.task, bundle, slug="next")[0]
    task.organisers.add(scenario.non_member)
    run_archived_submissions(scenario.organiser, task.phases.get(), source=scenario.phase)
    url = f"/api/submissions/{task.runs.get().submission_id}/system/image.tar"
    assert "earlier edition" in create_api_client(scenario.non_member).get(url).json()["detail"]
    read_body(create_api_client(scenario.organiser).get(url))
