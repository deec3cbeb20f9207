"""The client parses the results that the site sends, including those of a newer site."""

import pytest

from blindrun.core.schemas.comparisons import PairwiseComparison
from blindrun.core.schemas.leaderboards import LeaderboardPage
from blindrun.core.schemas.results import RunDetail
from tests.support.results import create_scored_run


def add_unknown_field(value):
    """Return a copy of the JSON `value` in which each estimate, row and result has one more field."""
    if isinstance(value, list):
        return [add_unknown_field(element) for element in value]
    if not isinstance(value, dict):
        return value
    unknown_field = {"added_later": 1} if value.keys() & {"value", "rank", "level", "runtime"} else {}
    return {key: add_unknown_field(element) for key, element in value.items()} | unknown_field


@pytest.mark.parametrize(
    ("schema", "path"),
    [
        (RunDetail, "runs/{a}"),
        (PairwiseComparison, "runs/{a}/compare/{b}"),
        (LeaderboardPage, "tasks/yes-no/leaderboard"),
    ],
)
def test_schema_keeps_every_known_field_and_ignores_unknown_ones(scenario, client, schema, path):
    run_a, run_b = (
        create_scored_run(scenario, error_count=5),
        create_scored_run(scenario, as_other_team=True, error_count=40),
    )
    client.force_login(scenario.organiser)
    response = client.get("/api/" + path.format(a=run_a.pk, b=run_b.pk)).json()
    newer_response = add_unknown_field(response)
    assert newer_response != response
    assert schema.model_validate(newer_response).model_dump() == response
