"""Precomputed baselines, submitting predictions, and the pages that show results."""

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.precomputed import get_predictions_directory
from tests.benchmarks.interfaces.workload import API, PAGES
from tests.support.precomputed import add_predictions

PRECOMPUTED_BASELINES = ("constant", "char-ngram", "word-ngram")


def time_interfaces(timer, workload):
    anonymous, organiser, member = workload.anonymous, workload.organiser, workload.members[-1]
    a, b = workload.scored_phase.runs.order_by("pk").values_list("pk", flat=True)[:2]
    _time_baselines(timer, workload)
    predictions = workload.write_predictions(0).read_bytes()
    timer.time_request(member, "POST", f"{API}/predictions?filename=p.csv", content=predictions)
    timer.time_form(member, f"{PAGES}/submit/", kind="predictions", files={"predictions": ("p.csv", predictions)})
    timer.time_commands(member, "submit timed 0.csv --wait", "task pull timed", "runs timed", "leaderboard timed")
    pages = ("", "data/", "leaderboard/", "leaderboard/progress/")
    timer.time_reads(anonymous, "/", *(f"{PAGES}/{page}" for page in pages), f"/runs/{a}/")
    timer.time_reads(anonymous, f"/runs/{a}/compare/?with={b}", API, f"{API}/leaderboard")
    timer.time_reads(anonymous, f"/api/runs/{a}", f"/api/runs/{a}/compare/{b}")
    timer.time_reads(member, f"{PAGES}/team/", f"{PAGES}/submit/", f"{PAGES}/data/train.zip", f"{API}/runs")
    pages = ("", "log/", "data/", "data/test/", "teams/", "runs/", f"runs/{a}/", "hardest/", "baselines/")
    timer.time_reads(organiser, *(f"{PAGES}/organise/{page}" for page in pages))
    timer.time_reads(organiser, f"{PAGES}/leaderboard/?slice=lang%3Dde", f"{API}/leaderboard?slice=lang%3Dde")
    timer.time_request(organiser, "GET", f"/runs/{b}/compare/?with={a}", label="exact")


def _time_baselines(timer, workload):
    root = workload.bundle.copy(workload.directory / "precomputed")
    for index, name in enumerate(PRECOMPUTED_BASELINES):
        add_predictions(root, name, content=workload.format_predictions(1000 + index))
        with open_bundle(root) as bundle:
            path = get_predictions_directory(bundle, name, "test") / "output/predictions.jsonl"
        path.rename(path.with_suffix(".csv"))
    timer.time_commands(workload.organiser, "task push precomputed --slug timed")
    timer.time_wait("the precomputed rows are scored", workload.is_scored)
    assert workload.task.runs.exclude(submission__precomputed=None).count() == len(PRECOMPUTED_BASELINES)
    paths = (f"{PAGES}/baselines/", f"{PAGES}/baselines/char-ngram/", f"{API}/baseline-results")
    timer.time_reads(workload.anonymous, *paths)
