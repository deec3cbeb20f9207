"""Record what a site of 0.1.0 returns to each viewer."""

import hashlib
import html
import io
import re
import zipfile
from urllib.parse import urlencode

from django.test import Client

from blindrun.models import Run, Submission, Task

VIEWERS = ("anonymous", "organiser", "alpha", "beta", "gamma", "waiting", "disqualified")
ALL_RESULTS_VIEWERS = ("anonymous", "organiser", "alpha")


def hash_members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: hashlib.sha256(archive.read(name)).hexdigest() for name in archive.namelist()}


def list_api_paths(viewer):
    """Yield the paths to record. The task `queue` is left out: its runs complete after the upgrade."""
    yield from ("me", "tasks", "tasks/votes/announcements")
    for task in Task.objects.exclude(slug="queue"):
        prefix = f"tasks/{task.slug}"
        if viewer not in ALL_RESULTS_VIEWERS and task.slug != "votes":
            continue
        yield from (prefix, f"{prefix}/team", f"{prefix}/runs", f"{prefix}/data/train.zip")
        if task.slug == "votes":
            yield f"{prefix}/images"
        if viewer == "organiser":
            yield f"{prefix}/data/bundle.zip"
        for phase in task.phases.all() if viewer in ALL_RESULTS_VIEWERS else ():
            if viewer == "alpha":
                yield from (f"{prefix}/data/{phase.split.name}/{name}.zip" for name in ("inputs", "truth"))
            for track in task.tracks.all():
                query = {"phase": phase.name, "track": track.name}
                yield f"{prefix}/leaderboard?{urlencode(query)}"
                if phase.final_runs > 1:
                    yield f"{prefix}/leaderboard?{urlencode(query | {'view': 'finals'})}"
                if viewer != "alpha" and len(standings := track.standings.filter(phase=phase).order_by("run")) > 1:
                    yield f"runs/{standings[0].run_id}/compare/{standings[1].run_id}?track={track.name}"
    submissions = Submission.objects.exclude(team__task__slug="queue").order_by("id")
    if viewer != "organiser":
        submissions = submissions.filter(team__memberships__user__email=f"{viewer}@example.org")
    yield from (f"submissions/{submission.pk}" for submission in submissions)
    if viewer == "anonymous":
        yield from (f"runs/{run.pk}" for run in Run.objects.filter(task__slug="votes", hidden=True))


def record_api(tokens):
    """Return {viewer: {path: response}}. A zip is recorded as its members' digests, an error as its status."""
    responses = {}
    for viewer in VIEWERS:
        client = Client(headers={"Authorization": f"Bearer {tokens[viewer]}"} if viewer in tokens else {})
        responses[viewer] = {}
        for path in list_api_paths(viewer):
            response = client.get(f"/api/{path}")
            record = responses[viewer][path] = {"status": response.status_code}
            if response.status_code == 200:
                record["body"] = hash_members(response.getvalue()) if path.endswith(".zip") else response.json()
                for resource_class in record["body"]["resource_classes"] if re.fullmatch(r"tasks/\w+", path) else ():
                    del resource_class["served"]  # not stored: it says whether a worker is running now
    return responses


def record_pages(client):
    """Return {path: texts} for the organiser's `client`, where the texts are stored values that the page shows."""
    votes = Task.objects.get(slug="votes")
    pages = {
        "/": [task.title for task in Task.objects.all()],
        "/admin/": ["organiser@example.org"],
        "/admin/workers/": ["lab", "judge"],
        "/admin/classes/": ["large"],
        "/account/tokens/": ["laptop"],
        "/tasks/votes/": ["three noisy votes", "Results are out"],
        f"/tasks/votes/pages/{votes.pages.get().pk}/": [votes.pages.get().body],
        "/tasks/votes/organise/": [phase.name for phase in votes.phases.all()],
        "/tasks/votes/organise/settings/": [votes.terms],
        "/tasks/votes/organise/teams/": ["Alpha", "Waiting", "Disqualified"],
        "/tasks/votes/organise/runs/": ["naïve ☃"],
        "/tasks/votes/organise/data/": [split.name for split in votes.splits.all()],
        "/tasks/votes/organise/log/": [entry.action for entry in votes.audit_entries.all()],
    }
    for task in Task.objects.exclude(slug="queue"):
        for phase in task.phases.filter(standings__isnull=False).distinct():
            standings = phase.standings.filter(track=task.tracks.first(), late=False, team__is_trial=False)
            best = standings.order_by("-value").first()
            pages[f"/tasks/{task.slug}/leaderboard/?phase={phase.pk}"] = [best.team.name, f"{best.value:.4f}"]
            pages[f"/runs/{best.run_id}/"] = [best.team.name, f"{best.value:.4f}"]
    for phase in votes.phases.all():
        pages[f"/tasks/votes/organise/phases/{phase.pk}/"] = [phase.name]
    for path, texts in pages.items():
        page = html.unescape(client.get(path).content.decode())
        assert not (missing := [text for text in texts if text not in page]), (path, missing, re.sub(r"\s+", " ", page))
    return pages


def record_downloads(client, frozen_results):
    """Return {path: SHA-256} for the stored files that the organiser's `client` downloads unchanged."""
    paths = [f"/tasks/votes/organise/export/frozen/{frozen_results.pk}/"]
    for run in Run.objects.filter(hidden=True, state="finished").select_related("task"):
        paths.append(f"/tasks/{run.task.slug}/organise/runs/{run.pk}/predictions")
    responses = {path: client.get(path) for path in paths}
    assert {response.status_code for response in responses.values()} == {200}
    return {path: hashlib.sha256(response.getvalue()).hexdigest() for path, response in responses.items()}
