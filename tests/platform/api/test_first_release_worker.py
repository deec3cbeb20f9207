"""The worker protocol as release 0.1.0 speaks it. Its workers ignore the fields that they do not know."""

from blindrun.models import Run, Submission, User
from blindrun.services.endpoints.administration import offer_endpoints, save_endpoint
from tests.support.images import HOST_ARCHITECTURE

CLAIM = {
    "resource_classes": [],
    "architecture": HOST_ARCHITECTURE,
    **{"cpus": 64, "memory_mb": 1 << 20, "gpus": 0, "free_gpus": 0, "slots": 8},
}
REQUIRED_FIELDS = {"run", "attempt", "heartbeat_s", "image", "max_unpacked_image_bytes", "files", "command", "limits"}


def test_worker_gets_only_runs_that_it_can_execute(scenario, client):
    def send_request(path, body):
        headers = {"Authorization": f"Bearer {scenario.worker_token}"}
        response = client.post(f"/api/worker/{path}", body, content_type="application/json", headers=headers)
        assert response.status_code == 200
        return response.json()

    save_endpoint(User.objects.create_superuser("admin@example.org"), "llm", url="http://127.0.0.1:1/v1", model="m")
    offer_endpoints(scenario.organiser, scenario.task, ["llm"], accepts_disclosure=True)
    unsupported = [scenario.submit(endpoint="llm"), scenario.submit()]
    Submission.objects.filter(pk=unsupported[1].pk).update(mounted_models={"team/weights": "a" * 64})
    supported = [scenario.submit(), scenario.submit(training=True)]

    plain, training = assignments = [send_request("claim", CLAIM)["assignment"] for _ in supported]
    assert [assignment["run"] for assignment in assignments] == [submission.runs.get().pk for submission in supported]
    assert send_request("claim", CLAIM)["assignment"] is None
    for assignment in assignments:
        assert assignment.keys() >= REQUIRED_FIELDS
        assert (assignment["endpoint"], assignment["is_output_on_disk"]) == (None, False)
    # It holds a stage's output in memory, so that must fit there.
    assert training["limits"]["output_mb"] == plain["limits"]["stage_mb"]
    assert training["limits"]["memory_mb"] == plain["limits"]["memory_mb"] + plain["limits"]["stage_mb"]

    send_request(f"runs/{plain['run']}/attempts/1/fault", {"detail": "EngineError"})
    assert Run.objects.get(pk=plain["run"]).fault_count == 1
