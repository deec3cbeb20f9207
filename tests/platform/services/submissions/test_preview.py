"""The admission preview, and how the submit page shows it."""

from django.urls import reverse
from django.utils import timezone

from blindrun.models import Submission
from blindrun.services.submissions.preview import AdmissionPreview, preview_admission
from blindrun_runners.job import ExitStatus


def test_open_phase_admits_submission(scenario):
    assert preview_admission(scenario.owner, scenario.team, scenario.phase) == AdmissionPreview()


def test_late_submission_lists_retryable_archives(scenario):
    scenario.submit()
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    scenario.update_phase(closes_at=timezone.now(), grace_minutes=60, admits_late=True)
    preview = preview_admission(scenario.owner, scenario.team, scenario.phase, kind=Submission.Kind.IMAGE)
    assert preview == AdmissionPreview(is_late=True, retryable_archives=[scenario.image.archive])


def test_submit_page_offers_resubmission_only_in_grace_period(scenario, client):
    scenario.submit()
    scenario.process_next_run(ending=ExitStatus.CRASHED)
    client.force_login(scenario.owner)
    url = reverse("submit", args=[scenario.task.slug])

    scenario.update_phase(closes_at=timezone.now(), grace_minutes=60)
    page = client.get(url).text
    assert "The deadline has passed" in page
    assert "closed at" not in page

    scenario.update_phase(grace_minutes=0)
    page = client.get(url).text
    assert "The deadline has passed" not in page
    assert "closed at" in page
