"""API operations for runs, leaderboards and comparisons, at the caller's disclosure level."""

import io

from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from ninja import Router

from blindrun.access.permissions import is_organiser
from blindrun.access.visibility import get_audience
from blindrun.api.access import ANYONE, SIGNED_IN, require_user_team, resolve_phase, resolve_track
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.comparisons import PairwiseComparison
from blindrun.core.schemas.leaderboards import LeaderboardPage
from blindrun.core.schemas.results import RunDetail, RunList
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_run_or_404, get_task_or_404
from blindrun.queries.comparison import compare_runs
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.queries.run_detail import get_run_detail, truncate_logs
from blindrun.queries.run_list import list_runs
from blindrun.queries.run_summaries import load_ranking_scores
from blindrun.services.tasks.downloads import Download, open_visible_run_output

router = Router(auth=ANYONE, tags=["results"])


@router.get("tasks/{slug:slug}/runs", auth=SIGNED_IN)
def list_task_runs(request: AuthenticatedRequest, slug: str, phase: str = "", before: int | None = None) -> RunList:
    """List your team's runs, or all runs for an organiser, newest first. `before` accepts a page's `next_before`."""
    task = get_task_or_404(request, slug)
    runs = task.runs.all() if is_organiser(request.user, task) else require_user_team(request, slug).runs.all()
    page = list_runs(runs.filter(phase=resolve_phase(task, phase)) if phase else runs, before=before)
    scores_by_run = load_ranking_scores(request.user, task, (run.id for run in page.runs))
    for run in page.runs:
        run.scores = scores_by_run.get(run.id, [])
    return page


@router.get("tasks/{slug:slug}/leaderboard", response=LeaderboardPage)
def show_leaderboard(
    request: HttpRequest,
    slug: str,
    phase: str = "",
    track: str = "",
    view: str = "",
    slice: str = "",
    sort: str = "",
    offset: Offset = 0,
    slice_offset: Offset = 0,
) -> HttpResponse:
    """Return a page of a leaderboard.

    `view=finals` gives each final run a row, `slice` ranks on a slice, and `sort` names a metric.
    A response has at most 1,000 rows from `offset` on, and 1,000 names of slices from `slice_offset` on.
    """
    task = get_task_or_404(request, slug)
    selected_phase, selected_track = resolve_phase(task, phase), resolve_track(task, track)
    leaderboard = load_leaderboard(
        request.user, selected_phase, selected_track, view=view or "teams", slice=slice, sort=sort
    )
    page = leaderboard.get_page(
        select_page(leaderboard.ranked_scores, offset), select_page(leaderboard.slices, slice_offset)
    )
    # Serialised here, because Ninja would validate every row again and then use a slower JSON encoder.
    return HttpResponse(page.model_dump_json(), content_type="application/json")


@router.get("runs/{int:id}")
def show_run(request: HttpRequest, id: int, track: str = "") -> RunDetail:
    """Return a run. With `track`, that track's slices, confusion and chart are complete regardless of their size."""
    run = get_run_or_404(request, id)
    detail_track = resolve_track(run.task, track).name if track else None
    run_detail = get_run_detail(run, get_audience(request.user, run.submission), detail_track=detail_track)
    return truncate_logs(run_detail, attempts_only=True)


@router.get("runs/{int:id}/log", auth=SIGNED_IN, url_name="run_log")
def download_log(request: HttpRequest, id: int) -> FileResponse:
    """Download the complete logs that you may see. An organiser gets those of all attempts."""
    run = get_run_or_404(request, id)
    run_detail = get_run_detail(run, get_audience(request.user, run.submission), detail_track="")
    logs = [f"--- Attempt {attempt.number}\n{attempt.log}" for attempt in run_detail.attempts]
    if not (text := "\n".join(logs or filter(None, [run_detail.log, run_detail.evaluator_log]))):
        raise Http404
    return send_attachment(Download(io.BytesIO(text.encode()), f"run-{run.pk}.log"))


@router.get("runs/{int:id}/output", auth=SIGNED_IN)
def download_output(request: HttpRequest, id: int) -> FileResponse:
    """Download the output of your team's hidden run, if an organiser has revealed it or the split is open."""
    return send_attachment(open_visible_run_output(request.user, get_run_or_404(request, id)))


@router.get("runs/{int:a}/compare/{int:b}")
def show_comparison(request: HttpRequest, a: int, b: int, track: str = "") -> PairwiseComparison:
    """Compare the runs `a` and `b`. Differences are A minus B."""
    run_a, run_b = get_run_or_404(request, a), get_run_or_404(request, b)
    return compare_runs(request.user, run_a, run_b, resolve_track(run_a.task, track))
