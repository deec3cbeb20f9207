"""What each audience sees of a result and of its team. Pages, the API and e-mails all filter through this module."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, QuerySet

from blindrun.access.permissions import RequestUser, is_member, is_organiser
from blindrun.access.precision import EXACT_DECIMALS, Grid, get_grid
from blindrun.access.publication import MetricDetail, PublicationPlan, get_publication_plan
from blindrun.core.schemas.leaderboards import LeaderboardRow
from blindrun.core.schemas.results import Estimate, ResourceUsage
from blindrun.models import LeaderboardEntry, Membership, Phase, Run, RunState, Score, Submission, Task, Team, Track
from blindrun_tasks.data.score_json import MetricsJson, ScoreDetailJson, SliceSizeJson
from blindrun_tasks.declarations.metrics import SUBGROUP_METRIC_NAMES
from blindrun_tasks.spec import TrackSpec

MIN_PUBLISHED_SLICE_GROUPS = 100
_ALIAS_ALPHABET = "23456789ABCDEFGHJKLMNPQRSTUVWXYZ"  # 32 characters that are not easily confused
_ALIAS_LENGTH = 7


class Disclosure(IntEnum):
    """A disclosure level. Each shows at least as much as the levels below it."""

    HIDDEN = 0
    LIVE = 1
    PUBLISHED = 2
    OPEN = 3

    @property
    def level(self) -> str:
        """The value of the API field `level`."""
        return self.name.lower()

    @property
    def precision(self) -> str:
        """The value of the API field `disclosure`."""
        return ("word", "rounded", "rounded", "full")[self]


class Audience(Enum):
    """A user's relation to a submission."""

    PUBLIC = "public"
    TEAM = "team"
    ORGANISER = "organiser"


def get_audience(user: RequestUser, submission: Submission) -> Audience:
    """Return the relation of `user` to `submission`. Organisers are TEAM for their own trial team's runs."""
    if is_member(user, submission.team):
        return Audience.TEAM
    return Audience.ORGANISER if is_organiser(user, submission.team.task) else Audience.PUBLIC


def get_phase_disclosure(phase: Phase) -> Disclosure:
    """Return the level at which teams and the public see the final runs of `phase`."""
    if not phase.shows_scores:
        return Disclosure.HIDDEN
    if not phase.split.has_hidden_labels:
        return Disclosure.OPEN
    return Disclosure.PUBLISHED if phase.published else Disclosure.LIVE


def get_non_final_disclosure(phase: Phase, disclosure: Disclosure) -> Disclosure:
    """Return the level of the late and other non-final runs of `phase`, whose final runs are at `disclosure`."""
    if disclosure is Disclosure.PUBLISHED:
        return Disclosure.LIVE if phase.released else Disclosure.HIDDEN
    return disclosure


def get_run_disclosure(
    run: Run, audience: Audience, track: Track | None = None, *, is_final: bool | None = None
) -> Disclosure:
    """Return the level of `run` on `track`, or its highest on any track. The caller checks `can_view_run`.

    `is_final` is whether the run has an on-time leaderboard entry there. Passing it saves a query.
    """
    if not run.hidden or audience is Audience.ORGANISER:
        return Disclosure.OPEN
    disclosure = get_phase_disclosure(run.phase)
    if is_final is None and disclosure is Disclosure.PUBLISHED:
        finals = LeaderboardEntry.objects.filter(run=run, late=False)
        is_final = (finals.filter(track=track) if track else finals).exists()
    if not is_final:
        disclosure = get_non_final_disclosure(run.phase, disclosure)
    if disclosure is Disclosure.HIDDEN and run.scores_revealed and audience is Audience.TEAM:
        return Disclosure.LIVE if run.phase.split.has_hidden_labels else Disclosure.OPEN
    return disclosure


def can_view_log(run: Run, audience: Audience) -> bool:
    """Return whether `audience` sees the log, exit code, error message and output of `run`."""
    if audience is Audience.PUBLIC:
        return False
    return (run.log_revealed and not run.active) or get_run_disclosure(run, audience) is Disclosure.OPEN


def can_view_id_errors(phase: Phase) -> bool:
    """Return whether missing and unknown ids reveal nothing new. With tracks, they reveal which items each one has."""
    split = phase.split
    return not split.has_hidden_labels or (split.inputs_downloadable and len(phase.task.spec.tracks) == 1)


def get_status_label(run: Run) -> str:
    """Return the status of `run` that users see. A failed run's status is its cause."""
    if run.upload_due_at:
        return "uploading"
    if run.state == RunState.FAILED:
        return run.get_cause_display()
    # "scoring" is reported as "running": it would reveal at which of two stages an invalid output was rejected.
    return RunState.RUNNING.value if run.state == RunState.SCORING else run.state


