"""The organiser API, hosting.yaml, versions of the training data, a further test set and a new edition."""

import json
import shutil
from itertools import islice
from pathlib import Path

import yaml

from tests.benchmarks.interfaces.workload import API, PAGES, PREPARE_OPTIONS
from tests.benchmarks.text_table import write_table

TEXT = "The deadline for system papers is extended by one week."
OPPOSITE_LABELS = {"hateful": "other", "other": "hateful"}


def time_interfaces(timer, workload):
    _time_organiser_api(timer, workload)
    _time_hosting_file(timer, workload)
    _time_data_versions(timer, workload)
    _time_test_set(timer, workload)
    timer.time_reads(workload.organiser, f"{PAGES}/organise/editions/")
    timer.time_commands(workload.organiser, "task new-edition timed bundle --slug next")


def _time_organiser_api(timer, workload):
    organiser, prefix = workload.organiser, f"{API}/organise"
    team_id = workload.task.teams.get(name=workload.members[0].get(f"{API}/team").json()["name"]).pk
    names = ("settings", "phases", "data", "teams", f"teams/{team_id}", "log")
    timer.time_reads(organiser, *(f"{prefix}/{name}" for name in names))
    timer.time_request(organiser, "PATCH", f"{prefix}/phases/{workload.task.phases.get().pk}", json={"quota": 12})
    timer.time_request(organiser, "POST", f"{prefix}/pages", json={"title": "Dates", "body": TEXT})
    timer.time_request(organiser, "POST", f"{prefix}/announcements", json={"title": "API", "body": f"{TEXT} A"})
    timer.time_form(organiser, f"{PAGES}/organise/announcements/", title="Page", body=f"{TEXT} B")
    (workload.directory / "news.md").write_text(f"{TEXT} C")
    timer.time_commands(organiser, "organise announcement post timed Command news.md", "organise team list timed")


def _time_hosting_file(timer, workload):
    timer.time_commands(workload.organiser, "task pull timed --bundle -o pulled")
    path = workload.directory / "pulled/hosting.yaml"
    hosting = yaml.safe_load(path.read_text())
    hosting["phases"]["Test"]["quota"] = 15
    path.write_text(yaml.safe_dump(hosting))
    timer.time_commands(workload.organiser, "task push pulled --slug timed")


def _time_data_versions(timer, workload):
    organiser = workload.organiser
    with (workload.bundle / "train/train.jsonl").open() as file:
        items = map(json.loads, islice(file, 3))
        page, api, command = (f"id,label\n{item['id']},{OPPOSITE_LABELS[item['label']]}\n" for item in items)
    timer.time_form(organiser, f"{PAGES}/organise/training-data/", files={"file": ("fix.csv", page.encode())})
    timer.time_request(organiser, "POST", f"{API}/training-data?filename=fix.csv", content=api)
    (workload.directory / "fix.csv").write_text(command)
    timer.time_commands(organiser, "data release timed fix.csv", "data pull timed --version 1")
    timer.time_reads(organiser, f"{PAGES}/organise/training-data/", f"{API}/data-versions")


def _time_test_set(timer, workload):
    """Add a test set of the first one's size, which is searched for in each earlier version, and correct its truth."""
    organiser, directory, path = workload.organiser, workload.directory, f"{API}/organise/data/second"
    write_table(directory / "second.csv", workload.row_count // 4, seed=1)
    timer.time_commands(None, f"prepare table second.csv --test-share 0.8 {PREPARE_OPTIONS} -o second")
    archive = Path(shutil.make_archive(directory / "second", "tar", directory / "second"))
    timer.time_request(organiser, "PUT", path, content=archive.read_bytes())
    truth = (directory / "second/splits/test/truth.jsonl").read_text().replace('"hateful"', '"other"', 1)
    timer.time_request(organiser, "PUT", f"{path}/truth?filename=truth.jsonl", content=truth)
