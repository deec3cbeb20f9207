"""The order of the run queue."""

from blindrun.models import Run
from blindrun.queries.queue_position import get_queue_position


def test_queue_position_matches_claim_order(scenario):
    scenario.submit()
    scenario.process_submission()
    scenario.submit()
    scenario.submit()
    scenario.submit()
    scenario.submit_as_other_team()
    scenario.submit_as_other_team()
    queued_runs = sorted(Run.objects.filter(state="queued"), key=get_queue_position)
    assert list(map(get_queue_position, queued_runs)) == [1, 2, 3, 4, 5]
    assert [scenario.claim_run().run for _ in queued_runs] == [run.pk for run in queued_runs]
