"""The scores in the list of runs, at each disclosure level."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from blindrun.models import Run
from tests.support.api import create_api_client
from tests.support.results import create_scored_run, publish_phase, release_phase

RUNS_URL = "/api/tasks/yes-no/runs"


def get_values(user):
    runs = create_api_client(user).get(RUNS_URL).json()["runs"]
    return {run["id"]: score["value"] for run in runs for score in run["scores"]}


def test_list_has_the_scores_that_the_caller_may_see(scenario, client):
    earlier, final = (create_scored_run(scenario, error_count=error_count) for error_count in (47, 43))
    other = create_scored_run(scenario, as_other_team=True, error_count=41)
    exact = {run.pk: run.scores.get().value for run in (earlier, final, other)}
    assert get_values(scenario.organiser) == exact
    assert get_values(scenario.owner) == {}
    Run.objects.filter(pk=earlier.pk).update(scores_revealed=True)
    assert get_values(scenario.owner) == {earlier.pk: round(exact[earlier.pk], 2)}
    client.force_login(scenario.owner)
    assert f"{exact[earlier.pk]:.2f}<small>macro_f1" in client.get("/tasks/yes-no/team/").text

    Run.objects.update(scores_revealed=False)
    publish_phase(scenario)
    assert get_values(scenario.owner) == {final.pk: round(exact[final.pk], 4)}
    release_phase(scenario)
    assert get_values(scenario.owner) == {earlier.pk: round(exact[earlier.pk], 2), final.pk: round(exact[final.pk], 4)}


def test_query_count_is_independent_of_the_score_count(scenario):
    create_scored_run(scenario)
    for _ in range(2):
        create_scored_run(scenario, as_other_team=True)
    release_phase(scenario)
    publish_phase(scenario)
    query_counts = []
    for user in (scenario.owner, scenario.other_user):
        client = create_api_client(user)
        with CaptureQueriesContext(connection) as queries:
            client.get(RUNS_URL)
        query_counts.append(len(queries))
    assert query_counts[0] == query_counts[1]