def list_large_slices(sizes: dict[str, SliceSizeJson]) -> list[str]:
    """Return the slices in `sizes` that a publication can include."""
    return [name for name, size in sizes.items() if name and size["groups"] >= MIN_PUBLISHED_SLICE_GROUPS]


def describe_usage(
    runtime_s: float | None,
    memory_bytes: int | None,
    prompt_tokens: int | None = None,
    completion_tokens: int | None = None,
) -> ResourceUsage:
    """Format a run's measurements. An image controls them all, so they are shown only where its log could be."""
    runtime = "" if runtime_s is None else f"{runtime_s:,.1f} s"
    memory = "" if memory_bytes is None else f"{memory_bytes / 2**20:,.0f} MB"
    tokens = (
        "" if prompt_tokens is None else f"{prompt_tokens:,} prompt and {completion_tokens or 0:,} completion tokens"
    )
    return ResourceUsage(runtime, memory, runtime_s, memory_bytes, tokens, prompt_tokens, completion_tokens)


def _get_exact_estimates(metrics: MetricsJson, names: Iterable[str]) -> dict[str, Estimate]:
    return {name: Estimate((stored := metrics[name])["value"], stored["low"], stored["high"]) for name in names}


@dataclass(frozen=True)
class ScoreFilter:
    """Reduces the stored scores of `track` in `phase` to what `disclosure` shows. `leak_budget` counts its output."""

    phase: Phase
    track: Track
    disclosure: Disclosure

    @cached_property
    def plan(self) -> PublicationPlan:
        return get_publication_plan(self.phase)

    @cached_property
    def track_spec(self) -> TrackSpec:
        return self.phase.task.spec.get_track(self.track.name)

    @cached_property
    def grids(self) -> dict[str, Grid]:
        """The grid of each metric of the track and of its subgroups."""
        names = (*self.track.metrics, *SUBGROUP_METRIC_NAMES)
        return {name: get_grid(self.phase.task.spec, self.track_spec, name) for name in names}

    @cached_property
    def metric_names(self) -> list[str]:
        """The metrics that are shown on the whole split, the ranking metric first."""
        shows_all = self.disclosure is Disclosure.OPEN or (
            self.disclosure is Disclosure.PUBLISHED and self.plan.metrics is not MetricDetail.RANKING_ONLY
        )
        return list(self.track.metrics if shows_all else self.track.metrics[:1])

    def get_decimals(self, item_count: int) -> int:
        if self.disclosure >= Disclosure.PUBLISHED:
            return EXACT_DECIMALS
        return self.grids[self.track.metrics[0]].get_live_decimals(item_count)

    def round_value(self, metric: str, value: float | None, item_count: int) -> float | None:
        if value is None or self.disclosure is Disclosure.OPEN:
            return value
        return self.grids[metric].round_value(value, self.get_decimals(item_count))

    def filter_metrics(self, metrics: MetricsJson, item_count: int) -> dict[str, Estimate]:
        """Return the shown part of `metrics`, which are a score's metrics on the whole split."""
        names = [name for name in self.metric_names if name in metrics]
        match self.disclosure:
            case Disclosure.OPEN:
                return _get_exact_estimates(metrics, names)
            case Disclosure.PUBLISHED:
                has_all_intervals = self.plan.metrics is MetricDetail.ALL_INTERVALS
                return {
                    name: self.grids[name].round_published_estimate(
                        metrics[name], with_interval=has_all_intervals or name == self.metric_names[0]
                    )
                    for name in names
                }
            case Disclosure.LIVE:
                decimals = self.get_decimals(item_count)
                return {name: self.grids[name].round_live_estimate(metrics[name], decimals) for name in names}
        return {}

    @property
    def shows_slices(self) -> bool:
        is_published = self.disclosure is Disclosure.PUBLISHED and self.phase.published
        return self.disclosure is Disclosure.OPEN or (is_published and self.phase.publication["slice_count"] > 0)

    def filter_slice_value(self, value: float | None, group_count: int) -> float | None:
        """Return the ranking metric's `value` on a slice of `group_count` groups, as `filter_slices` shows it."""
        if self.disclosure is Disclosure.OPEN:
            return value
        is_shown = self.shows_slices and group_count >= MIN_PUBLISHED_SLICE_GROUPS
        return self.round_value(self.track.metrics[0], value, group_count) if is_shown else None

    def filter_slices(self, detail: ScoreDetailJson) -> dict[str, dict[str, Estimate]]:
        """Return the shown slices of `detail`. A published slice has its first metric and its subgroup measures."""
        slices = detail["slices"]
        if self.disclosure is Disclosure.OPEN:
            return {name: _get_exact_estimates(slices[name], slices[name]) for name in sorted(slices)}
        visible_slices = {}
        for name in sorted(slices.keys() & list_large_slices(detail["sizes"])) if self.shows_slices else ():
            first_metric = [metric for metric in self.track.metrics if metric in slices[name]][:1]
            visible_slices[name] = {
                metric: self.grids[metric].round_published_estimate(slices[name][metric])
                for metric in (*first_metric, *SUBGROUP_METRIC_NAMES)
                if metric in slices[name]
            }
        return visible_slices


