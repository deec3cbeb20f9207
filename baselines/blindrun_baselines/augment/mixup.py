"""MIXUP and MIXAG (thesis §6.4.2-6.4.4): interpolate two texts' token embeddings, and decode to the nearest tokens."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from blindrun_baselines.augment import Context, LabelledText
from blindrun_baselines.augment.vocabulary import EmbeddingVocabulary, load_vocabulary

PARALLEL_TOLERANCE = 1e-6  # in radians; vectors at a smaller angle count as parallel


@dataclass(frozen=True, kw_only=True)
class Mixer(ABC):
    """An augmenter that interpolates pairs of texts. A subclass defines the pairs and the interpolation weight."""

    embeddings: str  # the model whose embedding table is used
    rounds: int = 1
    multilingual: bool = False  # the second text may be in any language
    nearest: bool = False  # pair each text with its nearest neighbour
    max_tokens: int = 128

    @abstractmethod
    def generate_pairs(self, example_count: int, pool_size: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Yield pairs of indices below `pool_size`. The first `example_count` indices are the current language's."""

    @abstractmethod
    def get_weight(self, first: torch.Tensor, second: torch.Tensor, rng: np.random.Generator) -> float:
        """Return the weight of `first` in its interpolation with `second`, from 0 to 1."""

    def get_label_weight(self, weight: float, first: torch.Tensor, second: torch.Tensor) -> float:
        """Return the weight of the label of `first`, whose embeddings have `weight` in the interpolation."""
        return weight

    def __call__(self, examples: Sequence[LabelledText], context: Context) -> list[LabelledText]:
        example_set = set(examples)
        pool = [*examples, *(other for other in context.pool if self.multilingual and other not in example_set)]
        if len(pool) < 2:
            return []
        vocabulary = load_vocabulary(self.embeddings)
        tokens = vocabulary.tokenise([example.text for example in pool], self.max_tokens)
        pairs = list(self.generate_pairs(len(examples), len(pool), context.rng))
        if self.nearest:
            pairs = find_nearest_pairs(vocabulary, tokens, len(examples), len(pairs), context.rng)
        vocabulary.find_neighbours(torch.cat([tokens[0], *(tokens[index] for pair in pairs for index in pair)]))
        aligned_pairs, weights, labels = [], [], []
        for i, j in pairs:
            pair = vocabulary.align_pair(tokens[i], tokens[j])
            first, second = vocabulary.table[pair].flatten(1)
            weight = self.get_weight(first, second, context.rng)
            label_weight = self.get_label_weight(weight, first, second)
            labels.append(select_mixed_label(pool[i].label, pool[j].label, label_weight, context.positive))
            aligned_pairs.append(pair)
            weights.append(weight)
        texts = map(vocabulary.decode, vocabulary.find_nearest_tokens(aligned_pairs, weights))
        return list(map(LabelledText, texts, labels, strict=True))


@dataclass(frozen=True, kw_only=True)
class Mixup(Mixer):
    beta: float = 0.2

    def generate_pairs(self, example_count: int, pool_size: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Yield `example_count // 2` pairs in each round.

        No text repeats within a round, and no pair repeats at all.
        """
        used_pairs: set[frozenset[int]] = set()
        for _ in range(self.rounds):
            unpaired, pair_count = rng.permutation(pool_size).tolist(), 0
            for i in rng.permutation(example_count).tolist():
                if pair_count == max(1, example_count // 2):
                    break
                j = next((j for j in unpaired if j != i and frozenset((i, j)) not in used_pairs), None)
                if j is not None and i in unpaired:
                    unpaired.remove(i)
                    unpaired.remove(j)
                    used_pairs.add(frozenset((i, j)))
                    pair_count += 1
                    yield i, j

    def get_weight(self, first: torch.Tensor, second: torch.Tensor, rng: np.random.Generator) -> float:
        return float(rng.beta(self.beta, self.beta))


@dataclass(frozen=True, kw_only=True)
class Mixag(Mixer):
    angle: float = 0.5  # θ as a fraction of α

    def generate_pairs(self, example_count: int, pool_size: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Yield `example_count - 1` pairs in each round, all with the same first text, which changes each round."""
        for i in rng.permutation(example_count)[: self.rounds].tolist():
            others = rng.choice(pool_size - 1, max(1, example_count - 1), replace=False)
            yield from ((i, j + (j >= i)) for j in others.tolist())

    def get_weight(self, first: torch.Tensor, second: torch.Tensor, rng: np.random.Generator) -> float:
        coefficient = compute_mixag_lambda(first, second, self.angle)
        return 1.0 if coefficient == math.inf else coefficient / (1 + coefficient)

    def get_label_weight(self, weight: float, first: torch.Tensor, second: torch.Tensor) -> float:
        """Return the fraction of the interpolation that `first` contributes: λ‖first‖ against ‖second‖.

        λ alone only compensates for the norms, so at θ = α/2 it would give the label of the shorter vector.
        """
        first_part, second_part = weight * float(first.double().norm()), (1 - weight) * float(second.double().norm())
        return first_part / (first_part + second_part) if first_part + second_part else weight


def compute_mixag_lambda(first: torch.Tensor, second: torch.Tensor, angle: float) -> float:
    """Return the λ for which λ·first + second is at θ = angle·α from `first`. α is the angle between the two."""
    first, second = first.double(), second.double()
    first_norm, second_norm = float(first.norm()), float(second.norm())
    if not first_norm or not second_norm:
        return math.inf if first_norm else 0.0
    alpha = math.acos(max(-1.0, min(1.0, float(first @ second) / (first_norm * second_norm))))
    theta = angle * alpha
    sine_ratio = (1 - angle) / angle if alpha < PARALLEL_TOLERANCE else math.sin(alpha - theta) / math.sin(theta)
    return second_norm * sine_ratio / first_norm


def select_mixed_label(first: str, second: str, weight: float, positive: str | None) -> str:
    """Return the label with the larger weight, where `first` has `weight`.

    A tie gives `positive` if either text has it, and otherwise `second`, which varies within a round of MIXAG.
    """
    if math.isclose(weight, 0.5, abs_tol=1e-6):
        return first if first == positive else second
    return first if weight > 0.5 else second


def find_nearest_pairs(
    vocabulary: EmbeddingVocabulary,
    tokens: Sequence[torch.Tensor],
    example_count: int,
    pair_count: int,
    rng: np.random.Generator,
) -> list[tuple[int, int]]:
    """Return `pair_count` pairs of indices into `tokens`, by the cosine of the texts' mean embeddings.

    Each of the first `example_count` texts, in random order, is paired with its nearest neighbour, then each with its
    second nearest, and so on.
    """
    means = functional.normalize(torch.stack([vocabulary.table[ids].sum(0) for ids in tokens]))
    order = rng.permutation(example_count).tolist()
    neighbour_count = min(len(tokens) - 1, math.ceil(pair_count / example_count))
    neighbours = {}
    for i in order:
        similarity = means @ means[i]
        similarity[i] = -math.inf
        neighbours[i] = similarity.topk(neighbour_count).indices.tolist()
    return [(i, neighbours[i][rank]) for rank in range(neighbour_count) for i in order][:pair_count]
