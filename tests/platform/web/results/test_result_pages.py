"""The leaderboard, progress, run, comparison and hardest-items pages."""

import json
import re

import pytest

from blindrun.models import Phase, Team
from blindrun.services.runs.scoring import score_run
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import create_team
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.data.truth import load_truth
from blindrun_tasks.sources.demo import get_demo_writers
from tests.support.bundles import SECRET, write_bundle, write_lines
from tests.support.clock import remove_timestamps
from tests.support.results import create_scored_run, release_phase

LEADERBOARD_URL = "/tasks/yes-no/leaderboard/"


def get_page_text(client, path, **query):
    response = client.get(path, query)
    assert response.status_code == 200
    return remove_timestamps(response.text)


def test_user_text_is_escaped(scenario, client):
    markup = '<i x="1">'
    run, other = create_scored_run(scenario, name=markup), create_scored_run(scenario, as_other_team=True)
    Team.objects.filter(pk=scenario.team.pk).update(name=markup, affiliation=markup, description=markup)
    release_phase(scenario)
    for path in (
        LEADERBOARD_URL,
        f"{LEADERBOARD_URL}progress/",
        f"/runs/{run.pk}/",
        f"/runs/{other.pk}/compare/?with={run.pk}",
    ):
        text = client.get(path).text
        assert "&lt;i x=" in text
        assert markup not in text


def test_only_organiser_can_preview_public_leaderboard(scenario, client):
    create_scored_run(scenario, as_other_team=True, error_count=3)
    for path in (LEADERBOARD_URL, f"{LEADERBOARD_URL}progress/"):
        client.force_login(scenario.owner)
        assert "Rivals" not in get_page_text(client, path, **{"as": "reader"})
        client.force_login(scenario.organiser)
        assert "0.9925" in get_page_text(client, path)
        preview = get_page_text(client, path, **{"as": "reader"})
        assert "Rivals" in preview
        assert "0.9925" in preview
        assert "Runtime" not in preview


def test_run_page_follows_disclosure_level(scenario, client):
    path = f"/runs/{create_scored_run(scenario, error_count=3).pk}/"
    assert client.get(path).status_code == 404
    client.force_login(scenario.owner)
    assert "0.99" not in get_page_text(client, path)
    client.logout()
    release_phase(scenario)
    rounded = get_page_text(client, path)
    assert "0.99 " in rounded
    assert "0.9925" not in rounded
    assert "Confusion" not in rounded
    assert ">sq<" not in rounded
    release_phase(scenario, retired=True)
    for part in ("0.9925", "Confusion matrix", ">sq<"):
        assert part in get_page_text(client, path)


@pytest.mark.parametrize("invalid_value", ["\0", "9" * 40, "²", "-", "<"])
def test_invalid_query_value_is_ignored_or_returns_404(scenario, client, invalid_value):
    run = create_scored_run(scenario)
    client.force_login(scenario.organiser)
    keys = "phase", "track", "view", "slice", "sort", "page", "metric", "with", "as"
    for path, not_found_keys in (
        (LEADERBOARD_URL, {"phase", "track"}),
        (f"/runs/{run.pk}/", {"track"}),
        (f"/runs/{run.pk}/compare/", {"track", "with"}),
    ):
        statuses = {key: client.get(path, {"with": run.pk, key: invalid_value}).status_code for key in keys}
        assert statuses == {key: 404 if key in not_found_keys else 200 for key in keys}, path


def test_hardest_items_are_for_organisers_only_with_texts_collapsed(scenario, client):
    create_scored_run(scenario, error_count=2), create_scored_run(scenario, as_other_team=True, error_count=1)
    release_phase(scenario, retired=True)
    path = "/tasks/yes-no/organise/hardest/"
    client.force_login(scenario.owner)
    assert client.get(path).status_code == 404
    client.force_login(scenario.organiser)
    matches = re.findall(
        r"(\d) of 2</td><td>(\w+).*?<details><summary>.*?</summary><p.*?>(.*?)</p>", get_page_text(client, path), re.S
    )
    assert matches == [("2", "no", f"yes {SECRET} 0"), ("1", "yes", f"yes {SECRET} 1")]


def write_network(root):
    spec = write_bundle(root) / "task.yaml"
    spec.write_text(json.dumps(json.loads(spec.read_text()) | {"kind": "network"}))
    for directory, prefix in (("train", "train"), ("splits/smoke/input", "smoke"), ("splits/test/input", SECRET)):
        write_lines(root / directory / "edges.jsonl", [{"source": f"{prefix}-1", "target": f"{prefix}-2", "count": 1}])


def write_alternating_predictions(bundle, directory):
    with open_bundle(bundle) as task:
        [truth] = load_truth(task.spec, task.split_dir("test")).tracks.values()
    labels = truth.spec.labels
    predictions = (
        {"id": item, "label": labels[index % 2], "score": index % 7} for item, index in truth.id_index.items()
    )
    return write_lines(directory / "predictions.jsonl", predictions)


@pytest.mark.parametrize(
    ("slug", "expected"),
    [
        ("sample", "lang by domain"),
        ("sample-bias", "Bias per keyword"),
        ("sample-profiling", "By lang"),
        ("network", "By lang"),
    ],
)
def test_result_pages_render_for_each_task_kind(scenario, client, tmp_path, slug, expected):
    (get_demo_writers(None) | {"network": write_network})[slug](tmp_path / "bundle")
    task = create_task(
        scenario.organiser, tmp_path / "bundle", slug=slug, released=True, published=True, approves_teams=False
    )[0]
    task.phases.update(accepts=Phase.Accepts.BOTH)
    predictions_file = PredictionsFile(
        write_alternating_predictions(tmp_path / "bundle", tmp_path), "predictions.jsonl"
    )
    run = submit(
        scenario.owner, create_team(scenario.owner, task, name="Owners"), task.phases.get(), predictions_file
    ).runs.get()
    score_run(run.pk)
    leaderboard_url = f"/tasks/{slug}/leaderboard/"
    for public_labels in (False, True):
        task.splits.filter(name="test").update(public_labels=public_labels)
        for name in ["", *client.get(leaderboard_url).context["leaderboard"].slices[:4]]:
            assert "Owners" in get_page_text(client, leaderboard_url, slice=name)
        verdict = "not significantly different" if public_labels else "once its results are published"
        comparison_text = get_page_text(client, f"/runs/{run.pk}/compare/", **{"with": run.pk})
        assert verdict in comparison_text
        text = get_page_text(client, f"/runs/{run.pk}/")
    assert expected in text
    is_bias_task = slug == "sample-bias"
    assert ("bpsn_auc: a low value means false positives" in text) == is_bias_task
    assert ("A difference in bias_auc or bias_parity must also pass" in comparison_text) == is_bias_task
    assert "salad" not in re.sub("<details.*?</details>", "", text, flags=re.S)
    client.force_login(scenario.organiser)
    assert re.search(r'dir="auto">[^<]', get_page_text(client, f"/tasks/{slug}/organise/hardest/"))
