"""The data migrations that derive new columns from records of release 0.1.0."""

from importlib import import_module

import pytest
from django.apps import apps

from blindrun.core.errors import RuleViolationError
from blindrun.models import Run, Team
from blindrun.services.audit import write_audit_entry
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.teams.membership import create_team, update_team
from tests.support.results import create_scored_run, release_phase


def test_equivalent_team_names_survive_and_stay_reserved(scenario):
    Team.objects.update(name_key="")
    for team, name in ((scenario.team, "Équipe"), (scenario.other_team, "E\u0301quipe")):
        Team.objects.filter(pk=team.pk).update(name=name)
    import_module("blindrun.migrations.0029_team_name_keys").fill_name_keys(apps, None)

    assert [bool(team.name_key) for team in Team.objects.order_by("pk")] == [True, False]
    update_team(scenario.other_user, scenario.other_team, name="E\u0301quipe", affiliation="Lab")
    update_team(scenario.owner, scenario.team, name="Other")
    with pytest.raises(RuleViolationError, match="already has a team"):
        create_team(scenario.non_member, scenario.task, name="équipe")


def test_only_runs_that_were_on_a_live_leaderboard_become_public(scenario, client):
    def list_marked_runs():
        Run.objects.update(was_listed=False)
        import_module("blindrun.migrations.0030_formerly_listed_runs").mark_listed_runs(apps, None)
        return list(Run.objects.filter(was_listed=True))

    never_listed, listed_at_release = create_scored_run(scenario), create_scored_run(scenario)
    assert list_marked_runs() == []
    release_phase(scenario)
    write_audit_entry(scenario.organiser, scenario.task, f"Released the scores of the phase “{scenario.phase}”.")
    replaced, listed_until_selection = create_scored_run(scenario), create_scored_run(scenario)
    set_final_selection(scenario.owner, replaced.submission, final=True)
    hidden_by_selection, _ = create_scored_run(scenario), create_scored_run(scenario)

    assert list_marked_runs() == [listed_at_release, replaced, listed_until_selection]
    runs = never_listed, listed_at_release, hidden_by_selection
    assert [client.get(run.get_absolute_url()).status_code for run in runs] == [404, 200, 404]
