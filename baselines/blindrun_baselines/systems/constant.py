"""The baseline that ignores the text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.multi_target_base import MultiTargetSystem
from blindrun_baselines.targets.base import ConstantTarget, TargetAdapter, TargetModel


@dataclass(kw_only=True)
class Constant(MultiTargetSystem):
    """One prediction for all texts: the most frequent training label, the mean target, or no spans."""

    name = "constant"

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        self.class_frequencies_ = np.bincount(targets) / len(targets)

    def _scores(self, texts: Sequence[str]) -> Scores:
        return np.tile(self.class_frequencies_, (len(texts), 1))

    def _fit_target_model(
        self, adapter_class: type[TargetAdapter], texts: Sequence[str], targets: Sequence[Any]
    ) -> TargetModel:
        return ConstantTarget(adapter_class.field, adapter_class.compute_constant(targets))
