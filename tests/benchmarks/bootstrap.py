"""Each kind's ranking metric with a 1,000-replicate interval on 100,000 items, against `scipy.stats.bootstrap`.

For the kinds other than classification, scipy gets percentile intervals, a vectorised numpy statistic and its fastest
batch size. Where the metric is a mean over items, both sides start from the items' values.
"""

import time
from functools import partial

import numpy as np
from scipy.stats import bootstrap
from sklearn.metrics import f1_score

from blindrun_tasks.statistics import multilabel, regression, spans
from blindrun_tasks.statistics.confusion import ConfusionSample, compute_macro_f1
from blindrun_tasks.statistics.means import compute_mean
from blindrun_tasks.statistics.resampling import REPLICATE_COUNT, Resampling
from blindrun_tasks.statistics.slicing import Slicing
from tests.benchmarks.kind_scenarios import Multilabel, Regression, Soft, Spans, draw_runs
from tests.benchmarks.measurements import Measurement

ITEM_COUNT = 100_000
BATCH_SIZES = (1, 4, 20)


def run_benchmark():
    rng = np.random.default_rng(0)
    yield _measure_classification(rng)

    truth, [predicted] = draw_runs(Multilabel(), rng, ITEM_COUNT, 1, [1])
    # One byte for each label's outcome makes scipy's resampling as cheap as it can be.
    outcomes = np.ascontiguousarray((truth.astype(np.uint8) + predicted).T)

    def compute_reference_f1(indices, axis):
        resampled = outcomes.take(indices, axis=1)
        correct, total = (array.sum(axis, dtype=np.uint32) for array in (resampled & 2, resampled))
        return (correct / total).mean(axis=0)

    yield _measure_kind(
        "multilabel macro_f1",
        lambda slicing: multilabel.compute_macro_f1(multilabel.MultilabelSample(slicing, truth, predicted)),
        (np.arange(ITEM_COUNT),),
        compute_reference_f1,
    )

    true_spans, [predicted_spans] = draw_runs(Spans(), rng, ITEM_COUNT, 1, [1])
    f1s = spans.compute_item_f1(Spans().build_sample(None, true_spans, predicted_spans).matches.characters)
    yield _measure_kind("spans char_f1", partial(compute_mean, values=f1s, value_range=(0, 1)), (f1s,), np.mean)

    distributions, [probabilities] = draw_runs(Soft(), rng, ITEM_COUNT, 1, [1])
    losses = -(distributions * np.log(probabilities)).sum(axis=1)
    compute_loss = partial(compute_mean, values=losses, value_range=(0, np.inf))
    yield _measure_kind("soft cross_entropy", compute_loss, (losses,), np.mean)

    values, [estimates] = draw_runs(Regression(), rng, ITEM_COUNT, 1, [1])
    yield _measure_kind(
        "regression pearson",
        lambda slicing: regression.compute_pearson(regression.RegressionSample(slicing, values, estimates)),
        (values, estimates),
        lambda x, y, axis: Regression.references["pearson"](x, y),
    )


def _measure_classification(rng):
    label = rng.integers(2, size=ITEM_COUNT)
    predicted = np.where(rng.random(ITEM_COUNT) < 0.8, label, 1 - label)
    wall_s, cpu_s, result = _time_median(
        lambda: compute_macro_f1(ConfusionSample(_build_slicing(label), label, predicted, 1))
    )
    statistic = partial(f1_score, average="macro")
    reference_wall_s, reference_cpu_s, reference = _time_call(partial(_run_scipy, (label, predicted), statistic, 20))
    assert np.allclose(np.ravel(result.estimate[1:]), reference, atol=0.001)
    note = f"{reference_wall_s:.1f} s / {wall_s * 1000:.0f} ms; CPU {reference_cpu_s:.1f} s / {cpu_s * 1000:.0f} ms"
    return Measurement(
        "macro_f1 interval, 100,000 items: scipy / ours", reference_wall_s / wall_s, "x", at_least=100, note=note
    )


def _measure_kind(name, compute_metric, data, statistic):
    """Compare the wall-clock time for one run. The note adds the drawing of the weights, which a split's runs share."""
    setup_s, _, slicing = _time_median(partial(_build_slicing, np.zeros(ITEM_COUNT, int)))
    wall_s, cpu_s, result = _time_median(partial(compute_metric, slicing))
    batch_size = min(BATCH_SIZES, key=lambda size: _time_call(partial(_run_scipy, data, statistic, size, 40))[0])
    reference_s, reference_cpu_s, reference = _time_call(partial(_run_scipy, data, statistic, batch_size))
    assert np.allclose(np.ravel(result.estimate[1:]), reference, atol=0.001)
    note = (
        f"{reference_s:.2f} s / {wall_s * 1000:.1f} ms; {reference_cpu_s / cpu_s:.0f} x by CPU time; "
        f"{reference_s / (wall_s + setup_s):.0f} x with the split's weights ({setup_s * 1000:.0f} ms)"
    )
    return Measurement(
        f"{name} interval, 100,000 items: scipy / ours", reference_s / wall_s, "x", at_least=100, note=note
    )


def _build_slicing(label):
    group = np.arange(ITEM_COUNT)
    resampling = Resampling.draw(group, b"seed")
    return Slicing.build(("",), group * 0, label=label, class_count=label.max() + 1, group=group, resampling=resampling)


def _run_scipy(data, statistic, batch_size, replicate_count=REPLICATE_COUNT):
    options = {"n_resamples": replicate_count, "method": "percentile", "paired": len(data) > 1, "batch": batch_size}
    return bootstrap(data, statistic, rng=np.random.default_rng(0), **options).confidence_interval


def _time_median(function):
    return sorted((_time_call(function) for _ in range(7)), key=lambda timing: timing[0])[3]


def _time_call(function):
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    result = function()
    return time.perf_counter() - wall_s, time.process_time() - cpu_s, result
