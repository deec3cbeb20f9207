"""The paper's files, predictions.zip, results snapshots, citable results and the backup."""

from functools import partial

from blindrun.models import ExportJob
from tests.benchmarks.interfaces.workload import API, PAGES


def time_interfaces(timer, workload):
    organiser, phase = workload.organiser, workload.scored_phase
    export_page, jobs_path = f"{PAGES}/organise/export/{phase.pk}", f"{API}/organise/export/jobs"
    names = ("main-results.tex", "paper.zip", "predictions.zip")
    timer.time_call(
        "Page: predictions.zip without a job, to its first byte",
        partial(_read_first_chunk, organiser, f"{export_page}/files/predictions.zip"),
    )
    timer.time_reads(organiser, *(f"{export_page}/files/{name}" for name in names), f"{API}/organise/export")
    timer.time_request(organiser, "POST", jobs_path, json={"kind": "predictions"})
    timer.time_wait("predictions.zip is built", _have_jobs_finished)
    timer.time_commands(organiser, "organise export download timed predictions.zip")
    timer.time_form(organiser, f"{export_page}/freeze/")
    timer.time_wait("the results snapshot is built", _have_jobs_finished)
    timer.time_reads(organiser, f"{PAGES}/organise/export/")
    _time_citable_results(timer, workload, phase)
    timer.time_commands(None, "backup site.tar")
    for name in ("site.tar", "timed-predictions.zip"):
        (workload.directory / name).unlink(missing_ok=True)


def _time_citable_results(timer, workload, phase):
    organiser = workload.organiser
    phase.closes_at, phase.grace_minutes = phase.runs.latest("pk").submission.entered_at, 0
    phase.save(update_fields=["closes_at", "grace_minutes"])
    timer.time_request(organiser, "POST", f"{API}/results", json={"authors": ["The organisers"]})
    timer.time_wait("the citable results are built", _have_jobs_finished)
    path = phase.results_versions.get().get_absolute_url()
    names = ("", "results.csv", "citation.bib", "archive.zip")
    timer.time_reads(workload.anonymous, *(path + name for name in names), f"{API}/results", f"/api{path}results.csv")
    link = str(organiser.base_url).rstrip("/") + path
    timer.time_commands(organiser, f"results cite {link}", f"results download {link}")


def _have_jobs_finished():
    assert not ExportJob.objects.exclude(failure="").exists()
    return not ExportJob.objects.filter(ended_at=None).exists()


def _read_first_chunk(client, path):
    with client.stream("GET", path) as response:
        assert next(response.raise_for_status().iter_raw()).startswith(b"PK")
