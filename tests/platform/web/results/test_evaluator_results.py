"""Result pages and snapshots of a task with a custom evaluator, which has no intervals, slices or replicates."""

import json
import subprocess

import pytest

from blindrun.export.snapshot import create_results_snapshot
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.storage import blobs
from tests.platform.services.runs.test_evaluators import evaluate, evaluator_worker  # noqa: F401
from tests.support.bundles import write_evaluator_bundle
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.support.results import publish_phase, release_phase


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    script = "echo Hits: $(cat /app/input/res/* | wc -c) > $2/scores.txt"
    return write_evaluator_bundle(tmp_path_factory.mktemp("evaluator"), "codabench", script=script)


@pytest.fixture
def runs(scenario, evaluate):  # noqa: F811
    scenario.submit(), evaluate()
    owner_run = evaluate(f"Hits: {len('anything')}\nLoss: 0.2")
    scenario.submit_as_other_team(), evaluate()
    rival_run = evaluate("Hits: 79.13\nLoss: 0.7")
    refresh_changed_ties()
    release_phase(scenario)
    return owner_run, rival_run


def test_pages_rank_in_both_directions_without_significance_test(scenario, client, runs):
    def get_rows(**query):
        leaderboard = client.get("/tasks/yes-no/leaderboard/", query).context["leaderboard"]
        return [(row.team, row.tied_with_first, row.runtime) for row in leaderboard.load_rows()]

    assert get_rows() == [("Rivals", True, ""), ("Owners", None, "")]
    assert "<dd>79\n</dd>" in client.get(f"/runs/{runs[1].pk}/").text
    assert "no test of this difference" in client.get(f"/runs/{runs[0].pk}/compare/", {"with": runs[1].pk}).text
    publish_phase(scenario)
    assert get_rows(sort="Loss")[0][0] == "Owners"
    assert "<dd>79.1300\n</dd>" in client.get(f"/runs/{runs[1].pk}/").text
    client.force_login(scenario.organiser)
    assert "does not report per-item errors" in client.get("/tasks/yes-no/organise/hardest/").text


def test_snapshot_includes_evaluator_and_reproduces_score(scenario, runs, docker_host):
    with blobs.open_unzipped(create_results_snapshot(scenario.organiser, scenario.phase).archive) as directory:
        row = json.loads((directory / "results.json").read_bytes())["tracks"]["main"][1]
        command = [*BLINDRUN, "score", "bundle", row["file"], "--json"]
        output = subprocess.check_output(command, cwd=directory, env=build_clean_environment(DOCKER_HOST=docker_host))
    assert json.loads(output)["metrics"]["Hits"] == row["metrics"]["Hits"]
