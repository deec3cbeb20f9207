"""A run: one training and its predictions, cached under a key of all the inputs that determine them."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from blindrun_baselines import runner
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.target_values import CLASS_FIELD
from blindrun_baselines.reproduce.configuration import SystemConfig
from blindrun_baselines.reproduce.datasets import Datasets
from blindrun_baselines.reproduce.per_slice import PerSliceSystem
from blindrun_baselines.reproduce.sampling import sample_examples
from blindrun_baselines.reproduce.schema import Experiment
from blindrun_baselines.reproduce.storage import write_directory_atomically
from blindrun_baselines.reuse import compute_fingerprint
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.scoring import Truth, score
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.spec.bundle_layout import Bundle


@dataclass(frozen=True)
class Run:
    experiment: Experiment
    config: SystemConfig
    draw: int
    seed: int
    bundle: Bundle
    truth: Truth
    track: TrackSpec
    test_set: str  # a digest; runs on one test set share the scorer's resampling weights
    directory: Path

    def __str__(self) -> str:
        return f"{quote_value(self.experiment.name)}, draw {self.draw}, seed {self.seed}"

    @property
    def predictions_directory(self) -> Path:
        return self.directory / "predictions"

    @property
    def is_finished(self) -> bool:
        return self.read_record() is not None

    def read_record(self) -> dict[str, Any] | None:
        """Return the content of run.json, or None if the run has not finished.

        The cache key holds only the options that differ from their defaults, so that a system can gain new ones. A
        changed default is detected here, and makes the run unfinished.
        """
        try:
            record = json.loads((self.directory / "run.json").read_bytes())
        except FileNotFoundError, ValueError:
            return None
        current_options, stored_options = json.loads(json.dumps(self.config.settings, default=str)), record["options"]
        is_current = all(stored_options.get(key, value) == value for key, value in current_options.items())
        return record if is_current else None

    def execute(self) -> None:
        """Train, predict and score, then create the run's directory atomically."""
        experiment, started_at = self.experiment, time.perf_counter()
        self.config.check_augmenter_unchanged()
        with write_directory_atomically(self.directory) as temporary_directory:
            runner.train_and_predict(
                replace(self.config.system, seed=self.seed),
                self.bundle.train_dir,
                self.bundle.get_input_directory(experiment.split),
                temporary_directory / "predictions",
                positive=self.bundle.spec.positives or self.track.positive,
                fields=(CLASS_FIELD,),
                select=partial(sample_examples, size=experiment.train_size, draw=self.draw),
                wrap=lambda system: (
                    PerSliceSystem(system=system, by=tuple(experiment.apart)) if experiment.apart else system
                ),
            )
            self.config.check_augmenter_unchanged()
            record = experiment.model_dump(include={"name", "dataset", "system", "split", "train_size"}) | {
                "draw": self.draw,
                "seed": self.seed,
                "options": self.config.settings,
                "seconds": time.perf_counter() - started_at,
            }
            [track_score] = score(self.truth, temporary_directory / "predictions", track=self.track.name)
            record["scores"] = {track_score.track: track_score.as_json()}
            (temporary_directory / "run.json").write_text(json.dumps(record, indent=1, default=str) + "\n")


def plan_runs(experiment: Experiment, config: SystemConfig, datasets: Datasets, runs_directory: Path) -> list[Run]:
    """Return a run for each draw and seed of `experiment`, with its directory in `runs_directory`."""
    if len(experiment.draws) > 1 and not (experiment.train_size or datasets.has_draws(experiment.dataset)):
        raise BaselineError("Its dataset is a finished bundle, so draws would change nothing without a train_size.")
    runs, digests = list[Run](), datasets.digests
    for draw, seed in experiment.repeats:
        bundle = datasets.get_bundle(experiment.dataset, draw)
        truth = datasets.get_truth(bundle, experiment.split)
        track = bundle.spec.get_track(experiment.track or None, option="the key `track`")
        if not track.kind_declaration.target.is_class:
            raise BaselineError(
                f"`reproduce` supports only tracks that predict one class, and {quote_value(track.name)} is a "
                f"{track.kind} track. Run `blindrun-baseline {experiment.system}` and `blindrun score` instead."
            )
        if track.kind not in config.system.kinds:
            raise BaselineError(f"{experiment.system} does not support {track.kind} tasks. Choose another system.")
        if track.name not in truth.tracks:
            raise BaselineError(f"The split {experiment.split} has no items for the track {quote_value(track.name)}.")
        if experiment.train_size is not None and not runs:
            for training in runner.read_training_examples(bundle.train_dir).values():
                # Reject an invalid size before any training.
                sample_examples(training, size=experiment.train_size, draw=draw)
        sample = None if experiment.train_size is None else (experiment.train_size, draw)
        data_key = (
            digests[bundle.train_dir],
            digests[bundle.get_input_directory(experiment.split)],
            sample,
            track.positive,
        )
        key = compute_fingerprint(config.code, config.changed_options, seed, data_key, *sorted(experiment.apart))
        test_set = digests[bundle.split_dir(experiment.split)]
        runs.append(Run(experiment, config, draw, seed, bundle, truth, track, test_set, runs_directory / key))
    return runs


def sort_runs(experiments: Iterable[list[Run]]) -> list[Run]:
    """Return the runs in execution order: the first repeat of every experiment comes first.

    Runs with the same dataset and pretrained model are consecutive, since they share encodings.
    """
    groups: dict[object, int] = {}
    keyed_runs = []
    for runs in experiments:
        experiment, model = runs[0].experiment, tuple(runs[0].config.system.models[:1])
        group = groups.setdefault((experiment.dataset, model) if model else None, len(groups))
        keyed_runs += [((experiment.last, group, repeat), run) for repeat, run in enumerate(runs)]
    return [run for _, run in sorted(keyed_runs, key=lambda pair: pair[0])]
