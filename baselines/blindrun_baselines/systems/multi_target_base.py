"""The base class of the systems that also learn targets other than one class."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems.base import System, check_training_data
from blindrun_baselines.targets import ADAPTERS
from blindrun_baselines.targets.base import TargetAdapter, TargetModel
from blindrun_tasks.declarations.kinds import KINDS, get_kind


@dataclass(kw_only=True)
class MultiTargetSystem(System):
    """A classifier that also learns each type of target in `ADAPTERS`."""

    kinds = (*System.kinds, *(name for name in KINDS if get_kind(name).target.field in ADAPTERS))
    target_fields = (*System.target_fields, *ADAPTERS)

    def fit_targets(self, texts: Sequence[str], targets: Sequence[Any], field: str) -> Self:
        """Train on `texts` and their `targets`, which are values of the training lines' `field`. Return this system."""
        if field not in ADAPTERS:
            raise BaselineError(f"`field` must be one of {', '.join(ADAPTERS)}; got {field!r}.")
        check_training_data(texts, targets, "targets")
        vars(self).pop("classes_", None)
        self.target_model_ = self._fit_target_model(ADAPTERS[field], list(texts), list(targets))
        return self

    def fit(self, texts: Sequence[str], labels: Sequence[str]) -> Self:
        vars(self).pop("target_model_", None)
        return super().fit(texts, labels)

    def predict_targets(self, texts: Sequence[str]) -> list[Any]:
        """Return a target for each of `texts`, of the type that `fit_targets` received."""
        if not hasattr(self, "target_model_"):
            raise BaselineError("This system is not fitted to targets. Call fit_targets first.")
        return self.target_model_.predict(list(texts)) if len(texts) else []

    @abstractmethod
    def _fit_target_model(
        self, adapter_class: type[TargetAdapter], texts: Sequence[str], targets: Sequence[Any]
    ) -> TargetModel:
        """Return a model trained on `texts` and `targets`, which are of the type of `adapter_class`."""
