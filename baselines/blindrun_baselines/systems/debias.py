"""Keyword debiasing of a fine-tuned transformer (thesis §3.6 and §7.1)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.files import Example, read_examples
from blindrun_baselines.keywords.extracting import Corpus, Extraction
from blindrun_baselines.keywords.finetuned_classifier import FinetuningOptions
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.keyword_base import KeywordSystem


@dataclass(kw_only=True)
class Debias(FinetuningOptions, KeywordSystem):
    """A fine-tuned transformer, fitted again on the texts whose label its keywords mispredict."""

    strategy: Literal["original", "v1", "v2", "v3"] = option(
        "v1", "fit on nothing, positives without a keyword, negatives with one, or random texts"
    )
    base_seed: int = option(-1, "the first fit's seed, so that runs can share it; -1 uses seed", low=-1)
    pool: str = option("", "a file in train/ to fit on, such as dev.jsonl, if not the training texts")
    size: int = option(5000, "the maximum number of texts in the second fit", low=1)
    fit_epochs: int = option(3, "for the second fit", low=1)
    fit_learning_rate: float = option(1e-7, "for the second fit", low=MIN_POSITIVE)

    name = "debias"
    paper = "De la Peña Sarracén, thesis, §3.6 and §7.1"

    @property
    def models(self) -> list[str]:
        return [self.model]

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.neural.finetuning import train_classifier
        from blindrun_baselines.neural.training import Schedule

        labels = [self.classes_[target] for target in targets]
        settings = {field.name: getattr(self, field.name) for field in fields(FinetuningOptions)}
        settings |= {"top": self.top} | ({"seed": self.base_seed} if self.base_seed >= 0 else {})
        corpus = Corpus(texts, labels, self._get_positive_label(), Extraction(**settings))
        selected = self._select_examples(corpus)
        network, self.output_indices_ = corpus.classifier
        if selected:
            schedule = Schedule(
                epochs=self.fit_epochs,
                batch_size=self.batch_size,
                learning_rate=self.fit_learning_rate,
                max_gradient_norm=1.0,
            )
            inputs = network.tokenise([example.text for example in selected])
            fit_targets = [self.output_indices_[example.label] for example in selected]
            train_classifier(
                network, inputs, fit_targets, schedule, seed=self.seed, title=f"Fitting on {len(selected):,}"
            )
        self.fitted_texts_, self.weights_ = [str(example.text) for example in selected], network.get_trained_weights()

    def _select_examples(self, corpus: Corpus) -> list[Example]:
        """Return up to `size` random examples of the pool that `strategy` selects for the second fit."""
        if self.strategy == "original":
            return []
        pool = self._load_pool(corpus)
        if self.strategy != "v3":
            from blindrun_tasks.keywords.matching import has_keyword

            keyword_flags = has_keyword(self._load_keywords(lambda: corpus), [example.text for example in pool])
            expected = (True, False) if self.strategy == "v1" else (False, True)
            pool = [
                example
                for example, contains_keyword in zip(pool, keyword_flags, strict=True)
                if (example.label == corpus.positive, contains_keyword) == expected
            ]
        if not pool:
            description = "positive text without" if self.strategy == "v1" else "negative text with"
            raise BaselineError(
                f"strategy={self.strategy} found no {description} a keyword. Set other keywords or another pool."
            )
        return [pool[index] for index in np.random.default_rng(self.seed).permutation(len(pool))[: self.size]]

    def _load_pool(self, corpus: Corpus) -> list[Example]:
        """Return the examples in the file `pool`, or else those of `corpus`."""
        if not self.pool:
            return list(map(Example, corpus.texts, corpus.labels, strict=True))
        path = Path(self.train, self.pool)
        examples = [example for example in read_examples(path.parent, [path.name]) if example.label in self.classes_]
        if not examples:
            raise BaselineError(f"{path} has no text with one of the labels {self.classes_[:20]}.")
        if len({example.track for example in examples} - {None}) > 1:
            raise BaselineError(f"{path} has several tracks; expected one. Set another pool, or omit the option.")
        return examples

    def _scores(self, texts: Sequence[str]) -> Scores:
        from blindrun_baselines.neural.finetuning import predict_probabilities

        network = self.load_pretrained_network(len(self.classes_))
        network.set_weights(self.weights_)
        columns = [self.output_indices_[label] for label in self.classes_]
        return predict_probabilities(network, network.tokenise(texts))[:, columns]
