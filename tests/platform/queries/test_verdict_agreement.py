"""A bias task's leaderboard, run pages, comparisons and `blindrun compare` agree, or say why they do not."""

import html
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from blindrun.models import LeaderboardChange, Phase, Replicates, Run, Score, TieSet, User
from blindrun.queries.comparison import compare_runs
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.services.runs import paired_tests, ties
from blindrun.services.runs.score_upgrade import upgrade_scores
from blindrun.services.runs.scoring import score_run
from blindrun.services.submissions.creation import PredictionsFile, submit
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import create_team
from blindrun.storage import blobs
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.comparing import compare
from blindrun_tasks.scoring import Truth, load_truth
from blindrun_tasks.sources.demo import get_demo_writers
from blindrun_tasks.statistics.explanations import NO_OVERLAP_NOTE, OVERLAP_NOTE, TIE_NOTE
from tests.support.bundles import write_lines


@dataclass
class BiasTask:
    organiser: User
    phase: Phase
    truth: Truth
    directory: Path

    @property
    def track(self):
        return self.phase.task.tracks.get()

    def submit_runs(self, separations):
        """Return {run: predictions path}, with one team for each of `separations`, the distance between classes."""
        rng, truth, paths = np.random.default_rng(0), self.truth.tracks["main"], {}
        shared_noise = rng.normal(size=len(truth.label))
        for index, separation in enumerate(separations):
            scores = separation * (truth.label - 0.5) + 0.8 * shared_noise + 0.6 * rng.normal(size=len(truth.label))
            rows = [
                {"id": key, "label": int(scores[item_index] > 0), "score": scores[item_index]}
                for key, item_index in truth.id_index.items()
            ]
            path = write_lines(self.directory / f"{index}.jsonl", rows)
            user = User.objects.create_user(f"user{index}@example.org")
            team = create_team(user, self.phase.task, name=f"Team {index}")
            copy = write_lines(self.directory / "upload.jsonl", rows)
            run_id = submit(user, team, self.phase, PredictionsFile(copy, "predictions.jsonl")).runs.get().pk
            score_run(run_id)
            paths[Run.objects.get(pk=run_id)] = path
        return paths

    def get_tie_marks(self):
        ties.refresh_changed_ties()
        return {
            row.run: row.tied_with_first for row in load_leaderboard(self.organiser, self.phase, self.track).load_rows()
        }

    def compare_runs(self, run_a, run_b):
        return compare_runs(self.organiser, run_a, run_b, self.track)


@pytest.fixture
def bias_task(scenario, tmp_path):
    get_demo_writers(None)["sample-bias"](tmp_path / "bundle")
    task = create_task(scenario.organiser, tmp_path / "bundle", slug="bias", published=True, approves_teams=False)[0]
    task.phases.update(accepts=Phase.Accepts.BOTH)
    with open_bundle(tmp_path / "bundle") as bundle:
        return BiasTask(
            scenario.organiser, task.phases.get(), load_truth(bundle.spec, bundle.split_dir("test")), tmp_path
        )


def test_verdicts_agree_or_are_explained(bias_task, client):
    paths = bias_task.submit_runs([1.6, 1.5, 1.4, 1.3, 1.25, 1.2, 1.1, 0.2])
    marks = bias_task.get_tie_marks()
    assert list(marks.values()) == sorted(marks.values(), reverse=True)
    assert set(marks.values()) == {True, False}
    runs = sorted(paths, key=lambda run: list(marks).index(run.pk))
    offline = compare(bias_task.truth, [paths[run] for run in runs])
    assert [entry.tied_with_best for entry in offline.entries] == list(marks.values())

    client.force_login(bias_task.organiser)
    all_notes = set()
    for run_a, run_b in combinations(runs, 2):
        comparison = bias_task.compare_runs(run_a, run_b)
        row, both_tied = comparison.metrics["bias_auc"], marks[run_a.pk] and marks[run_b.pk]
        overlap = row.b.high >= row.a.low and row.a.high >= row.b.low
        assert row.distinguishable == (row.p_value <= 0.05) == (row.difference.low > 0)
        assert (TIE_NOTE in comparison.notes) == (row.distinguishable and both_tied)
        assert (OVERLAP_NOTE in comparison.notes) == (row.distinguishable and overlap)
        assert (NO_OVERLAP_NOTE in comparison.notes) == (not row.distinguishable and not overlap)
        all_notes.update(comparison.notes)
        if run_a == runs[0]:
            assert row.distinguishable or marks[run_b.pk]
            pair = offline.pairs[runs.index(run_b) - 1]
            assert pair.notes == comparison.notes
            assert {name: test.p_value for name, test in pair.differences.items()} == {
                name: test.p_value for name, test in comparison.metrics.items()
            }
            page = html.unescape(client.get(f"/runs/{run_a.pk}/compare/", {"with": run_b.pk}).text)
            assert all(note in page for note in comparison.notes)
            assert ("after adjusting for the number of runs" in client.get(f"/runs/{run_b.pk}/").text) == both_tied
    assert {TIE_NOTE, OVERLAP_NOTE} <= all_notes


def test_ties_resume_after_time_slice_expires(bias_task, monkeypatch):
    bias_task.submit_runs([3, 0.5, 0])
    with monkeypatch.context() as patch:
        patch.setattr(ties, "TIME_SLICE_S", -1)
        assert list(bias_task.get_tie_marks().values()) == [True, None, None]
    assert LeaderboardChange.objects.exists()
    assert list(bias_task.get_tie_marks().values()) == [True, False, False]


def test_outdated_scores_stay_listed_without_verdicts_until_upgraded(bias_task):
    best, outdated, unreadable = bias_task.submit_runs([3, 1, 0])
    expected = bias_task.compare_runs(best, outdated)
    expected_values = dict(Score.objects.values_list("id", "value"))
    stale_scores = Score.objects.filter(run__in=[outdated, unreadable])
    stale_scores.update(scorer_version=1)
    Replicates.objects.filter(score__in=stale_scores).update(npz=Replicates.objects.get(score__run=best).npz)
    paired_tests._permute_scores.cache_clear()
    TieSet.objects.all().delete()
    Run.objects.filter(pk=unreadable.pk).update(
        predictions=blobs.store_blob(write_lines(bias_task.directory / "x", [{}]))
    )

    assert list(bias_task.get_tie_marks().values()) == [True, None, None]
    comparison = bias_task.compare_runs(best, outdated)
    assert comparison.metrics["bias_auc"].p_value is None
    assert "upgrade" in comparison.withheld

    upgrade_scores()
    assert list(bias_task.get_tie_marks().values()) == [True, False, False]
    assert bias_task.compare_runs(best, outdated) == expected
    assert bias_task.compare_runs(best, Run.objects.get(pk=unreadable.pk)).metrics["bias_auc"].distinguishable is None
    assert dict(Score.objects.values_list("id", "value")) == expected_values


def test_no_row_is_marked_against_first_place_without_replicates(bias_task):
    best, *_ = bias_task.submit_runs([3, 1, 0])
    Replicates.objects.filter(score__run=best).delete()
    TieSet.objects.all().delete()
    assert list(bias_task.get_tie_marks().values()) == [True, None, None]
