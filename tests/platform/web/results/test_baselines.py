"""The baselines' public pages and API, and published figures on the leaderboard."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun.export.paper import get_paper_file_builders
from blindrun.models import Phase, Team
from blindrun.services.baselines.submission import submit_baseline
from blindrun.services.tasks.bundle_update import update_from_bundle
from blindrun.services.tasks.creation import create_task
from tests.support.clock import remove_timestamps
from tests.support.precomputed import add_predictions, score_queued_runs, update_spec
from tests.support.results import create_scored_run, publish_phase, release_phase

MARKUP = "<i x='1'>"
FIGURE = {"metric": "accuracy", "value": 0.811, "slices": {"lang=en": 0.822}, "source": MARKUP, "protocol": MARKUP}
MINE = {
    "name": "mine",
    "system": "ngram-stack",
    "options": {"seed": MARKUP},
    "description": f"Stacks n-grams. {MARKUP}",
    "citation": {"text": MARKUP, "url": "https://example.org/paper"},
    "published": [FIGURE, {"metric": "macro_f1", "value": 0.833, "source": "Table 2", "other_data": True}],
}
UNRUN = {"name": "unrun", "system": "constant", "published": [{"metric": "macro_f1", "value": 0.844, "source": "T3"}]}
PAGE, API = "/tasks/yes-no/baselines/", "/api/tasks/yes-no/baseline-results"


@pytest.fixture
def root(scenario, bundle, tmp_path):
    """The bundle of the scenario's task, in which `mine` has a precomputed accuracy of 0.9075."""
    root = shutil.copytree(bundle, tmp_path / "bundle")
    update_spec(root, baselines=[UNRUN, MINE])
    add_predictions(root, "mine", error_count=37, hardware=MARKUP, models={MARKUP: MARKUP}, defaults={"c": MARKUP})
    update_from_bundle(scenario.organiser, scenario.task, root)
    scenario.phase = Phase.objects.get()
    score_queued_runs()
    return root


def get_marks(client, query=""):
    """Return the published values in each row of the leaderboard, by the row's name, and the number of diamonds."""
    text = client.get(f"/tasks/yes-no/leaderboard/?{query}").text
    assert MARKUP not in text
    rows = re.findall(r'<th scope="row"><a [^>]*>(.*?)</a>(.*?)</tr>', text)
    return [(name, re.findall(r"◇ ([\d.*]+)", cells)) for name, cells in rows], text.count('<svg class="published"')


@pytest.mark.parametrize(
    ("level", "metrics", "compared"),
    [
        ("hidden", None, [None, None]),
        ("live", ["macro_f1"], [None, None]),
        ("published", ["macro_f1", "accuracy"], [0.9075, None]),
        ("open", ["macro_f1", "accuracy"], [0.9075, pytest.approx(354 / 390)]),
    ],
)
def test_pages_and_api_follow_the_disclosure_level(scenario, root, client, level, metrics, compared):
    if level == "published":
        publish_phase(scenario)
    elif level != "hidden":
        release_phase(scenario, retired=level == "open")
    results, page = client.get(API).json(), client.get(f"{PAGE}mine/").text
    mine = client.get(f"{API}/mine").json()
    assert (results["level"], results["baselines"][1]) == (level, mine)
    assert (mine["row"] and list(mine["row"]["metrics"])) == metrics
    assert [value["ours"]["value"] for value in mine["published"][0]["values"]] == compared
    assert (mine["manifest"] and mine["manifest"]["seed"]) == (metrics and 7)
    for text in ("Stacks n-grams.", "https://example.org/paper", "blindrun-baseline ngram-stack --set", "◇ 0.822"):
        assert text in page
    all_text = page + client.get(PAGE).text
    assert MARKUP not in all_text
    all_text += str(results)
    assert ("0.9075" in remove_timestamps(all_text)) == (level in ("published", "open"))
    digest = scenario.phase.split.precomputed_results.get().manifest["input_digest"]
    assert [value in all_text for value in (digest, "765.4", "654.3")] == [level == "open"] * 3


def test_unknown_baseline_draft_and_task_without_phase(scenario, root, client):
    assert [client.get(url).status_code for url in (f"{PAGE}absent/", f"{API}/absent")] == [404, 404]
    create_task(scenario.organiser, root, slug="draft")
    urls = [url.replace("yes-no", "draft") for url in (PAGE, f"{PAGE}mine/", API, f"{API}/mine")]
    assert {client.get(url).status_code for url in urls} == {404}
    update_spec(root, splits=["smoke"])
    create_task(scenario.organiser, root, slug="early", published=True)
    assert {client.get(url.replace("draft", "early")).status_code for url in urls} == {200}


