from blindrun.client.submit import NON_RESUMABLE_STATUSES, SubmissionRequest
from blindrun.models import FailureCause, RunState


def get_run_options(**options):
    return SubmissionRequest("task", "image", **options).get_run_options()


def test_run_options_are_normalised():
    assert get_run_options(models=["b", "a", "a"]) == get_run_options(models=["a", "b"]) == {"models": ["a", "b"]}
    options = {"resources": "gpu", "parent": 3, "training": True}
    assert get_run_options(**options) == options
    assert get_run_options() == {}


def test_non_resumable_statuses_are_statuses_of_the_site():
    assert set(NON_RESUMABLE_STATUSES) <= {*RunState.values, *FailureCause.labels}
