"""A ranking on a slice is the same from `ScoreDetail.slice_values` as from the complete details."""

from importlib import import_module

from django.apps import apps
from django.contrib.auth.models import AnonymousUser

from blindrun.models import ScoreDetail
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.tasks.disclosure import publish_results
from tests.support.results import create_scored_run, publish_phase


def test_ranking_does_not_depend_on_slice_values(scenario):
    def load_rankings():
        track, users = scenario.task.tracks.get(), (scenario.organiser, AnonymousUser())
        return [load_leaderboard(user, scenario.phase, track, slice="lang=en").ranked_scores for user in users]

    create_scored_run(scenario, error_count=77)
    create_scored_run(scenario, as_other_team=True, error_count=13)
    publish_phase(scenario)
    publish_results(scenario.organiser, scenario.phase, with_slices=True)
    listed_values = ScoreDetail.objects.filter(score__leaderboard_entry__isnull=False).order_by("pk")
    exact, published = load_rankings()
    stored_values = list(listed_values.values_list("slice_values"))
    assert [(score.team_id, score.rank) for score in published] == [(scenario.other_team.pk, 1), (scenario.team.pk, 2)]
    assert published[0].value == round(exact[0].value, 4) != exact[0].value

    ScoreDetail.objects.update(slice_values={})
    assert load_rankings() == [exact, published]

    import_module("blindrun.migrations.0027_fill_slice_values").fill_slice_values(apps, None)
    assert list(listed_values.values_list("slice_values")) == stored_values
