"""Uploading code and models, publishing systems, and running them again in a new edition. Nothing is built or run."""

import hashlib
import random
import shutil
from pathlib import Path

from blindrun.models import PublishedSystem, Submission
from tests.support.competitions import build_zip

PAGES, API = "/tasks/systems", "/api/tasks/systems"
CODE_FILE_COUNT, CODE_FILE_BYTES, MODEL_BYTES = 50, 10_000, 10 << 20


def time_interfaces(timer, workload):
    task, teams = workload.create_bulk_task("systems")
    task.phases.update(quota=100)
    task.runtimes.create(name="unprepared")  # its builds wait, because the site prepares only its own runtimes
    member = workload.add_member(teams[0], "author")
    _time_publication(timer, workload, member, teams)
    _time_code(timer, workload, member)
    _time_models(timer, workload, member)
    archive = Path(shutil.make_archive(workload.small_bundle, "zip", workload.small_bundle)).read_bytes()
    timer.time_request(workload.organiser, "POST", f"{API}/editions?new_slug=by-api", content=archive)
    timer.time_request(workload.organiser, "POST", "/api/tasks/by-api/archived-runs", json={})


def _time_publication(timer, workload, member, teams):
    finals = Submission.objects.filter(leaderboard_entries__team__in=teams[1:])
    PublishedSystem.objects.bulk_create(PublishedSystem(submission=final, licence="MIT") for final in finals)
    page_id, api_id, command_id = teams[0].submissions.values_list("pk", flat=True)[:3]
    timer.time_form(member, f"/submissions/{page_id}/system/", licence="MIT")
    timer.time_request(member, "PUT", f"/api/submissions/{api_id}/publication", json={"licence": "MIT"})
    timer.time_commands(member, f"system publish {command_id} --licence MIT", "system list systems")
    path = PublishedSystem.objects.get(submission=api_id).get_absolute_url()
    timer.time_reads(workload.anonymous, f"{PAGES}/systems/", f"{API}/systems", path, f"{path}image.tar")
    timer.time_commands(member, f"system download {api_id}")


def _time_code(timer, workload, member):
    def generate_files(seed):
        rng, file_count = random.Random(seed), round(CODE_FILE_COUNT * workload.scale)
        names = ["system.py", *(f"module_{index}.py" for index in range(file_count))]
        return {name: f"# {rng.randbytes(CODE_FILE_BYTES // 2).hex()}\n" for name in names}

    files = {"code": ("code.zip", build_zip(generate_files("page")))}
    timer.time_form(member, f"{PAGES}/submit/", label="of code", runtime="unprepared", files=files)
    timer.time_request(member, "POST", f"{API}/code", content=build_zip(generate_files("api")))
    timer.time_reads(member, f"{API}/code")
    (workload.directory / "code").mkdir()
    for name, content in generate_files("command").items():
        (workload.directory / "code" / name).write_text(content)
    timer.time_commands(member, "submit systems code --code --runtime unprepared")


def _time_models(timer, workload, member):
    def generate_archive(seed):
        return build_zip({"model.safetensors": random.Random(seed).randbytes(round(MODEL_BYTES * workload.scale))})

    timer.time_form(member, f"{PAGES}/team/models/", name="page", files={"archive": ("m.zip", generate_archive(0))})
    archive = generate_archive(1)
    body = {"name": "api", "sha256": hashlib.sha256(archive).hexdigest(), "size": len(archive)}
    timer.time_request(member, "POST", f"{API}/team/models", json=body)
    timer.time_request(member, "PUT", f"{API}/team/model-uploads/{body['sha256']}?offset=0", content=archive)
    (workload.directory / "model.zip").write_bytes(generate_archive(2))
    timer.time_commands(member, "model upload systems command model.zip")
    timer.time_reads(member, f"{PAGES}/team/models/", f"{API}/team/models/api/archive")
