"""The base class of every baseline system: fit, predict, save and load."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.core import options
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import option
from blindrun_baselines.core.resource_log import log_resource
from blindrun_baselines.core.target_values import CLASS_FIELD
from blindrun_baselines.serialisation.saved_system import load_system, save_system
from blindrun_baselines.texts import Edge
from blindrun_tasks.declarations.kinds import KINDS, InputLayout, find_class_kinds, get_kind

Scores = NDArray[np.float64]
Targets = NDArray[np.intp]


class UnlabelledData(NamedTuple):
    """The texts and edges that a transductive system may use in training, without labels."""

    texts: Sequence[str] = ()
    edges: Sequence[Edge] = ()


def check_training_data(texts: Sized, targets: Sized, parameter: str) -> None:
    """Raise BaselineError unless there are `texts`, and a target for each. `parameter` is the name of `targets`."""
    if len(texts) != len(targets) or len(texts) == 0:
        raise BaselineError(
            f"`texts` and `{parameter}` must be non-empty and of equal length; "
            f"got {len(texts)} texts and {len(targets)} {parameter}."
        )


@dataclass(kw_only=True)
class System(ABC):
    """A text classifier. Its dataclass fields are its options, and its learnt attributes end in `_`."""

    seed: int = option(0, "the same input and seed give the same output", high=2**32 - 1)
    resources: str = option("", "the directory of lexicons and vectors; the command uses train/resources")

    name: ClassVar[str]  # of a built-in system: its key in `SYSTEMS`, on the command line and in saved files
    paper: ClassVar[str] = ""
    kinds: ClassVar[tuple[str, ...]] = find_class_kinds(InputLayout.ITEMS, InputLayout.FEEDS, InputLayout.GRAPH)
    target_fields: ClassVar[tuple[str, ...]] = (CLASS_FIELD,)  # the training lines' fields that it can learn
    transductive: ClassVar[bool] = False  # trains on the texts to predict too, but never on their labels
    needs_endpoint: ClassVar[bool] = False  # predicts with the model endpoint in the OPENAI_* variables
    observed_ = UnlabelledData()

    def __post_init__(self) -> None:
        options.validate_options(self)

    @property
    def input_layouts(self) -> set[InputLayout]:
        """The input layouts of the task kinds in `kinds`."""
        return {get_kind(name).input_layout for name in self.kinds if name in KINDS}

    @property
    def models(self) -> list[str]:
        """The pretrained models that the options require, as hub names or directories."""
        return []

    @property
    def needs_torch(self) -> bool:
        return bool(self.models)

    def observe(self, texts: Sequence[str], edges: Iterable[tuple[str, str] | tuple[str, str, int]] = ()) -> Self:
        """Provide unlabelled `texts`, and `edges` between text ids. Only a transductive system stores them."""
        if self.transductive:
            self.observed_ = UnlabelledData(list(texts), [Edge(*edge) for edge in edges])
        return self

    def fit(self, texts: Sequence[str], labels: Sequence[str]) -> Self:
        """Train on `texts` and their `labels`, and return this system."""
        check_training_data(texts, labels, "labels")
        self.classes_ = sorted(set(labels))
        class_indices = {label: index for index, label in enumerate(self.classes_)}
        if len(self.classes_) > 1:
            self._learn(list(texts), np.array([class_indices[label] for label in labels]))
        return self

    def predict(self, texts: Sequence[str]) -> list[str]:
        return [self.classes_[class_index] for class_index in self.predict_scores(texts).argmax(axis=1)]

    def predict_scores(self, texts: Sequence[str]) -> Scores:
        """Return scores from 0 to 1, with a row per text and a column per label in `classes_`.

        The label with the highest score is the prediction.
        """
        if not hasattr(self, "classes_"):
            raise BaselineError("This system is not fitted. Call fit first.")
        if len(texts) == 0 or len(self.classes_) == 1:
            return np.ones((len(texts), len(self.classes_)))
        return np.asarray(self._scores(list(texts)), dtype=np.float64)

    def save(self, folder: str | Path) -> None:
        """Write the options and the learnt attributes to the directory `folder`, without the pretrained models."""
        save_system(self, Path(folder))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read the system that `save` wrote to the directory `folder`, in this release or an earlier one."""
        return load_system(cls, Path(folder))

    def get_resource_path(self, name: str) -> Path:
        """Return the path of the file or directory `name`: in `resources`, unless `name` is absolute."""
        log_resource(path := Path(self.resources) / name)
        if not path.exists():
            raise BaselineError(f"{path} is missing. Add it to the bundle with `blindrun prepare --resources`.")
        return path

    @abstractmethod
    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        """Train on `texts`. `targets` are indices into `classes_`, which has at least two labels."""

    @abstractmethod
    def _scores(self, texts: Sequence[str]) -> NDArray[np.floating]:
        """Return the scores of `texts`, which is not empty, as `predict_scores` does."""
