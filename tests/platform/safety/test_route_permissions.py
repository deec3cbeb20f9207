"""Requests every route in every role, on a site where all hidden data contains a marker."""

import io
import itertools
import re
import zipfile

import pytest
from django.core import mail
from django.db import connection, reset_queries, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from blindrun.export.jobs import run_export_jobs
from blindrun.export.snapshot import create_results_snapshot
from blindrun.models import (
    Announcement,
    ApiToken,
    Attempt,
    Endpoint,
    ExportJob,
    Invitation,
    LeaderboardEntry,
    Page,
    Post,
    Preparation,
    Replicates,
    ResultsVersion,
    Run,
    Score,
    ScoreDetail,
    Submission,
    Task,
    Team,
    TieSet,
)
from blindrun.services import tokens
from blindrun.services.endpoints.administration import offer_endpoints
from blindrun.services.mail import send_due_mail
from blindrun.services.moderation.runs import stop_run
from blindrun.services.runs import rescoring, scoring
from blindrun.services.runs.ties import refresh_changed_ties
from blindrun.services.submissions.details import update_details
from blindrun.services.submissions.final_selection import set_final_selection
from blindrun.services.submissions.publication import publish_system
from blindrun.services.teams import membership
from blindrun_runners.job import ExitStatus
from tests.platform.safety.routes import ALL_ROLES, ALLOWED_ROLES, list_routes
from tests.support.bundles import SECRET
from tests.support.clock import remove_timestamps
from tests.support.confirmation import find_confirmation
from tests.support.results import create_results_version, publish_phase
from tests.support.team_models import add_test_model

MARKUP = "<i x='1'>"
RIVAL_ONLY, OWNER_ONLY = "r1v4l0nly", "0wn3r0nly"  # too long to occur by chance in a random token
# No timestamp has 87 seconds.
RUN_MEASUREMENTS = {"log": f"{SECRET} {MARKUP}", "runtime_s": 87.321, "peak_memory_bytes": 777_777_777}
RUN_MEASUREMENTS |= {"prompt_tokens": 918_273_645, "completion_tokens": 546_372_819}
ENDPOINT_KEY, ENDPOINT_HOST = "sk-3ndp01nt", "pr1v4te.example.org"
# The owner's accuracy of 363/400, its runtime and memory, and the slice that is too small to show.
PRECISE_VALUES = ["0.9075", "87.3", "777777777", "742 MB", "lang=sq"]
PRECISE_VALUES += ["918273645", "918,273,645", "546372819"]  # its tokens
QUERIES = ["", "?view=finals&sort=-runtime", "?slice=lang%3Den&sort=accuracy", "?slice=lang%3Dsq&as=reader"]
POST_ID = 987_654_321
# By the last segment of the path.
REQUEST_BODIES = {"approve": '{"team": "Rivals"}', "archived-runs": "{}", "results": '{"authors": ["A"]}'}
REQUEST_BODIES |= {"details": "{}", "publication": '{"licence": "MIT"}'}
REQUEST_BODIES |= {"withdraw": '{"reason": "A reason"}'}
REQUEST_BODIES |= {"endpoints": '{"names": []}', "llm": "{}"}
REQUEST_BODIES |= {"blocked-authors": '{"email": "owner@example.org"}', str(POST_ID): "{}"}
REQUEST_BODIES |= {"archival": "{}", "deletion": "{}", "privacy": '{"body": ""}'}
INVALID_QUERY = "?" + "&".join(
    f"{key}=%00{'9' * 30}" for key in ("phase", "track", "page", "before", "with", "sort", "team")
)


