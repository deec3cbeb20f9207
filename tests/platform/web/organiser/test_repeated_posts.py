"""A second tab sends the same action with another form token. The second request must change nothing further."""

import pytest
from django.forms.models import model_to_dict

from blindrun.models import Phase, QuotaEntry, Run, Split, Team
from tests.support.confirmation import post_confirmed
from tests.support.results import create_scored_run, end_phase

PAGE = "/tasks/yes-no/organise/"


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("teams/{team}/approve/", {}),
        ("teams/{team}/limits/", {"extra_storage_mb": 5, "extra_worker_hours": 1}),
        ("phases/{phase}/release/", {}),
        ("phases/{phase}/publish/", {}),
        ("data/test/retire/", {"confirmation": "test"}),
        ("runs/{run}/reveal-scores/", {}),
        ("runs/{run}/reveal-log/", {}),
        ("runs/{run}/rerun/", {}),
    ],
)
def test_repeated_action_takes_effect_once(client, scenario, path, fields):
    def read_state():
        models = (Phase, QuotaEntry, Run, Split, Team)
        return [model_to_dict(record) for model in models for record in model.objects.order_by("pk")]

    run = create_scored_run(scenario)
    end_phase(scenario)
    Team.objects.update(approved="approve" not in path)
    client.force_login(scenario.organiser)
    url, states = PAGE + path.format(team=scenario.team.pk, phase=scenario.phase.pk, run=run.pk), [read_state()]
    for _ in range(2):
        assert post_confirmed(client, url, fields, follow=True).status_code == 200
        states.append(read_state())
    assert states[1] != states[0]
    assert states[2] == states[1]
