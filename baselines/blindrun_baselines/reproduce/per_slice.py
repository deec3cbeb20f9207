"""One model per language or domain, as in the thesis's graph experiments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems.base import Scores, System, Targets


@dataclass(kw_only=True)
class PerSliceSystem(System):
    """Trains a copy of `system` for each combination of the text fields `by`. The experiment key is `apart`."""

    system: System
    by: tuple[str, ...]

    transductive = True

    def __post_init__(self) -> None:
        """Skip the validation of options, since this wrapper has none."""

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        unlabelled = self._group_rows(self.observed_.texts)
        self.models_ = {
            field_values: replace(self.system)
            .observe([self.observed_.texts[row] for row in unlabelled[field_values]], self.observed_.edges)
            .fit([texts[row] for row in rows], [self.classes_[target] for target in targets[rows]])
            for field_values, rows in self._group_rows(texts).items()
            if field_values in unlabelled
        }

    def _scores(self, texts: Sequence[str]) -> Scores:
        scores = np.zeros((len(texts), len(self.classes_)))
        for field_values, rows in self._group_rows(texts).items():
            if not (model := self.models_.get(field_values)):
                raise BaselineError(
                    f"No training text has {dict(zip(self.by, field_values, strict=True))}. Change apart."
                )
            columns = [self.classes_.index(label) for label in model.classes_]
            scores[np.ix_(rows, columns)] = model.predict_scores([texts[row] for row in rows])
        return scores

    def _group_rows(self, texts: Sequence[str]) -> dict[tuple[str, ...], list[int]]:
        rows = defaultdict(list)
        for row, text in enumerate(texts):
            rows[tuple(getattr(text, field) for field in self.by)].append(row)
        return rows