def test_sandboxed_run_shows_its_stages_and_whether_it_is_outdated(scenario, root, client, archive):
    release_phase(scenario)
    baseline = scenario.task.spec.baselines[1]
    submit_baseline(
        scenario.organiser, scenario.phase, baseline, archive, models={"a/b": "c" * 40}, training_stage=True
    )
    scenario.process_next_run()
    run = scenario.process_submission()
    mine = client.get(f"{API}/mine").json()
    assert (mine["manifest"], mine["outdated"], mine["run_models"]) == (None, False, {"a/b": "c" * 40})
    assert ["--load" in command for command in mine["run_commands"]] == [False, True]
    assert "these two stages" in client.get(f"{PAGE}mine/").text
    assert f"{PAGE}mine/" in client.get(run.get_absolute_url()).text
    update_spec(root, baselines=[MINE | {"options": {}}])
    update_from_bundle(scenario.organiser, scenario.task, root)
    assert "another command" in client.get(f"{PAGE}mine/").text


def test_leaderboard_marks_only_the_published_metric_and_slice_and_ranks_none(scenario, root, client):
    Team.objects.filter(pk=scenario.team.pk).update(name="unrun")
    create_scored_run(scenario)
    assert client.get("/api/tasks/yes-no/leaderboard").json()["reference_marks"] == []
    release_phase(scenario)
    assert get_marks(client) == ([("unrun", []), ("mine", []), ("unrun", ["0.844"])], 1)
    release_phase(scenario, retired=True)
    assert get_marks(client) == ([("unrun", []), ("mine", ["0.811"]), ("unrun", ["0.844"])], 1)
    assert get_marks(client, "published=all") == (
        [("unrun", []), ("mine", ["0.833*", "0.811"]), ("unrun", ["0.844"])],
        2,
    )
    assert get_marks(client, "published=none") == ([("unrun", []), ("mine", [])], 0)
    assert get_marks(client, "slice=lang%3Den") == ([("unrun", []), ("mine", ["0.822"])], 0)
    assert get_marks(client, "slice=lang%3Den&sort=accuracy")[1] == 1
    assert get_marks(client, "slice=lang%3Dsq")[0] == [("unrun", []), ("mine", [])]

    page = client.get("/tasks/yes-no/leaderboard/").text
    assert f'href="{PAGE}mine/?phase={scenario.phase.pk}&amp;track=main">mine</a>' in page
    assert page.count(">precomputed</span>") == 1
    leaderboard = client.get("/api/tasks/yes-no/leaderboard").json()
    assert [(row["rank"], row["precomputed"]) for row in leaderboard["rows"]] == [(1, False), (2, True)]
    assert client.get(f"/api/runs/{leaderboard['rows'][1]['run']}").json()["precomputed"]
    assert [mark["value"] for mark in leaderboard["reference_marks"]] == [0.844, 0.811, 0.833]
    chart = ElementTree.fromstring(get_paper_file_builders(scenario.organiser, scenario.phase)["main-ranking.svg"]())
    assert len(chart.findall(".//*[@class='published']")) == 1
    assert "unrun (published)" in "".join(chart.itertext())


def test_figure_appears_only_on_its_track(scenario, bundle, client, tmp_path):
    task, figure = scenario.task, FIGURE | {"track": "SECOND"}
    tracks = [{"name": name} for name in ("main", "second")]
    task.spec_data |= {"tracks": tracks, "baselines": [MINE | {"published": [figure]}]}
    task.save()
    task.tracks.create(name="second", title="second", metrics=["accuracy"], higher_is_better=True)
    release_phase(scenario, retired=True)
    for track, count in (("main", 0), ("second", 1)):
        assert len(client.get(f"/api/tasks/yes-no/leaderboard?track={track}").json()["reference_marks"]) == count
        assert len(client.get(f"{API}/mine?track={track}").json()["published"]) == count


def test_query_count_is_independent_of_the_number_of_baselines(scenario, root, client):
    def count_queries():
        with CaptureQueriesContext(connection) as queries:
            for url in (PAGE, API, "/tasks/yes-no/leaderboard/", "/tasks/yes-no/organise/baselines/"):
                assert client.get(url).status_code == 200
        return len(queries)

    client.force_login(scenario.organiser)
    expected = count_queries()
    update_spec(root, baselines=[MINE, *(MINE | {"name": name} for name in "abc")])
    for name in "abc":
        add_predictions(root, name)
    update_from_bundle(scenario.organiser, scenario.task, root)
    score_queued_runs()
    assert count_queries() == expected
