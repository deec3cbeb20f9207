"""Helpers that create scored runs and change a phase's disclosure level through the real services."""

from datetime import timedelta

from django.utils import timezone

from blindrun.export.jobs import run_export_jobs
from blindrun.models import Split
from blindrun.services.tasks.disclosure import publish_results
from blindrun.services.tasks.results_versions import request_results_version


def create_scored_run(scenario, *, as_other_team=False, name="", **report_options):
    """Submit for the scenario's team, or its other team, and return the scored hidden run."""
    scenario.submit_as_other_team(name=name) if as_other_team else scenario.submit(name=name)
    return scenario.process_submission(**report_options)


def release_phase(scenario, *, retired=False):
    """Set the phase's disclosure level to live, or to open if `retired`."""
    Split.objects.update(retired=retired)
    scenario.update_phase(released=True)


def end_phase(scenario):
    scenario.update_phase(closes_at=timezone.now() - timedelta(days=1))


def publish_phase(scenario, **options):
    """End the phase and publish its results."""
    end_phase(scenario)
    publish_results(scenario.organiser, scenario.phase, **options)


def create_results_version(scenario, *, authors=("Example, Alex",), **metadata):
    """End the phase, publish its results unless they are, and return a built version of them."""
    end_phase(scenario)
    version = request_results_version(scenario.organiser, scenario.phase, authors=list(authors), **metadata)
    run_export_jobs()
    version.refresh_from_db()
    return version
