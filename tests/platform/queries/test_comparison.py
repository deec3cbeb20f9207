"""What a comparison of two runs contains at each disclosure level."""

import pytest

from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.schemas.results import Estimate
from blindrun.queries.comparison import compare_runs
from tests.support.results import create_scored_run, publish_phase, release_phase


def compare_as(scenario, user, run_a, run_b):
    return compare_runs(user, run_a, run_b, scenario.task.tracks.get())


def reload_runs(*runs):
    return [type(run).objects.get(pk=run.pk) for run in runs]


def test_open_comparison_has_paired_test_and_mcnemar_test(scenario):
    run_a = create_scored_run(scenario, error_count=10)
    run_b = create_scored_run(scenario, as_other_team=True, error_count=30)
    release_phase(scenario, retired=True)
    comparison = compare_as(scenario, scenario.non_member, *reload_runs(run_a, run_b))
    accuracy = comparison.metrics["accuracy"]
    assert accuracy.difference.value == pytest.approx(0.05)
    assert 0 < accuracy.difference.low < 0.05 < accuracy.difference.high
    assert accuracy.ahead == "a"
    assert accuracy.distinguishable is True
    counts = {"both_right": 370, "only_a": 20, "only_b": 0, "both_wrong": 10}
    assert dict(comparison.mcnemar) == {**counts, "p_value": pytest.approx(2 / 2**20), "applies": True}


def test_live_comparison_has_only_the_difference_of_the_rounded_ranking_metric(scenario):
    run_a = create_scored_run(scenario, error_count=3)
    run_b = create_scored_run(scenario, as_other_team=True, error_count=33)
    release_phase(scenario)
    comparison = compare_as(scenario, scenario.owner, *reload_runs(run_a, run_b))
    assert comparison.mcnemar is None
    assert list(comparison.metrics) == ["macro_f1"]
    row = comparison.metrics["macro_f1"]
    assert row.difference == Estimate(value=0.07, low=None, high=None)
    assert row.p_value is None
    assert row.distinguishable is None


def test_published_comparison_tests_final_runs_only(scenario):
    replaced = create_scored_run(scenario, error_count=90)
    run_a = create_scored_run(scenario, error_count=10)
    run_b = create_scored_run(scenario, as_other_team=True, error_count=30)
    release_phase(scenario)
    publish_phase(scenario)
    comparison = compare_as(scenario, scenario.non_member, *reload_runs(run_a, run_b))
    row = comparison.metrics["accuracy"]
    assert comparison.mcnemar is None
    assert row.difference.value == 0.05
    assert row.distinguishable is True
    assert 0 < row.difference.low < 0.05 < row.difference.high
    assert row.p_value == round(row.p_value, 3) <= 0.05
    comparison = compare_as(scenario, scenario.owner, *reload_runs(replaced, run_b))
    assert [(name, row.a.value, row.distinguishable) for name, row in comparison.metrics.items()] == [
        ("macro_f1", 0.77, None)
    ]


def test_comparison_requires_visible_released_runs_on_same_truth(scenario):
    replaced_run = create_scored_run(scenario)
    final = create_scored_run(scenario, error_count=9)
    replaced = create_scored_run(scenario, as_other_team=True)
    create_scored_run(scenario, as_other_team=True)
    with pytest.raises(RuleViolationError, match="released"):
        compare_as(scenario, scenario.owner, replaced_run, final)
    release_phase(scenario)
    with pytest.raises(NotFoundError):
        compare_as(scenario, scenario.owner, *reload_runs(replaced_run, replaced))
    with pytest.raises(RuleViolationError, match="same ground truth"):
        compare_as(scenario, scenario.owner, *reload_runs(replaced_run, replaced_run.submission.runs.get(hidden=False)))
