"""Simulated truth and predictions for the multilabel, spans, soft and regression kinds, and for abstention.

Each scenario also has plain implementations of its metrics, which reduce the item axis and broadcast over leading axes.
`draw_noise(*shape)` returns standard normal noise for each item, and `error_scale` is 1 for the default system.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from blindrun_tasks.statistics import abstention, multilabel, regression, soft, spans
from blindrun_tasks.statistics.intervals import compute_ratio


@dataclass(frozen=True)
class Scenario:
    is_skewed: bool = False

    def __str__(self):
        return f"{'skewed ' * self.is_skewed}{type(self).__name__.lower()}"

    def build_sample(self, slicing, truth, predicted):
        return self.sample_class(slicing, truth, predicted)

    def compute_metrics(self, slicing, truth, predicted):
        sample = self.build_sample(slicing, truth, predicted)
        return {metric: getattr(self.module, f"compute_{metric}")(sample) for metric in self.references}


def _compute_f1(truth, predicted, axis):
    return compute_ratio(2 * (truth & predicted).sum(axis), truth.sum(axis) + predicted.sum(axis), default=0)


class Multilabel(Scenario):
    """Five labels. The rarest has 15% of the items, or 1% if skewed."""

    module, sample_class = multilabel, multilabel.MultilabelSample
    references = {
        "macro_f1": lambda truth, predicted: _compute_f1(truth, predicted, -2).mean(-1),
        "micro_f1": lambda truth, predicted: _compute_f1(truth, predicted, (-2, -1)),
        "jaccard": lambda truth, predicted: compute_ratio(
            (truth & predicted).sum(-1), (truth | predicted).sum(-1), default=1
        ).mean(-1),
        "exact_match": lambda truth, predicted: (truth == predicted).all(-1).mean(-1),
    }

    def draw_truth(self, draw_noise):
        frequencies = [0.3, 0.1, 0.05, 0.02, 0.01] if self.is_skewed else [0.5, 0.4, 0.3, 0.2, 0.15]
        latent = 0.6 * draw_noise(1) + 0.8 * draw_noise(5) + special.ndtri(frequencies)
        return latent > 0, latent + 0.3 * draw_noise(5)

    def draw_predictions(self, draw_noise, signal, error_scale):
        return signal + 0.5 * error_scale * draw_noise(5) > 0


def _compute_char_f1s(truth, predicted):
    overlap = np.minimum(truth[..., 1], predicted[..., 1]) - np.maximum(truth[..., 0], predicted[..., 0])
    total = (np.diff(truth) + np.diff(predicted)).sum((-2, -1))
    return compute_ratio(2 * np.maximum(overlap, 0).sum(-1), total, default=1)


def _compute_span_f1(truth, predicted):
    is_true, is_predicted = truth[..., 1] > truth[..., 0], predicted[..., 1] > predicted[..., 0]
    correct = ((truth == predicted).all(-1) & is_true).sum((-2, -1))
    return compute_ratio(2 * correct, is_true.sum((-2, -1)) + is_predicted.sum((-2, -1)))


class Spans(Scenario):
    """Two disjoint candidate spans in each item, as items x 2 x (start, end). Half occur, or 10% if skewed."""

    module = spans
    references = {
        "char_f1": lambda truth, predicted: _compute_char_f1s(truth, predicted).mean(-1),
        "span_f1": _compute_span_f1,
    }

    def draw_truth(self, draw_noise):
        latent = draw_noise(2) + special.ndtri(0.1 if self.is_skewed else 0.5)
        bounds = np.array([[20, 26], [120, 140]])
        return bounds * (latent > 0)[..., None], (bounds, latent + 0.3 * draw_noise(2))

    def draw_predictions(self, draw_noise, signal, error_scale):
        bounds, latent = signal
        shifts = (0.8 * error_scale * draw_noise(2, 2)).astype(int).clip(-2, 2)
        return (bounds + shifts) * (latent + 0.4 * error_scale * draw_noise(2) > 0)[..., None]

    def build_sample(self, slicing, truth, predicted):
        items = np.arange(len(truth)).repeat(2)
        rows = (np.column_stack([items, bounds.reshape(-1, 2), items * 0]) for bounds in (truth, predicted))
        return spans.SpanSample(slicing, spans.match_spans(*rows, len(truth)))


def _compute_js_divergence(truth, predicted):
    mixture = (truth + predicted) / 2
    return (special.rel_entr(truth, mixture) + special.rel_entr(predicted, mixture)).sum(-1).mean(-1) / np.log(4)


def _compute_majority_f1(truth, predicted):
    truth, predicted = (array.argmax(-1)[..., None] == np.arange(3) for array in (truth, predicted))
    return _compute_f1(truth, predicted, -2).sum(-1) / (truth | predicted).any(-2).sum(-1)


class Soft(Scenario):
    """Five annotators' votes on three labels. If skewed, one label is rare and the systems are overconfident."""

    module, sample_class = soft, soft.SoftSample
    references = {
        "cross_entropy": lambda truth, predicted: -(truth * np.log(predicted + 1e-9)).sum(-1).mean(-1),
        "manhattan": lambda truth, predicted: np.abs(truth - predicted).sum(-1).mean(-1),
        "js_divergence": _compute_js_divergence,
        "macro_f1": _compute_majority_f1,
    }

    def draw_truth(self, draw_noise):
        logits = 1.5 * draw_noise(3) + ([2, 0, -1.5] if self.is_skewed else 0)
        votes = (logits[:, None] + draw_noise(5, 3)).argmax(-1)
        return np.eye(3)[votes].mean(1), logits + 0.5 * draw_noise(3)

    def draw_predictions(self, draw_noise, signal, error_scale):
        return special.softmax((signal + error_scale * draw_noise(3)) * (3 if self.is_skewed else 1), axis=-1)


