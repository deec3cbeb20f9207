"""Export jobs: the archives that the background job process builds."""

import hashlib
import io
import zipfile

from django.utils import timezone

from blindrun.export import jobs
from blindrun.models import ExportJob, ResultsSnapshot
from blindrun.services.deletion.submissions import delete_submission
from blindrun.storage import blobs
from tests.platform.export.test_export import EXPORT_URL, download_attachment
from tests.support.results import create_scored_run


def test_predictions_are_built_once_and_not_served_when_stale(scenario, client):
    create_scored_run(scenario)
    client.force_login(scenario.organiser)
    phase_url = f"{EXPORT_URL}{scenario.phase.pk}/"
    direct_content = download_attachment(client, f"{phase_url}files/predictions.zip")
    assert "Collecting files" in client.post(f"{phase_url}predictions/", follow=True).text
    job = jobs.request_export(scenario.organiser, scenario.phase, "predictions")

    jobs.run_export_jobs()

    assert ExportJob.objects.values_list("id", "done_count", "total_count").get() == (job.pk, 2, 2)
    assert jobs.request_export(scenario.organiser, scenario.phase, "predictions") == job
    assert "Download all predictions" in client.get(EXPORT_URL).text
    assert download_attachment(client, f"{phase_url}files/predictions.zip") == direct_content
    create_scored_run(scenario, error_count=3)
    assert "Build predictions.zip" in client.get(EXPORT_URL).text
    assert download_attachment(client, f"{phase_url}files/predictions.zip") != direct_content
    ExportJob.objects.update(ended_at=timezone.now() - 2 * jobs.RETENTION_PERIOD)
    jobs.run_export_jobs()
    assert not ExportJob.objects.exists()


def test_predictions_without_job_are_read_only_as_response_is_sent(scenario, client, monkeypatch):
    runs = [create_scored_run(scenario, error_count=error_count) for error_count in (1, 2)]
    opened_digests, open_blob = [], blobs.open_blob
    monkeypatch.setattr(blobs, "open_blob", lambda digest: opened_digests.append(digest) or open_blob(digest))
    client.force_login(scenario.organiser)

    chunks = client.get(f"{EXPORT_URL}{scenario.phase.pk}/files/predictions.zip").streaming_content
    first_chunk = next(chunks)

    assert opened_digests == [runs[0].predictions]
    with zipfile.ZipFile(io.BytesIO(first_chunk + b"".join(chunks))) as archive:
        digests = [hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()[:-1]]
    assert digests == [run.predictions for run in runs]


def test_failed_snapshot_shows_cause_and_can_be_requested_again(scenario, client):
    create_scored_run(scenario)
    client.force_login(scenario.organiser)
    jobs.request_export(scenario.organiser, scenario.phase, "snapshot")
    scenario.submit()
    scenario.process_next_run()

    jobs.run_export_jobs()

    assert "The last attempt failed. Some of this phase" in client.get(EXPORT_URL).text
    scenario.process_next_run()
    jobs.request_export(scenario.organiser, scenario.phase, "snapshot")
    jobs.run_export_jobs()
    assert ResultsSnapshot.objects.get().archive == ExportJob.objects.first().archive


def test_deleting_submission_deletes_archives_of_its_phase(scenario):
    run = create_scored_run(scenario)
    jobs.request_export(scenario.organiser, scenario.phase, "predictions")
    jobs.run_export_jobs()

    delete_submission(scenario.organiser, run.submission, confirmation=str(run.submission_id))

    assert not ExportJob.objects.exists()
