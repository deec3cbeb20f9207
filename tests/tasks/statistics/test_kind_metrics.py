"""The metrics of the multilabel, spans, soft and regression kinds, and PAN's, against reference implementations."""

import math
import sys
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cityblock, jensenshannon
from sklearn import metrics

from blindrun_tasks.statistics import abstention, multilabel, regression, soft, spans
from blindrun_tasks.statistics.comparison import paired, tied_with_best
from blindrun_tasks.statistics.means import compute_mean
from blindrun_tasks.statistics.resampling import Resampling
from blindrun_tasks.statistics.slicing import Slicing

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SEEDS = range(8)


def build_slicing(group, slice_indices=None):
    slice_indices = group * 0 if slice_indices is None else slice_indices
    names = tuple(map(str, range(slice_indices.max() + 1)))
    resampling = Resampling.draw(group, b"seed")
    return Slicing.build(names, slice_indices, label=group * 0, class_count=1, group=group, resampling=resampling)


@cache
def draw_slicing(seed):
    """Return one to three slices of unequal sizes, with groups that cross them."""
    rng = np.random.default_rng(seed)
    item_count, slice_count = int(rng.integers(12, 90)), seed % 3 + 1
    group = np.unique_inverse(rng.integers(item_count, size=item_count)).inverse_indices
    slice_indices = np.append(np.arange(3 * slice_count) // 3, rng.integers(slice_count, size=item_count))
    return build_slicing(group, rng.permutation(slice_indices[:item_count]))


def assert_matches_reference(function, sample, reference, truth, predicted):
    (values, lows, highs), replicates = function(sample)
    masks = [sample.slicing.slice_indices == index for index in range(len(sample.slicing.names))]
    expected = [reference(truth[mask], predicted[mask]) for mask in masks]
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=2e-9, err_msg=function.__name__)
    is_defined = np.isfinite(values)
    assert ((lows <= values) & (values <= highs))[is_defined].all()
    assert replicates.shape == (len(masks), 1000)
    assert np.isfinite(replicates[is_defined]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_multilabel_metrics_match_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(multilabel, "_BLOCK_CELLS", 4)
    rng, slicing = np.random.default_rng(seed), draw_slicing(seed)
    truth, predicted = rng.random((2, len(slicing.slice_indices), 5)) < [0.5, 0.3, 0.1, 0.02, 0]
    references = {
        multilabel.compute_macro_f1: lambda *pair: metrics.f1_score(*pair, average="macro", zero_division=0),
        multilabel.compute_micro_f1: lambda *pair: metrics.f1_score(*pair, average="micro", zero_division=np.nan),
        multilabel.compute_jaccard: lambda *pair: metrics.jaccard_score(*pair, average="samples", zero_division=1),
        multilabel.compute_exact_match: metrics.accuracy_score,
    }
    sample = multilabel.MultilabelSample(slicing, truth, predicted)
    for function, reference in references.items():
        assert_matches_reference(function, sample, reference, truth, predicted)


@pytest.mark.parametrize("seed", SEEDS)
def test_span_metrics_match_set_arithmetic(seed):
    """The spans overlap, touch, repeat and may be empty. One seed predicts none."""
    rng, slicing = np.random.default_rng(seed), draw_slicing(seed)
    item_count = len(slicing.slice_indices)

    def draw_spans(span_count):
        rows = rng.integers([item_count, 5, 4, 2], size=(span_count, 4))
        rows[:, 2] += rows[:, 1]
        items = [{tuple(row) for row in rows if row[0] == item and row[1] < row[2]} for item in range(item_count)]
        return rows, np.array(items)

    def compute_char_f1(truth, predicted):
        f1s = []
        for pair in zip(truth, predicted, strict=True):
            a, b = ({offset for _, start, end, _ in rows for offset in range(start, end)} for rows in pair)
            f1s.append(2 * len(a & b) / (len(a) + len(b)) if a or b else 1)
        return np.mean(f1s)

    def compute_span_f1(truth, predicted):
        a, b = set().union(*truth), set().union(*predicted)
        return 2 * len(a & b) / (len(a) + len(b))

    (true_rows, truth), (predicted_rows, predicted) = draw_spans(2 * item_count), draw_spans(seed * item_count // 2)
    sample = spans.SpanSample(slicing, spans.match_spans(true_rows, predicted_rows, item_count))
    assert_matches_reference(spans.compute_char_f1, sample, compute_char_f1, truth, predicted)
    assert_matches_reference(spans.compute_span_f1, sample, compute_span_f1, truth, predicted)


def test_span_length_does_not_affect_memory():
    matches = spans.match_spans(np.array([[0, 2, 6, 0]]), np.array([[0, 4, 2**40, 0]]), 1)
    assert np.ravel(matches.characters).tolist() == [2, 2**40 - 4, 4]


@pytest.mark.parametrize("seed", SEEDS)
def test_soft_metrics_match_scipy_and_published_definition(seed):
    rng, slicing = np.random.default_rng(seed), draw_slicing(seed)
    shape = len(slicing.slice_indices), seed % 3 + 2
    truth, predicted = (rng.multinomial(count, rng.dirichlet(np.ones(shape[1]), shape[0])) / count for count in (4, 9))

    def compute_cross_entropy(true_row, predicted_row):
        return -sum(
            p * math.log(min(max(q, 1e-12), 1 - 1e-12) + 1e-9) for p, q in zip(true_row, predicted_row, strict=True)
        )

    def average(distance):
        return lambda *pair: np.mean(list(map(distance, *pair, strict=True)))

    references = {
        soft.compute_cross_entropy: average(compute_cross_entropy),
        soft.compute_manhattan: average(cityblock),
        soft.compute_js_divergence: average(lambda p, q: jensenshannon(p, q, base=2) ** 2),
        soft.compute_macro_f1: lambda p, q: metrics.f1_score(p.argmax(axis=1), q.argmax(axis=1), average="macro"),
    }
    for function, reference in references.items():
        assert_matches_reference(function, soft.SoftSample(slicing, truth, predicted), reference, truth, predicted)


REGRESSION_REFERENCES = {
    regression.compute_pearson: lambda *pair: stats.pearsonr(*pair).statistic,
    regression.compute_spearman: lambda *pair: stats.spearmanr(*pair).statistic,
    regression.compute_rmse: metrics.root_mean_squared_error,
    regression.compute_mae: metrics.mean_absolute_error,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_regression_metrics_match_scipy_and_scikit_learn(seed):
    rng, slicing = np.random.default_rng(seed), draw_slicing(seed)
    truth = rng.normal(size=len(slicing.slice_indices)).round(seed % 2 + 1) + 1e6 * (seed % 4 == 0)
    predicted = ((-1) ** seed * truth + 3 * rng.normal(size=len(truth))).round(seed % 3)
    sample = regression.RegressionSample(slicing, truth, predicted)
    for function, reference in REGRESSION_REFERENCES.items():
        assert_matches_reference(function, sample, reference, truth, predicted)


@pytest.mark.parametrize("function", [regression.compute_pearson, regression.compute_spearman])
def test_correlation_is_undefined_only_in_constant_slice(function):
    items = np.arange(60)
    predicted = np.where(items < 30, 0.1, items / 7)
    estimate, _ = function(regression.RegressionSample(build_slicing(items, items // 30), items / 3, predicted))
    assert np.isnan(np.array(estimate)[:, 0]).all()
    assert estimate.value[1] == pytest.approx(1)
    assert estimate.low[1] > 0.7


def test_spearman_replicates_follow_recomputed_ranks():
    rng, slicing = np.random.default_rng(0), build_slicing(np.arange(400))
    truth = rng.normal(size=400).round(1)
    predicted = (truth + 0.5 * rng.normal(size=400)).round()
    weights = slicing.resampling.weights[slicing.resampling.bucket, :100]
    ranks = [(np.sign(values[:, None] - values) + 1) / 2 @ weights for values in (truth, predicted)]
    covariances = [np.cov(ranks[0][:, index], ranks[1][:, index], aweights=weights[:, index]) for index in range(100)]
    expected = np.array([matrix[0, 1] / math.sqrt(matrix[0, 0] * matrix[1, 1]) for matrix in covariances])
    actual = regression.compute_spearman(regression.RegressionSample(slicing, truth, predicted)).replicates[0, :100]
    assert np.std(actual - expected) < 0.15 * np.std(expected)


@pytest.mark.parametrize("outlier", [1e40, 1e200, sys.float_info.max, -sys.float_info.max])
@pytest.mark.parametrize("outlier_count", [1, 45])
def test_extreme_predictions_give_finite_results_and_spare_other_slices(outlier, outlier_count):
    rng, items = np.random.default_rng(0), np.arange(100)
    slicing, truth = build_slicing(items, items // 50), rng.normal(size=100)
    predicted = truth + rng.normal(size=100)
    extreme = np.where(items < outlier_count, outlier, predicted)
    for function in REGRESSION_REFERENCES:
        expected, actual = (function(regression.RegressionSample(slicing, truth, run)) for run in (predicted, extreme))
        assert np.isfinite(actual.estimate).all()
        assert np.isfinite(actual.replicates).all()
        np.testing.assert_allclose(np.array(actual.estimate)[:, 1], np.array(expected.estimate)[:, 1])
    mae = regression.compute_mae(regression.RegressionSample(slicing, truth, extreme)).estimate.value[0]
    assert mae == pytest.approx(abs(outlier) / 50 * outlier_count)


@pytest.mark.parametrize("scale", [1e40, 1e200, 1e307])
def test_extreme_run_does_not_break_comparisons(scale):
    rng, slicing = np.random.default_rng(0), build_slicing(np.arange(200))
    errors = rng.normal(size=200)
    runs = [errors, errors[::-1] * 1.01, 3 * errors, scale * errors]
    results = [regression.compute_rmse(regression.RegressionSample(slicing, 0 * errors, run)) for run in runs]
    values = np.array([result.estimate.value[0] for result in results])
    replicates = np.stack([result.replicates[0] for result in results])
    assert tied_with_best(values, replicates, higher_is_better=False, groups=200).tolist() == [True, True, False, False]
    difference = paired(values[3], values[0], replicates[3], replicates[0], groups=200)
    assert np.isfinite(difference).all()
    assert difference.p_value < 0.01


@pytest.mark.parametrize("function", [regression.compute_mae, regression.compute_rmse])
def test_run_with_one_outlier_does_not_tie_the_runs_above_it(function):
    errors, slicing = np.random.default_rng(0).normal(size=200), build_slicing(np.arange(200))
    runs = [errors, 2 * errors, 3 * errors, np.append(errors[1:], 1e6)]
    results = [function(regression.RegressionSample(slicing, 0 * errors, run)) for run in runs]
    values = np.array([result.estimate.value[0] for result in results])
    replicates = np.stack([result.replicates[0] for result in results])
    assert tied_with_best(values, replicates, higher_is_better=False, groups=200).tolist() == [True, False, False, True]


def test_few_outliers_do_not_extend_a_correlations_interval_to_zero():
    truth, noise = np.random.default_rng(0).normal(size=(2, 240))
    predicted = 0.75 * truth + 0.66 * noise + np.pad([10, -10, 10], (0, 237))
    sample = regression.RegressionSample(build_slicing(np.arange(240)), truth, predicted)
    [value], [low], _ = regression.compute_pearson(sample).estimate
    assert 0 < low < value - 0.2


@pytest.mark.parametrize("seed", SEEDS)
def test_abstention_metrics_match_pan_definitions(seed):
    rng, slicing = np.random.default_rng(seed), draw_slicing(seed)
    truth = rng.random(len(slicing.slice_indices)) < 0.5
    scores = rng.choice([0, 0.2, 0.499, 0.5, 0.5, 0.501, 0.9, 1], len(truth))

    def compute_c_at_1(truth, scores):
        correct_count = sum(truth[scores > 0.5]) + sum(~truth[scores < 0.5])
        return (correct_count + sum(scores == 0.5) * correct_count / len(truth)) / len(truth)

    def compute_f05u(truth, scores):
        return metrics.fbeta_score(truth | (scores == 0.5), scores > 0.5, beta=0.5, zero_division=np.nan)

    references = {
        abstention.compute_c_at_1: compute_c_at_1,
        abstention.compute_f05u: compute_f05u,
        abstention.compute_brier: lambda *pair: 1 - metrics.brier_score_loss(*pair, pos_label=True),
    }
    sample = abstention.AbstentionSample(slicing, truth, scores)
    for function, reference in references.items():
        assert_matches_reference(function, sample, reference, truth, scores)


def test_mean_interval_is_close_to_students_for_normal_values():
    values = np.random.default_rng(0).normal(-5, 2, size=500)
    _, low, high = compute_mean(build_slicing(np.arange(500)), values).estimate
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose([low[0], high[0]], expected, atol=0.01)


def test_one_item_of_rare_label_does_not_make_macro_f1_differ():
    truth = np.column_stack([np.arange(200) % 2 == 0, np.arange(200) == 1])
    slicing = build_slicing(np.arange(200))
    a, b = (
        multilabel.compute_macro_f1(multilabel.MultilabelSample(slicing, truth, run))
        for run in (truth, truth & [True, False])
    )
    assert paired(a.estimate.value[0], b.estimate.value[0], a.replicates[0], b.replicates[0], groups=200).p_value > 0.05
    assert a.estimate.low[0] < 0.7 < b.estimate.high[0]


def test_duplicated_items_in_one_group_do_not_narrow_mean_interval():
    values, group = np.random.default_rng(0).random(40), np.arange(40)
    expected = compute_mean(build_slicing(group), values, (0, 1))
    actual = compute_mean(build_slicing(group.repeat(5)), values.repeat(5), (0, 1))
    np.testing.assert_allclose(actual.estimate, expected.estimate)
    np.testing.assert_allclose(actual.replicates, expected.replicates)


def test_bounded_mean_of_equal_values_has_interval_width():
    assert compute_mean(build_slicing(np.arange(30)), np.ones(30), (0, 1)).estimate.low[0] < 0.9
