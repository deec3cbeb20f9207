"""Files that crash or block their parser, submitted to a real site."""

import base64
import os
import signal
from pathlib import Path

import httpx
import pytest

from tests.support import bundles
from tests.support.faulty_parsers import OUT_OF_RANGE_CELLS, create_workbook
from tests.support.images import write_busybox_archive
from tests.support.live_site import Site, get_process_tree, is_running, wait_until

SETUP_SCRIPT = """
from pathlib import Path
from blindrun.services.tokens import create_token
from tests.support.scenario import create_scenario
scenario = create_scenario(Path({bundle!r}), Path({archive!r}))
scenario.update_phase(accepts="both")
scenario.task.splits.update(inputs_downloadable=True)
tokens = [create_token(user, name="test") for user in (scenario.owner, scenario.other_user)]
result = [scenario.image.archive, scenario.image.size, *tokens]
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, docker_host):
    directory = tmp_path_factory.mktemp("isolation")
    bundle, archive = bundles.write_bundle(directory / "bundle"), write_busybox_archive(directory / "image.tar")
    with Site(directory, docker_host, LEASE_S=6) as site:
        sha256, size, *tokens = site.run_python(SETUP_SCRIPT.format(bundle=str(bundle), archive=str(archive)))
        site.image = {"sha256": sha256, "size": size}
        site.owner, site.other_user = (
            httpx.Client(base_url=f"{site.url}/api", headers={"Authorization": f"Bearer {token}"}, timeout=60)
            for token in tokens
        )
        with site.owner, site.other_user:
            yield site
        pids = get_process_tree(site.process.pid)
    wait_until(lambda: not any(map(is_running, pids)), timeout_s=10)


def find_processes(root_pid, argument):
    return [
        pid for pid in get_process_tree(root_pid) if argument in Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    ]


def upload_file(client, content, name="upload.jsonl"):
    return client.post("tasks/yes-no/predictions", params={"filename": name}, content=content)


def get_submission(client, response):
    return client.get(f"submissions/{response.raise_for_status().json()['id']}").json()


def wait_for_status(client, response):
    wait_until(lambda: not get_submission(client, response)["active"])
    return get_submission(client, response)["status"]


def test_blocked_scoring_delays_no_other_team_and_is_retried_after_a_kill(site):
    predictions = bundles.format_predictions("test")
    assert wait_for_status(site.owner, upload_file(site.owner, predictions)) == "finished"
    [jobs_pid] = find_processes(site.process.pid, "jobs")
    [scorer_pid] = find_processes(jobs_pid, "blindrun.isolation.child")
    os.kill(scorer_pid, signal.SIGSTOP)
    blocked = [upload_file(site.owner, predictions) for _ in range(3)]
    assert wait_for_status(site.other_user, upload_file(site.other_user, predictions)) == "finished"
    assert all(get_submission(site.owner, response)["active"] for response in blocked)
    os.kill(scorer_pid, signal.SIGKILL)
    assert [wait_for_status(site.owner, response) for response in blocked] == ["finished"] * 3


def test_five_crashing_workbooks_are_invalid_output_and_leave_the_site_ready(site):
    jobs_pids = find_processes(site.process.pid, "jobs")
    workbooks = [create_workbook(*OUT_OF_RANGE_CELLS[index % 2]) for index in range(5)]
    for workbook in workbooks[:2]:
        response = upload_file(site.owner, workbook, "upload.xlsx")
        assert response.status_code == 400
        assert "'upload.xlsx' has a date or duration" in response.json()["detail"]

    commands = (
        f"echo {base64.b64encode(workbook).decode()} | base64 -d > $outputDir/predictions.xlsx"
        for workbook in workbooks
    )
    responses = [
        site.owner.post("tasks/yes-no/submissions", json=site.image | {"command": command}) for command in commands
    ]
    with site.run_worker("worker"):
        assert [wait_for_status(site.owner, response) for response in responses] == ["invalid output"] * 5
    assert "has a date or duration" in str(get_submission(site.owner, responses[0])["runs"])
    assert find_processes(site.process.pid, "jobs") == jobs_pids
    assert httpx.get(f"{site.url}/health/ready").status_code == 200
    assert bundles.SECRET not in (site.directory / "site.log").read_text()