class RouteCrawler:
    """A site whose hidden data contains markers, and a client that requests its routes in each role."""

    def __init__(self, scenario):
        self.scenario, self.client = scenario, Client()
        Task.objects.update(title=MARKUP, page=MARKUP)
        Team.objects.filter(pk=scenario.team.pk).update(name=MARKUP, affiliation=MARKUP, description=MARKUP)
        scenario.update_phase(name=MARKUP, final_runs=2)
        model = add_test_model(scenario, OWNER_ONLY, {MARKUP: OWNER_ONLY})
        endpoint = Endpoint(name="llm", url=f"https://{ENDPOINT_HOST}/v1", model=MARKUP, description=MARKUP)
        endpoint.set_key(ENDPOINT_KEY)
        endpoint.save()
        offer_endpoints(scenario.organiser, scenario.task, ["llm"], accepts_disclosure=True)
        submissions = [scenario.submit(name=MARKUP, command=f"{OWNER_ONLY} {MARKUP}")]
        scenario.process_next_run(log=f"{OWNER_ONLY} {MARKUP}")
        self.owner_run = scenario.process_next_run(error_count=37, **RUN_MEASUREMENTS)
        set_final_selection(scenario.owner, submissions[0], final=True)
        Submission.objects.update(mounted_models={model.name: model.revision})
        for result_fields in (
            {"ending": ExitStatus.CRASHED, "detail": SECRET, "exit_code": 177},
            {"output": "id,label\nx,no\n"},
        ):
            submissions.append(scenario.submit())
            scenario.process_submission(**result_fields, **RUN_MEASUREMENTS)
        scenario.submit_as_other_team(name=RIVAL_ONLY)
        self.rival_run = scenario.process_submission(error_count=120, **RUN_MEASUREMENTS)
        # A system's name is public once it is published, so this one has no marker.
        system = scenario.submit(name=MARKUP, command=MARKUP)
        scenario.process_submission(error_count=50, **RUN_MEASUREMENTS)
        update_details(scenario.owner, system, description=MARKUP, source_url="https://example.org/'" + MARKUP[:2])
        published_system = publish_system(scenario.owner, system, licence="MIT")
        refresh_changed_ties()
        snapshot = create_results_snapshot(scenario.organiser, scenario.phase)
        submissions.append(scenario.submit())
        scenario.process_next_run()
        assignment = scenario.claim_run()
        Attempt.objects.filter(ended_at=None).update(log=SECRET)

        announcement = Announcement.objects.create(task=scenario.task, title=MARKUP, body=MARKUP)
        invitation = membership.invite_member(scenario.owner, scenario.team, email="invited@example.org").split("/")[-2]
        self.tokens = {
            role: tokens.create_token(getattr(scenario, role), name=MARKUP) for role in ALL_ROLES - {"anonymous"}
        }
        ApiToken.objects.update(last_used_at=timezone.now())
        self.sessions = {}
        for role in self.tokens:
            (client := Client()).force_login(getattr(scenario, role))
            self.sessions[role] = client.session.session_key
        preparation = Preparation.objects.create(user=scenario.organiser, source="table", name=SECRET)
        # Its files stand for exact results that were public once, and must not be served now.
        withdrawn_version = scenario.phase.results_versions.create(
            number=1,
            title=MARKUP,
            authors=[MARKUP],
            files={"archive.zip": snapshot.archive},
            withdrawn_at=timezone.now(),
        )
        runtime = scenario.task.runtimes.create(name="own", description=MARKUP, parts=[scenario.image.archive])
        Task.objects.update(registration_questions=[{"key": "country", "label": MARKUP}], data_notice=MARKUP)
        Team.objects.filter(pk=scenario.team.pk).update(registration_answers={"country": f"{OWNER_ONLY} {MARKUP}"})
        scenario.team.memberships.update(full_name=f"{OWNER_ONLY} {MARKUP}")
        posts = scenario.task.posts
        posts.create(pk=POST_ID, author=scenario.owner, title=OWNER_ONLY, body=OWNER_ONLY)
        question = posts.create(author=scenario.owner, title=MARKUP, body=MARKUP, status=Post.Status.PUBLISHED)
        posts.create(author=scenario.owner, question=question, body=OWNER_ONLY)
        self.values = {
            "posts": [POST_ID],
            "questions": [POST_ID, question.pk, "country"],
            "registrations": ["teams.csv", "members.csv"],
            "slug": [scenario.task.slug],
            "token": [invitation],
            "sha256": [scenario.image.archive, model.upload_digest],
            "model": [model.short_name],
            "digest": [self.owner_run.truth, assignment.files.inputs],
            "compare": [self.rival_run.pk],
            "runs": [*scenario.team.runs.values_list("id", flat=True)[:4], assignment.run],
            "submissions": [submission.pk for submission in submissions],
            "baselines": ["constant"],
            "results": ["constant"],
            "data": ["smoke", "test"],
            "files": ["paper.zip", "predictions.zip"],
            "pages": [Page.objects.create(task=scenario.task, title=MARKUP, body=MARKUP).pk],
            "invitations": [Invitation.objects.get().pk],
            "tokens": [ApiToken.objects.get(user=scenario.owner).pk],
            "uploads": [preparation.pk],
            "export": [scenario.phase.pk],
            "phases": [scenario.phase.pk],
            "teams": [scenario.team.pk],
            "announcements": [announcement.pk],
            "organisers": [scenario.organiser.pk],
            "members": [scenario.teammate.pk],
            "users": [scenario.owner.pk],
            "workers": [scenario.worker.pk],
            "runtimes": ["python", runtime.name],
            "endpoints": [endpoint.name],
            "legal_page": ["privacy"],
            "splits": ["test"],
            "frozen": [snapshot.pk],
            "jobs": [
                scenario.phase.export_jobs.create(kind="snapshot", archive=snapshot.archive, ended_at=timezone.now()).pk
            ],
            "version_key": [withdrawn_version.key],
            "system_key": [published_system.key],
            "file_name": ["archive.zip", "image.tar"],
        }

    def generate_urls(self, route):
        """Yield the URLs of `route`. A parameter's values are looked up by its name or the preceding segment."""
        parameters = re.findall(r"(?:(\w+)/)?<(\w+)>", route)
        choices = [self.values.get(name) or self.values.get(segment) or [1] for segment, name in parameters]
        for arguments in itertools.product(*choices):
            url = "/" + re.sub(r"<\w+>", "{}", route).format(*arguments)
            yield url + f"?with={self.rival_run.pk}" * url.endswith("/compare/")
            if "leaderboard" in route:
                yield from (url + query for query in QUERIES[1:])

    def send_request(self, role, method, url):
        """Send a request as `role`, and roll it back. Return the response, its text and headers, and SQL writes."""
        with transaction.atomic():
            client = self.client
            client.cookies.clear(), client.defaults.clear()
            if role != "anonymous" and url.startswith("/api/"):
                client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {self.tokens[role]}"
            elif role != "anonymous":
                client.cookies["sessionid"] = self.sessions[role]
            # The API validates a body before its view checks permissions, so each route needs a valid one.
            body = REQUEST_BODIES.get(url.rpartition("/")[2], '{"final": true}')
            reset_queries()  # a full log captures no further query
            with CaptureQueriesContext(connection) as queries:
                response = client.generic(method, url, "" if method == "GET" else body, "application/json")
                if answer := find_confirmation(response):
                    response = client.post(url, {"confirmation": answer})
                text = extract_text(b"".join(response.streaming_content) if response.streaming else response.content)
            transaction.set_rollback(True)
        writes = [
            query["sql"] for query in queries if re.match(r'(INSERT|UPDATE|DELETE)\D{1,7}"blindrun_', query["sql"])
        ]
        return response, f"{text}\n{dict(response.headers)}", writes

    def collect_responses(self, role):
        responses = {}
        for url in (
            url for route, roles in ALLOWED_ROLES.items() if role in roles for url in self.generate_urls(route)
        ):
            if not url.startswith("/accounts/"):
                responses[url] = re.sub(
                    r"[A-Za-z0-9]{64}|[-0-9a-f]{36}|'Expires': '.*?'", "", self.send_request(role, "GET", url)[1]
                )
        return responses


