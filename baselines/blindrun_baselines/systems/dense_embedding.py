"""A dense network over learnt word embeddings, trained in-domain, cross-domain or on all domains."""

import re
import string
import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from blindrun_baselines.classical.features import TOKEN_PATTERN, WordIndex, flatten_posts
from blindrun_baselines.classical.holdout import Mask, assign_group_ids, create_holdout_mask
from blindrun_baselines.classical.permutation import PermutationTest, run_permutation_test
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import option
from blindrun_baselines.data.preprocessing import LINK, RETWEET, remove_patterns
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.neural_base import PostNetworkSystem
from blindrun_baselines.texts import convert_to_texts

if TYPE_CHECKING:
    from torch import nn

    from blindrun_baselines.neural.estimator import NetworkInputs
    from blindrun_baselines.neural.training import Schedule

TrainingCondition = Literal["merged", "in-domain", "cross-domain"]

PERMUTATION_TEST_FRACTION = 0.3
PUNCTUATION = frozenset(string.punctuation)


@dataclass(kw_only=True)
class DenseEmbedding(PostNetworkSystem):
    """Learnt word embeddings, flattened, into one dense layer."""

    epochs: int = option(10, "the maximum number of epochs", low=1)
    batch_size: int = option(128, "examples per batch", low=1)
    dropout: float = option(0.25, "the dropout probability", high=0.95)
    training: TrainingCondition = option("merged", "train on all domains, the text's domain, or the others")
    words: int = option(10_000, "the maximum vocabulary size", low=1)
    max_tokens: int = option(100, "longer posts are truncated", low=1, high=4096)
    dimensions: int = option(32, "the size of a word embedding", low=1, high=1024)
    hidden: int = option(256, "the dense layer's size", low=1, high=8192)
    permutations: int = option(0, "if not 0, first test a network on 30% of the training data; the paper has 999")

    name = "dense-embedding"
    paper = "Fortuna et al. 2018, §3-4"

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        domains = _get_domains(texts)
        if self.training != "merged" and not all(domains):
            raise BaselineError(f"training={self.training} needs a domain for every text. Use training=merged.")
        self.domain_systems_: dict[str, DenseEmbedding] = {}  # by predicted domain; "" is for any other
        self.domains_ = sorted(set(domains.tolist()))
        training_masks = {} if self.training == "in-domain" else {"": np.ones(len(texts), bool)}
        if self.training != "merged":
            training_masks |= {name: (domains == name) == (self.training == "in-domain") for name in self.domains_}
        self.permutation_tests_ = self._run_permutation_tests(texts, targets) if self.permutations else {}
        self.domain_systems_ = {
            name: self._fit_domain_system(_select_texts(texts, mask), targets[mask])
            for name, mask in training_masks.items()
            if mask.any()
        }

    def _scores(self, texts: Sequence[str]) -> Scores:
        domains, scores = _get_domains(texts), np.empty((len(texts), len(self.classes_)))
        for name in sorted(set(domains.tolist())):
            system = self._get_domain_system(name)
            if system is None:
                training_domains = ", ".join(self.domains_)
                raise BaselineError(
                    f"training={self.training} has no training texts for the domain {name!r}: "
                    f"the training domains are {training_domains}. Use training=merged."
                )
            scores[domains == name] = PostNetworkSystem._scores(system, _select_texts(texts, domains == name))
        return scores

    def _get_domain_system(self, domain: str) -> DenseEmbedding | None:
        """Return the system that predicts texts of `domain`, or None if it has no training texts."""
        if self.training == "cross-domain" and not domain:
            return None
        return self.domain_systems_.get(domain if self.training != "merged" and domain in self.domains_ else "")

    def _fit_domain_system(self, texts: Sequence[str], targets: Targets) -> Self:
        """Return a copy of this system with a vocabulary and a network trained on `texts` and `targets`."""
        system = copy(self)
        training_posts, _ = flatten_posts(_select_texts(texts, ~self._create_validation_mask(texts, targets)))
        system.word_index_ = WordIndex(map(self._tokenise, training_posts), self.words)
        PostNetworkSystem._learn(system, texts, targets)
        return system

    def _run_permutation_tests(self, texts: Sequence[str], targets: Targets) -> dict[str, PermutationTest]:
        """Run and print a permutation test for each domain, with a separate system trained on part of `texts`.

        Each test uses one text from each held-out group, which was used neither for training nor for early stopping.
        """
        groups, domains, tests = assign_group_ids(texts), _get_domains(texts), {}
        test_mask = create_holdout_mask(groups, targets, PERMUTATION_TEST_FRACTION, self.seed)
        trial_system = replace(self, permutations=0)
        trial_system.fit(_select_texts(texts, ~test_mask), [self.classes_[target] for target in targets[~test_mask]])
        for name in filter(
            lambda name: trial_system._get_domain_system(name), sorted(set(domains[test_mask].tolist()))
        ):
            rows = np.flatnonzero(test_mask & (domains == name))
            rows = rows[np.unique(groups[rows], return_index=True)[1]]
            predictions = trial_system.predict_scores([texts[row] for row in rows.tolist()]).argmax(axis=1)
            test = tests[name] = run_permutation_test(
                targets[rows], predictions, permutations=self.permutations, seed=self.seed
            )
            description = f"{test.items:,} held-out texts" + (f" of {name!r}" if name else "")
            print(f"Macro F1 {test.macro_f1:.3f} on {description}; p = {test.p_value:.3g}", file=sys.stderr)
        if not tests:
            raise BaselineError("Too few training texts can be held out for a permutation test. Set permutations=0.")
        return tests

    def _tokenise(self, post: str) -> list[str]:
        tokens = re.findall(TOKEN_PATTERN, remove_patterns(post, RETWEET, LINK).lower())
        return [token for token in tokens if token not in PUNCTUATION][: self.max_tokens]

    def _build_inputs(self, posts: Sequence[str]) -> NetworkInputs:
        from blindrun_baselines.neural.estimator import NetworkInputs

        self.word_index_: WordIndex
        return NetworkInputs.from_sequences([self.word_index_(self._tokenise(post)) for post in posts])

    def _create_schedule(self) -> Schedule:
        from torch.optim import RMSprop

        return replace(super()._create_schedule(), optimizer=partial(RMSprop, alpha=0.9, eps=1e-7))  # Keras's defaults

    def _build_network(self, input_size: int) -> nn.Module:
        from blindrun_baselines.neural.small_networks import DenseEmbeddingNetwork

        sizes = {"embedding_size": self.dimensions, "max_tokens": self.max_tokens, "hidden_size": self.hidden}
        return DenseEmbeddingNetwork(len(self.word_index_), len(self.classes_), dropout=self.dropout, **sizes)


def _get_domains(texts: Sequence[str]) -> np.ndarray:
    return np.array([text.domain for text in convert_to_texts(texts)], dtype=object)


def _select_texts(texts: Sequence[str], mask: Mask) -> list[str]:
    return [texts[row] for row in np.flatnonzero(mask).tolist()]