def get_score_filter(run: Run, score: Score, audience: Audience) -> ScoreFilter:
    return ScoreFilter(run.phase, score.track, get_run_disclosure(run, audience, score.track))


def has_anonymous_teams(phase: Phase) -> bool:
    """Return whether aliases replace the teams' names in `phase` for everyone but the organisers."""
    return phase.task.anonymises_teams and not phase.published


def get_alias(phase: Phase, team_id: int) -> str:
    """Return the alias of a team in `phase`. It differs in each phase, so publishing one reveals nothing of another."""
    digest = hmac.digest(phase.task.alias_key.encode(), f"{phase.pk}:{team_id}".encode(), "sha256")
    return "Team " + "".join(_ALIAS_ALPHABET[byte % len(_ALIAS_ALPHABET)] for byte in digest[:_ALIAS_LENGTH])


def list_aliases(team: Team, phases: Iterable[Phase]) -> list[tuple[Phase, str]]:
    """Return the alias of `team` in each of `phases` that shows one. Only it and the organisers may see them."""
    if team.is_baseline or team.is_trial or team.edition:
        return []
    return [(phase, get_alias(phase, team.pk)) for phase in phases if has_anonymous_teams(phase)]


@dataclass(frozen=True)
class NameFilter:
    """Replaces the names of teams in `phase` with their aliases, if `is_anonymous`.

    Baselines and the systems of earlier editions keep their names. `own_team_id` is the viewer's team, which gets its
    alias too, so that its leaderboard has the same names and order as everyone's.
    """

    phase: Phase
    is_anonymous: bool = False
    own_team_id: int | None = None

    def filter_name(self, team_id: int, name: str, is_baseline: bool, edition: str) -> str:
        return get_alias(self.phase, team_id) if self.is_anonymous and not (is_baseline or edition) else name

    def filter_row(self, row: LeaderboardRow) -> LeaderboardRow:
        """Remove from `row` what identifies its team, and return it. IDs are the same in other phases, so they go."""
        if self.is_anonymous and not (row.is_baseline or row.edition):
            row.team, row.anonymous = get_alias(self.phase, row.team_id), True
            if row.team_id != self.own_team_id:
                row.team_id, row.submission, row.name = -int(row.team.split()[1], 36), 0, ""
        return row


def get_name_filter(user: RequestUser, phase: Phase) -> NameFilter:
    """Return the filter of `phase` for `user`, as a viewer who is no organiser."""
    if not has_anonymous_teams(phase):
        return NameFilter(phase)
    memberships = Membership.objects.filter(user=user.pk, task=phase.task_id)
    own_team_id = memberships.values_list("team", flat=True).first() if user.is_authenticated else None
    return NameFilter(phase, is_anonymous=True, own_team_id=own_team_id)


def is_run_anonymous(user: RequestUser, run: Run) -> bool:
    """Return whether `user` may know the team of `run` only by its alias."""
    return (
        has_anonymous_teams(run.phase)
        and not (run.team.is_baseline or run.team.edition)
        and get_audience(user, run.submission) is Audience.PUBLIC
    )


def anonymise_run(user: RequestUser, run: Run) -> Run:
    """Return `run`. If it is anonymous to `user`, its team has only an alias and its submission has no name.

    Only the objects in memory change, so that no page can show a field of the real team. They must not be saved.
    """
    if is_run_anonymous(user, run):
        run.team = run.submission.team = Team(pk=run.team_id, task=run.task, name=get_alias(run.phase, run.team_id))
        run.submission.name = ""
    return run


def get_attributable_submissions(task: Task) -> QuerySet[Submission]:
    """Return the submissions to `task` that the public may see with their team's name."""
    submissions = Submission.objects.filter(team__task=task)
    if not task.anonymises_teams:
        return submissions
    published_runs = Run.objects.filter(submission=OuterRef("pk"), hidden=True, phase__published=True)
    return submissions.filter(Q(team__is_baseline=True) | Exists(published_runs))


def is_attributable(submission: Submission) -> bool:
    task = submission.team.task
    return not task.anonymises_teams or get_attributable_submissions(task).filter(pk=submission.pk).exists()
