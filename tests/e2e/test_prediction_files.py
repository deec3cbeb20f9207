"""Prediction files that need interpretation, submitted with the client to a real site."""

import gzip
import json

import pytest

from tests.e2e.test_commands import CREATE_ACCOUNTS_SCRIPT, CliUser
from tests.support.bundles import generate_items, write_bundle, write_evaluator_bundle
from tests.support.live_site import Site, wait_until

ACCEPT_PREDICTIONS_SCRIPT = """
Phase.objects.update(accepts="predictions")
Split.objects.update(inputs_downloadable=True)
Task.objects.update(approves_teams=False)
"""


@pytest.fixture(scope="module")
def site_and_client(tmp_path_factory, docker_host):
    directory = tmp_path_factory.mktemp("site")
    with Site(directory, docker_host) as site:
        organiser, owner = map(
            CliUser, [site] * 2, ("organiser", "owner"), site.run_python(CREATE_ACCOUNTS_SCRIPT), strict=True
        )
        bundles = {
            "scored": write_bundle(directory / "scored", metrics=["roc_auc", "accuracy"]),
            "custom": write_evaluator_bundle(
                directory / "custom", "codabench", script='echo "Hits: $(zcat $1/res/answer.json.gz)" > $2/scores.txt'
            ),
        }
        for slug, bundle in bundles.items():
            organiser("task", "push", bundle, "--slug", slug, "--publish")
        site.run_python(ACCEPT_PREDICTIONS_SCRIPT)
        for slug in bundles:
            owner("team", "create", slug, "Owners")
        yield site, owner


def wait_for_scores(site, slug):
    query = f"result = list(Score.objects.filter(run__task__slug={slug!r}).values_list('value', flat=True))"
    return wait_until(lambda: site.run_python(query))


def test_confidence_is_rejected_and_a_probability_column_is_scored(site_and_client):
    site, owner = site_and_client
    lines = {"score": [], "prob_yes": []}
    for index, row in enumerate(generate_items("test")):
        confidence = 0.55 + index % 40 / 100
        lines["score"].append({"id": row["id"], "label": row["label"], "score": confidence})
        probability = confidence if row["label"] == "yes" else 1 - confidence
        lines["prob_yes"].append({"id": row["id"], "label": row["label"], "prob_yes": probability})
    for name, records in lines.items():
        (site.directory / f"{name}.json").write_text(json.dumps(records))
    assert "do not follow the file's own labels" in owner.run_failing_command("submit", "scored", "score.json")
    owner("submit", "scored", "prob_yes.json")
    assert wait_for_scores(site, "scored") == [1]


def test_evaluator_gets_a_compressed_file_unchanged(site_and_client):
    site, owner = site_and_client
    (site.directory / "answer.json.gz").write_bytes(gzip.compress(b"7"))
    with site.run_worker("trusted", "--evaluator"):
        owner("submit", "custom", "answer.json.gz")
        assert wait_for_scores(site, "custom") == [7]