def _compute_pearson(truth, predicted):
    x, y = truth - truth.mean(-1, keepdims=True), predicted - predicted.mean(-1, keepdims=True)
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


class Regression(Scenario):
    """Normal values. If skewed, they are log-normal with multiplicative errors, and the truth has ties."""

    module, sample_class = regression, regression.RegressionSample
    references = {
        "pearson": _compute_pearson,
        "spearman": lambda *pair: _compute_pearson(*(stats.rankdata(values, axis=-1) for values in pair)),
        "rmse": lambda truth, predicted: np.sqrt(((truth - predicted) ** 2).mean(-1)),
        "mae": lambda truth, predicted: np.abs(truth - predicted).mean(-1),
    }

    def draw_truth(self, draw_noise):
        latent = draw_noise()
        return np.exp(0.6 * latent).round(1) if self.is_skewed else latent, 0.8 * latent + 0.3 * draw_noise()

    def draw_predictions(self, draw_noise, signal, error_scale):
        predicted = signal + 0.5 * error_scale * draw_noise()
        return np.exp(0.6 * predicted) if self.is_skewed else predicted


def _compute_f05u(truth, scores):
    correct = 1.25 * (truth & (scores > 0.5)).sum(-1)
    missed = ((truth & (scores < 0.5)) | (scores == 0.5)).sum(-1)
    return compute_ratio(correct, correct + 0.25 * missed + (~truth & (scores > 0.5)).sum(-1))


class Abstention(Scenario):
    """A system that abstains when uncertain. Half of the items are positive, or 10% if skewed."""

    module, sample_class = abstention, abstention.AbstentionSample
    references = {
        "c_at_1": lambda truth, scores: (
            np.where(truth, scores > 0.5, scores < 0.5).mean(-1) * (1 + (scores == 0.5).mean(-1))
        ),
        "f05u": _compute_f05u,
        "brier": lambda truth, scores: 1 - ((scores - truth) ** 2).mean(-1),
    }

    def draw_truth(self, draw_noise):
        latent = draw_noise() + special.ndtri(0.1 if self.is_skewed else 0.5)
        return latent > 0, latent + 0.3 * draw_noise()

    def draw_predictions(self, draw_noise, signal, error_scale):
        scores = special.expit(3 * (signal + 0.5 * error_scale * draw_noise()))
        return np.where(np.abs(scores - 0.5) < 0.1, 0.5, scores)


SCENARIO_CLASSES = (Multilabel, Spans, Soft, Regression, Abstention)


def draw_runs(scenario, rng, group_count, group_size, error_scales):
    """Return the truth of `group_count` groups, and a system's predictions for each of `error_scales`.

    The items of a group share half of the variance of all noise.
    """

    def draw_noise(*shape):
        noise = rng.standard_normal((group_count, group_size, *shape))
        if group_size > 1:
            noise = (noise + rng.standard_normal((group_count, 1, *shape))) / 2**0.5
        return noise.reshape(-1, *shape)

    truth, signal = scenario.draw_truth(draw_noise)
    return truth, [scenario.draw_predictions(draw_noise, signal, error_scale) for error_scale in error_scales]
