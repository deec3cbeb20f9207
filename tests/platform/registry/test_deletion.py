"""Deleting a submission or a task removes its images from the real registry."""

import json
import subprocess
import uuid

import pytest

from blindrun.models import Erasure, Layer
from blindrun.registry.deletion import delete_namespaces
from blindrun.services.deletion.erasure import erase_pending_data
from blindrun.services.deletion.submissions import delete_submission
from blindrun.services.deletion.tasks import delete_task
from blindrun.services.images.registry_import import import_image
from blindrun.services.submissions.creation import submit
from blindrun.storage import blobs
from blindrun_runners.provision.packages import REGISTRY
from tests.support.images import build_tar, make_member
from tests.support.ports import find_free_port
from tests.support.registry import RegistryPusher, run_private_registry


@pytest.fixture
def layers():
    return [build_tar([make_member("file", uuid.uuid4().hex)]) for _ in range(3)]


def test_deletion_removes_only_its_own_manifests_and_layers(scenario, team_pusher, other_team_pusher, layers, settings):
    base, first_layer, second_layer = layers
    team_pusher.push_image("first", [base, first_layer])
    team_pusher.push_image("second", [base, second_layer])
    other_team_pusher.push_image("first", [base])
    image, other_image = (
        import_image(team, f"{pusher.name}:first")
        for team, pusher in ((scenario.team, team_pusher), (scenario.other_team, other_team_pusher))
    )
    submission = scenario.submit(image)
    submit(scenario.other_user, scenario.other_team, scenario.phase, other_image, command="run")

    def list_statuses():
        tags = (team_pusher, "first"), (team_pusher, "second"), (other_team_pusher, "first")
        headers = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
        return [pusher.http.get(f"manifests/{tag}", headers=headers).status_code for pusher, tag in tags]

    assert list_statuses() == [200, 200, 200]
    delete_submission(scenario.organiser, submission, confirmation=str(submission.pk))
    erase_pending_data()
    assert list_statuses() == [404, 200, 200]
    assert [blobs.has_blob(digest) for digest in image.parts] == [False, True, False]
    assert list(Layer.objects.values_list("blob", flat=True)) == [image.parts[1]]

    delete_task(scenario.organiser, scenario.task, confirmation="yes-no")
    url, settings.REGISTRY_INTERNAL_URL = settings.REGISTRY_INTERNAL_URL, f"http://127.0.0.1:{find_free_port()}"
    erase_pending_data()
    assert not blobs.has_blob(image.parts[1])
    settings.REGISTRY_INTERNAL_URL = url
    assert list_statuses() == [404, 200, 200]
    erase_pending_data()
    assert list_statuses() == [404, 404, 404]
    assert not Erasure.objects.filter(is_pending=True).exists()


def test_garbage_collection_frees_only_the_deleted_namespace(layers, settings, tmp_path):
    with run_private_registry(data_directory=tmp_path / "data") as settings.REGISTRY_INTERNAL_URL:
        deleted, retained = (RegistryPusher(settings.REGISTRY_INTERNAL_URL, name) for name in ("team-1/a", "team-12"))
        for layer in layers[1:]:  # the first of these manifests loses its tag
            deleted.push_image("latest", [layers[0], layer], pack=bytes)
        retained.push_image("latest", layers[:1], pack=bytes)
        delete_namespaces({"team-1"})
    config = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(tmp_path / "data")}}}
    (tmp_path / "config.yml").write_text(json.dumps(config))
    command = [REGISTRY.find(), "garbage-collect", "--delete-untagged", tmp_path / "config.yml"]
    subprocess.run(command, check=True, capture_output=True)
    contents = {path.read_bytes() for path in tmp_path.glob("data/docker/registry/v2/blobs/*/*/*/data")}
    assert [layer in contents for layer in layers] == [True, False, False]
