import pytest
from statsmodels.stats.contingency_tables import mcnemar as reference

from blindrun_tasks.comparing import compare, mcnemar, mistakes
from blindrun_tasks.errors import InputError
from tests.tasks.bundles import generate_truth, load_test_truth, write_lines, write_manual_bundle


def write_predictions(path, lines, error_indices):
    predictions = [line | {"label": int(line["label"]) ^ (index in error_indices)} for index, line in enumerate(lines)]
    return write_lines(path, predictions[::-1])


@pytest.mark.parametrize("grouped", [False, True])
def test_mcnemar_counts_outcomes_and_applies_to_independent_items(tmp_path, grouped):
    lines = [line | {"group": str(index // (1 + grouped))} for index, line in enumerate(generate_truth())]
    truth = load_test_truth(write_manual_bundle(tmp_path, lines))
    a, b = write_predictions(tmp_path / "a", lines, range(5)), write_predictions(tmp_path / "b", lines, range(2, 17))
    assert mcnemar(truth, a, b) == (43, 12, 2, 3, pytest.approx(reference([[43, 12], [2, 3]]).pvalue), not grouped)
    assert mistakes(truth, a) == {"i0", "i1", "i2", "i3", "i4"}


def test_mistakes_excludes_language_without_predictions(tmp_path):
    lines = [line | {"lang": ["en", "es"][index // 30]} for index, line in enumerate(generate_truth())]
    truth = load_test_truth(write_manual_bundle(tmp_path, lines, kind="profiling", slices=["lang"]))
    english, both = (
        write_predictions(tmp_path / "a", lines[:30], [3]),
        write_predictions(tmp_path / "b", lines, [4, 40]),
    )
    assert mistakes(truth, english) == {"i3"}
    assert mistakes(truth, both) == {"i4", "i40"}
    assert mcnemar(truth, english, both)[:4] == (28, 1, 1, 0)
    assert [run.rank for run in compare(truth, [english, both]).entries] == [None, 1]


def test_too_few_groups_are_not_tested(tmp_path):
    lines = generate_truth(10)
    runs = write_predictions(tmp_path / "a", lines, []), write_predictions(tmp_path / "b", lines, range(3))
    [pair] = compare(load_test_truth(write_manual_bundle(tmp_path, lines)), runs).pairs
    assert pair.differences["accuracy"] == (pytest.approx(0.3), None, None, None)


def test_track_is_required_if_task_has_several(tmp_path):
    lines = [line | {"track": track} for track in "ab" for line in generate_truth(4)]
    truth = load_test_truth(write_manual_bundle(tmp_path, lines, tracks=[{"name": "a"}, {"name": "b"}]))
    predictions = write_predictions(tmp_path / "p", lines, [0, 5])
    assert mistakes(truth, predictions, track="b") == {"i1"}
    with pytest.raises(InputError, match="--track"):
        mistakes(truth, predictions)