def extract_text(content):
    if not content.startswith(b"PK"):
        return content.decode(errors="replace")
    archive = zipfile.ZipFile(io.BytesIO(content))
    return "\n".join(f"{name}\n{extract_text(archive.read(name))}" for name in archive.namelist())


@pytest.fixture
def crawler(scenario, settings):
    settings.ACCOUNT_RATE_LIMITS = False
    return RouteCrawler(scenario)


def test_every_route_has_allowed_roles():
    assert set(list_routes()) == set(ALLOWED_ROLES)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("role", sorted(ALL_ROLES))
def test_no_route_leaks_hidden_data(crawler, role, released):
    crawler.scenario.update_phase(released=released)
    forbidden = [] if role == "organiser" else [SECRET, *PRECISE_VALUES, ENDPOINT_HOST]
    forbidden += [ENDPOINT_KEY]
    forbidden += [OWNER_ONLY] * (role not in ("owner", "organiser"))
    forbidden += [RIVAL_ONLY] * (role not in ("other_user", "organiser") and not released)
    violations, all_text = [], ""
    for route, roles in ALLOWED_ROLES.items():
        # Release changes only what is read, so the other methods are tried once.
        methods = ["GET"] if released else ["GET", "POST", *["PUT", "PATCH", "DELETE"] * route.startswith("api/")]
        urls = list(crawler.generate_urls(route))
        for url, method in [*itertools.product(urls, methods), (urls[0].partition("?")[0] + INVALID_QUERY, "GET")]:
            response, text, writes = crawler.send_request(role, method, url)
            text = remove_timestamps(text)
            all_text += text
            text = text.replace(f"?next={url}", "")  # a redirect to the sign-in page repeats the request's own URL
            is_page = response.get("Content-Type", "").startswith("text/html")
            is_denied = response.status_code in (401, 403, 404, 405) or "/accounts/login/" in response.get(
                "Location", ""
            )
            problems = {
                f"shows {[marker for marker in forbidden if marker in text]}": any(
                    marker in text for marker in forbidden
                ),
                f"allows the role {role}": role not in roles and not is_denied,
                f"writes {writes}": writes and (role not in roles or method == "GET"),
                f"returns {response.status_code}": response.status_code >= 500 and route != "health/ready",
                "contains unescaped HTML": is_page and MARKUP in text,
                "has no Content-Security-Policy": "default-src 'none'"
                not in response.get("Content-Security-Policy", ""),
                "serves a file inline": response.streaming
                and not response["Content-Disposition"].startswith("attachment"),
            }
            violations += [f"{method} {url} {problem}" for problem, has_occurred in problems.items() if has_occurred]
    assert not violations, "\n".join(violations)
    if role == "organiser":  # the markers do occur in the responses
        assert [marker for marker in (SECRET, *PRECISE_VALUES, OWNER_ONLY, RIVAL_ONLY) if marker not in all_text] == []
    elif released:
        assert "0.91" in all_text


