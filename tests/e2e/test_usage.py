"""A team with 10 MB of storage tries each way to store more, on a real site, registry and worker."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import httpx
import pytest

from tests.support.bundles import SMALL_STAGE_LIMITS, write_bundle
from tests.support.images import compute_digest, write_busybox_archive
from tests.support.live_site import wait_until
from tests.support.registry import RegistryPusher, run_site_with_registry

MB = 1 << 20
LIMIT_BYTES = 10 * MB
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.registry.names import get_team_namespace
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import create_team
from blindrun.services.tokens import create_token
organiser = User.objects.create_user("organiser@example.org", can_create_tasks=True)
task = create_task(organiser, Path({bundle!r}), slug="yes-no", published=True, approves_teams=False)[0]
Phase.objects.update(accepts="both", quota=50)
users = [User.objects.create_user(f"user{{index}}@example.org") for index in range(4)]
result = [
    (user.email, create_token(user, name="test"), get_team_namespace(create_team(user, task, name=user.email)))
    for user in users
]
"""


@dataclass
class Participant:
    email: str
    token: str
    namespace: str
    api: httpx.Client

    def submit(self, content, **options):
        body = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content), "command": "true", **options}
        return self.api.post("tasks/yes-no/submissions", json=body)

    def upload(self, content, *, end=None):
        path = f"tasks/yes-no/images/{hashlib.sha256(content).hexdigest()}"
        return self.api.put(path, params={"offset": 0}, content=content[:end]).raise_for_status()

    def get_storage_bytes(self):
        return self.api.get("tasks/yes-no/team/usage").json()["storage_bytes"]

    def wait_for_run(self, submission_id):
        def get_ended_run():
            submission = self.api.get(f"submissions/{submission_id}").json()
            return not submission["active"] and submission["runs"][0]

        return wait_until(get_ended_run)


def measure_bytes(*directories):
    return sum(path.stat().st_size for root in directories for path in root.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def site(tmp_path_factory, docker_host):
    directory = tmp_path_factory.mktemp("usage")
    with run_site_with_registry(directory, docker_host, MAX_TEAM_MB=10, LEASE_S=3) as (site, _):
        site.accounts = iter(
            site.run_python(
                SETUP_SCRIPT.format(bundle=str(write_bundle(directory / "bundle", limits=SMALL_STAGE_LIMITS)))
            )
        )
        yield site


@pytest.fixture
def participant(site):
    email, token, namespace = next(site.accounts)
    with httpx.Client(base_url=f"{site.url}/api/", headers={"Authorization": f"Bearer {token}"}, timeout=60) as api:
        yield Participant(email, token, namespace, api)


@pytest.fixture
def get_growth(site):
    """Return a function that measures the bytes that the site has stored on disk since the test began."""
    directories = site.home / "files", site.home / "scratch"
    initial_bytes = measure_bytes(*directories)
    return lambda: measure_bytes(*directories) - initial_bytes


def test_images_registered_before_their_upload_stay_within_limit(participant, get_growth, tmp_path):
    archives = [
        write_busybox_archive(tmp_path / f"{index}.tar", files={"weights": os.urandom(MB)}).read_bytes()
        for index in range(8)
    ]
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(participant.submit, archives))
    accepted = [archive for archive, response in zip(archives, responses, strict=True) if response.is_success]
    assert 2 <= len(accepted) < 8
    assert all("of its 10 MB of storage" in response.text for response in responses if not response.is_success)
    participant.upload(accepted[0], end=-1)
    for archive in accepted[1:]:
        participant.upload(archive)
    assert sum(map(len, accepted)) - 1 == get_growth() <= participant.get_storage_bytes() <= LIMIT_BYTES

    for response in filter(lambda response: response.is_success, responses):
        participant.api.post(f"submissions/{response.json()['id']}/cancel").raise_for_status()
    participant.api.delete("tasks/yes-no/team/unused-files").raise_for_status()
    wait_until(lambda: participant.get_storage_bytes() == 0)
    assert get_growth() == 0


def test_training_outputs_stay_within_limit(site, participant, get_growth, tmp_path):
    archive = write_busybox_archive(tmp_path / "image.tar").read_bytes()

    def train():
        command = f"head -c {3 * MB} /dev/urandom > $outputDir/model"
        submission_id = participant.submit(archive, training=True, command=command).raise_for_status().json()["id"]
        if not participant.api.get("tasks/yes-no/images").json():
            participant.upload(archive)
        run = participant.wait_for_run(submission_id)
        # The worker's report ends the run before its request deletes the uploaded output.
        wait_until(lambda: not any(site.home.glob("scratch/*.upload*")))
        return submission_id, run

    with site.run_worker("worker"):
        first_id, run = train()
        for stage_count in count(1):
            assert 3 * MB < get_growth() <= LIMIT_BYTES, stage_count
            if run["status"] != "finished":
                break
            run = train()[1]
        assert run["status"] == "invalid output"
        assert "of its 10 MB of storage" in run["detail"]

        used_bytes, stored_bytes = participant.get_storage_bytes(), get_growth()
        participant.api.delete(f"submissions/{first_id}/files").raise_for_status()
        wait_until(lambda: participant.get_storage_bytes() <= used_bytes - 3 * MB)
        assert get_growth() <= stored_bytes - 3 * MB
        assert train()[1]["status"] == "finished"


def test_rejected_prediction_files_are_not_stored(participant, get_growth):
    def submit_file(size):
        content = os.urandom(size // 2).hex().encode()
        return participant.api.post("tasks/yes-no/predictions", params={"filename": "a.jsonl"}, content=content)

    assert [submit_file(4 * MB).status_code for _ in range(3)] == [400] * 3
    wait_until(lambda: participant.get_storage_bytes() == 0)
    assert get_growth() == 0
    response = submit_file(LIMIT_BYTES + 2)
    assert response.status_code == 413
    assert "of its 10 MB of storage" in response.text


def test_pushes_stay_within_limit(site, participant):
    repository = f"{participant.namespace}/system"
    scope, login = {"scope": f"repository:{repository}:pull,push"}, (participant.email, participant.token)
    token = httpx.get(f"{site.url}/registry/token", params=scope, auth=login, timeout=60).json()["token"]
    pusher = RegistryPusher(site.url, repository, token)

    def push_chunked(size, *, commit=True):
        """Send a layer as Docker does, without a Content-Length."""
        content, started = os.urandom(size), pusher.http.post("blobs/uploads/")
        if not started.is_success:
            return started
        response = pusher.http.patch(started.url.join(started.headers["Location"]), content=iter([content]))
        if not (commit and response.is_success):
            return response
        target = response.url.join(response.headers["Location"]).copy_merge_params({"digest": compute_digest(content)})
        return pusher.http.put(target)

    rejected = push_chunked(12 * MB)
    assert rejected.status_code == 403
    assert rejected.json()["errors"][0]["code"] == "DENIED"
    assert measure_bytes(site.registry_directory) <= participant.get_storage_bytes() < MB
    assert push_chunked(MB, commit=False).status_code == 202
    with ThreadPoolExecutor(6) as pool:
        statuses = [response.status_code for response in pool.map(push_chunked, [MB] * 6)]
    assert sorted(statuses) == [201] * 3 + [403] * 3
    assert 4 * MB <= measure_bytes(site.registry_directory) <= participant.get_storage_bytes() <= LIMIT_BYTES / 2

    direct = RegistryPusher(site.settings["BLINDRUN_REGISTRY_INTERNAL_URL"], repository, token)
    assert direct.http.post("blobs/uploads/").status_code == 401
