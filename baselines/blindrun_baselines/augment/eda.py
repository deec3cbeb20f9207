"""Easy Data Augmentation (Wei and Zou 2019; thesis §7.3.2)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from blindrun_baselines.augment import Context, LabelledText
from blindrun_baselines.data.words import WORD, fold_case

Rng = np.random.Generator


@dataclass(frozen=True, kw_only=True)
class Eda:
    """Creates `rounds` texts from each example.

    It cycles through four operations, each on `word_fraction` of the words.
    """

    synonyms: Mapping[str, Sequence[str]]
    rounds: int = 1
    word_fraction: float = 0.1

    def __call__(self, examples: Sequence[LabelledText], context: Context) -> list[LabelledText]:
        operations = (self.replace_synonyms, self.insert_synonyms, self.swap_words, self.delete_words)
        added = []
        for text, label in examples:
            first_operation = int(context.rng.integers(len(operations)))
            for operation_index in range(
                first_operation, first_operation + self.rounds if text.split() else first_operation
            ):
                added.append(LabelledText(" ".join(operations[operation_index % 4](text.split(), context.rng)), label))
        return added

    def replace_synonyms(self, words: list[str], rng: Rng) -> list[str]:
        for index, word, synonym in self._sample_synonyms(words, rng):
            words[index] = words[index].replace(word, synonym, 1)
        return words

    def insert_synonyms(self, words: list[str], rng: Rng) -> list[str]:
        for _, _, synonym in list(self._sample_synonyms(words, rng)):
            words.insert(rng.integers(len(words) + 1), synonym)
        return words

    def swap_words(self, words: list[str], rng: Rng) -> list[str]:
        for _ in range(self._get_edit_count(words) if len(words) > 1 else 0):
            i, j = rng.choice(len(words), 2, replace=False)
            words[i], words[j] = words[j], words[i]
        return words

    def delete_words(self, words: list[str], rng: Rng) -> list[str]:
        return [word for word in words if rng.random() >= self.word_fraction] or [words[rng.integers(len(words))]]

    def _get_edit_count(self, words: Sequence[str]) -> int:
        return max(1, int(self.word_fraction * len(words)))

    def _sample_synonyms(self, words: Sequence[str], rng: Rng) -> Iterator[tuple[int, str, str]]:
        """Yield (index, word, synonym) for random `words` that have a synonym and are not stop words."""
        stripped_words = {index: match[0] for index, word in enumerate(words) if (match := WORD.search(word))}
        candidate_indices = [
            index
            for index, word in stripped_words.items()
            if fold_case(word) in self.synonyms and fold_case(word) not in ENGLISH_STOP_WORDS
        ]
        for index in rng.permutation(candidate_indices)[: self._get_edit_count(words)].tolist():
            choices = self.synonyms[fold_case(stripped_words[index])]
            yield index, stripped_words[index], choices[int(rng.integers(len(choices)))]