def test_no_email_leaks_hidden_data(crawler):
    send_due_mail()
    sent = "".join(message.subject + message.body for message in mail.outbox)
    assert "has ended: crashed" in sent
    assert [marker for marker in (SECRET, *PRECISE_VALUES, "0.9", "code 177") if marker in sent] == []


@pytest.mark.parametrize("role", ["anonymous", "other_user", "owner"])
def test_no_response_depends_on_a_score_before_release(crawler, role):
    before = crawler.collect_responses(role)
    for run, other in ((crawler.owner_run, crawler.rival_run), (crawler.rival_run, crawler.owner_run)):
        swapped = Run.objects.filter(pk=run.pk)
        swapped.update(predictions=other.predictions)
        rescoring.rescore_runs(swapped, run.truth)
        scoring.score_run(run.pk)
    Attempt.objects.filter(run__hidden=True).update(log="other", runtime_s=5000, peak_memory_bytes=1 << 40, exit_code=1)
    refresh_changed_ties()
    assert crawler.owner_run.scores.get(is_current=True).metrics["accuracy"]["value"] == pytest.approx(0.7)
    assert crawler.collect_responses(role) == before


def change_uncounted_values(level):
    """Change every stored result of a hidden run that the leak budget does not count at `level`."""
    Attempt.objects.filter(run__hidden=True).update(log="other", runtime_s=5000, peak_memory_bytes=1 << 40, exit_code=1)
    Attempt.objects.filter(run__hidden=True).update(prompt_tokens=1, completion_tokens=1)
    Run.objects.filter(hidden=True, state="failed").update(detail="other")
    LeaderboardEntry.objects.update(runtime_s=5000, peak_memory_bytes=1 << 40)
    for score in Score.objects.filter(run__hidden=True):
        is_published = level == "published" and hasattr(score, "leaderboard_entry")
        for name, estimate in score.metrics.items():
            if is_published:  # digits after the fourth decimal
                estimate.update({key: number + 1e-8 for key, number in estimate.items()})
            elif level == "live" and name == "macro_f1":  # digits after the second decimal
                estimate.update({key: round(number, 2) + 0.0013 for key, number in estimate.items()})
            else:
                estimate.update(value=0.5, low=0.25, high=0.75)
        score.value = score.metrics["macro_f1"]["value"]
        score.save()
        LeaderboardEntry.objects.filter(score=score).update(value=score.value)
        detail = score.detail.data | {"slices": {}, "confusion": {"labels": ["no"], "counts": [[1]]}}
        ScoreDetail.objects.filter(score=score).update(data=detail)
        if not is_published:
            Replicates.objects.filter(score=score).delete()
    if level == "live":
        TieSet.objects.update(scores=list(LeaderboardEntry.objects.values_list("score", flat=True)))


@pytest.mark.parametrize("level", ["live", "published"])
@pytest.mark.parametrize("role", ["anonymous", "owner"])
def test_no_response_depends_on_a_value_outside_the_leak_budget(crawler, role, level):
    scenario = crawler.scenario
    stop_run(scenario.organiser, Run.objects.get(state="running"))
    scenario.submit()
    crawler.values["runs"].append(scenario.process_submission(error_count=11).pk)  # finished, but not final
    refresh_changed_ties()
    publish_phase(scenario) if level == "published" else scenario.update_phase(released=True)
    if level == "published":
        version = create_results_version(scenario, authors=[MARKUP])
        crawler.values["version_key"].append(version.key)
    before = crawler.collect_responses(role)
    assert ("0.9075" if level == "published" else "0.91") in before["/api/tasks/yes-no/leaderboard"]
    change_uncounted_values(level)
    if level == "published":  # the same bytes are built again, and have no hidden data
        Run.objects.filter(hidden=True, state="finished").update(predictions=crawler.rival_run.predictions)
        ResultsVersion.objects.filter(pk=version.pk).update(files=None)
        ExportJob.objects.filter(version=version).update(ended_at=None)
        run_export_jobs()
        archive_text = before[f"/results/{version.key}/archive.zip"]
        assert "0.9075" in archive_text
        assert [marker for marker in (SECRET, *PRECISE_VALUES[1:], OWNER_ONLY) if marker in archive_text] == []
    assert crawler.collect_responses(role) == before
