"""Malicious submissions each fail with the expected cause, while another team's run occupies the second slot."""

import gzip
import hashlib
import json
from uuid import uuid4

import httpx
import pytest

from tests.support.bundles import GOOD_COMMAND, format_predictions, write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, wait_until

LIMITS = {"cpus": 0.5, "memory_mb": 48, "time_s": 300, "output_mb": 1, "output_files": 20, "tmp_mb": 4}
SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.update_phase(quota=100)
ResourceClass.objects.create(name="short", time_s=2)
scenario.task.resource_classes.set(ResourceClass.objects.all())
result = [create_token(user, name="test") for user in (scenario.owner, scenario.other_user)]
"""


class Participant:
    def __init__(self, site, token):
        self.http = httpx.Client(base_url=f"{site.url}/api/", headers={"Authorization": f"Bearer {token}"}, timeout=60)

    def submit(self, archive, command, resources="standard"):
        digest = hashlib.sha256(archive).hexdigest()
        body = {"sha256": digest, "size": len(archive), "command": command, "resources": resources}
        submission = self.http.post("tasks/yes-no/submissions", json=body).raise_for_status().json()
        if submission["status"] == "uploading":
            self.http.put(f"tasks/yes-no/images/{digest}", params={"offset": 0}, content=archive)
        return submission["id"]

    def wait_for_last_run(self, submission_id):
        def get_ended_run():
            submission = self.http.get(f"submissions/{submission_id}").raise_for_status().json()
            return not submission["active"] and submission["runs"][-1]

        return wait_until(get_ended_run)


def build_malicious_commands(predictions_path):
    """Return {name: (command, resource class, acceptable statuses)}. A fork bomb can reach either limit first."""
    output = "$outputDir/predictions.jsonl"
    return {
        "fork bomb": ("b() { b & b & wait; }; b & while :; do :; done", "short", {"out of memory", "timed out"}),
        "memory exhaustion": ("tail /dev/zero", "standard", {"out of memory"}),
        "unbounded output": (f"yes > {output}", "standard", {"invalid output"}),
        "unbounded files": ("i=0; while touch $outputDir/$i; do i=$((i+1)); done", "standard", {"invalid output"}),
        "sparse output": (f"truncate -s 100G {output}", "standard", {"invalid output"}),
        "unbounded log": ("yes", "short", {"timed out"}),
        "links": (
            f"ln -s {predictions_path} {output}; ln -s {predictions_path.parent} $outputDir/more",
            "standard",
            {"invalid output"},
        ),
        "ignores SIGTERM": ("trap '' TERM INT HUP; while :; do sleep 1; done", "short", {"timed out"}),
    }


def test_malicious_runs_fail_with_expected_cause_and_concurrent_run_finishes(tmp_path, docker_host, docker_client):
    bundle, archive, marker = (
        write_bundle(tmp_path / "bundle"),
        write_busybox_archive(tmp_path / "image.tar"),
        uuid4().hex,
    )
    spec = json.loads((bundle / "task.yaml").read_text())
    (bundle / "task.yaml").write_text(json.dumps(spec | {"limits": LIMITS}))
    # If a symlink were followed, it would reach these valid predictions and the run would finish.
    (predictions_path := tmp_path / "host" / "predictions.jsonl").parent.mkdir()
    predictions_path.write_text(format_predictions("smoke"))
    commands, image = build_malicious_commands(predictions_path), archive.read_bytes()
    bomb = gzip.compress(write_busybox_archive(tmp_path / "bomb.tar", files={"zeros": bytes(40 << 20)}).read_bytes(), 1)

    with Site(tmp_path, docker_host, MAX_IMAGE_MB=5) as site:
        tokens = site.run_python(SETUP_SCRIPT.format(bundle=str(bundle), archive=str(archive)))
        honest_team, malicious_team = (Participant(site, token) for token in tokens)
        waiting_command = (
            f"grep -q smoke $inputDataset/* || until [ -e /tmp/{marker} ]; do sleep 0.2; done; {GOOD_COMMAND}"
        )
        waiting_submission_id = honest_team.submit(image, waiting_command)

        def find_waiting_containers():
            submission = honest_team.http.get(f"submissions/{waiting_submission_id}").json()
            container_ids = [
                container["Id"] for container in docker_client.api.containers() if marker in container["Command"]
            ]
            return len(submission["runs"]) == 2 and container_ids

        with site.run_worker("shared", slots=2):
            (container,) = wait_until(find_waiting_containers)
            submission_ids = {
                name: malicious_team.submit(image, command, resources)
                for name, (command, resources, _) in commands.items()
            }
            bomb_run = malicious_team.wait_for_last_run(malicious_team.submit(bomb, "true"))
            runs = {name: malicious_team.wait_for_last_run(submission) for name, submission in submission_ids.items()}
            docker_client.api.exec_start(
                docker_client.api.exec_create(container, ["touch", f"/tmp/{marker}"]), detach=True
            )
            assert honest_team.wait_for_last_run(waiting_submission_id)["status"] == "finished"
        accuracy, retry_count = site.run_python(
            "result = Score.objects.get(run__hidden=True).metrics['accuracy']['value'], "
            "Attempt.objects.filter(number__gt=1).count()"
        )

    assert {name: run["status"] for name, run in runs.items() if run["status"] not in commands[name][2]} == {}
    assert bomb_run["status"] == "invalid image"
    assert "unpacks to more than" in bomb_run["detail"]
    assert 0 < len(runs["unbounded log"]["log"]) < 1_100_000
    assert accuracy == pytest.approx(0.9)
    assert retry_count == 0
