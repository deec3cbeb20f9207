"""Preparation and caching of the bundles for an experiment file's datasets, one per draw."""

from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import configure
from blindrun_baselines.keywords.extracting import MODEL_BASED_METHODS, Extraction
from blindrun_baselines.reproduce.configuration import digest_options, resolve_relative_path
from blindrun_baselines.reproduce.plan import Plan, normalise_option_name
from blindrun_baselines.reproduce.storage import DigestCache, get_lock_path, write_directory_atomically
from blindrun_baselines.reuse import compute_fingerprint
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.scoring import Truth, load_truth
from blindrun_tasks.sources.catalogue import SOURCES, Options, prepare
from blindrun_tasks.spec.bundle_layout import Bundle


class DatasetNotPreparedError(Exception):
    """The dataset's keywords need a fine-tuning, which runs only for selected experiments."""


class Datasets(ExitStack):
    """The bundles of a plan's datasets. They stay open until the `with` block ends."""

    can_train = True

    def __init__(self, plan: Plan, data_directory: Path, directory: Path, digests: DigestCache) -> None:
        super().__init__()
        self.plan, self.data_directory, self.directory, self.digests = plan, data_directory, directory, digests
        self._options = {name: self._parse_options(name) for name in plan.datasets}
        self._bundles: dict[Path, Bundle] = {}
        self._truths: dict[Path, Truth] = {}

    def has_draws(self, name: str) -> bool:
        """Return whether the bundle of the dataset `name` depends on the draw."""
        dataset = self.plan.datasets[name]
        return self._accepts_seed(name) or bool(dataset.builds_on and self.has_draws(dataset.builds_on))

    def get_bundle(self, name: str, draw: int) -> Bundle:
        """Return the open bundle for a `draw` of the dataset `name`, and prepare it first if necessary."""
        try:
            bundle_path = self.plan.datasets[name].bundle
            path = self.resolve_existing_path(bundle_path) if bundle_path else self._prepare_bundle(name, draw)
            if path not in self._bundles:
                self._bundles[path] = self.enter_context(open_bundle(path))
        except InputError as error:
            raise BaselineError(f"The dataset {quote_value(name)}: {error}") from None
        return self._bundles[path]

    def resolve_existing_path(self, path_text: str) -> Path:
        """Return the path for `path_text`. Raises InputError if it does not exist."""
        return _require_existing(self._resolve_path(path_text))

    def get_truth(self, bundle: Bundle, split: str) -> Truth:
        if bundle.spec.evaluator:
            raise BaselineError(
                "reproduce does not support a task with its own evaluator. Score it with `blindrun score`."
            )
        split_directory = bundle.split_dir(split)
        if split_directory not in self._truths:
            self._truths[split_directory] = load_truth(bundle.spec, split_directory)
        return self._truths[split_directory]

    def _prepare_bundle(self, name: str, draw: int) -> Path:
        """Return the directory of the dataset's bundle for `draw`, and create the bundle if it is not cached."""
        dataset = self.plan.datasets[name]
        source, options = str(dataset.source).lower(), self._options[name]
        path = (
            self.get_bundle(dataset.builds_on, draw).root
            if dataset.builds_on
            else self._resolve_path(str(dataset.path))
        )
        overrides = {key: value for key, value in asdict(options).items() if value != getattr(Options, key)}
        overrides |= {"seed": draw} if self._accepts_seed(name) else {}
        settings = {key: self.digest_paths(value) for key, value in overrides.items()}
        if method := dataset.keywords.get("method", "").lower():
            option_texts = {
                key: resolve_relative_path(text, self.plan.directory)
                for key, text in dataset.keywords.items()
                if key != "method"
            }
            extraction = configure(Extraction, option_texts)
            settings[method] = digest_options(extraction, self.digests)
        key = compute_fingerprint(version("blindrun"), self.digest_paths(path), settings)
        bundle_directory = self.directory / f"{source}-{key}"
        with FileLock(get_lock_path(bundle_directory)):
            if not bundle_directory.exists():
                if method in MODEL_BASED_METHODS and not self.can_train:
                    raise DatasetNotPreparedError(f"The dataset {quote_value(name)} has not been prepared.")
                print_status(f"Preparing {quote_value(name)}, draw {draw}")
                with write_directory_atomically(bundle_directory) as temporary_directory:
                    if method:
                        overrides["keywords"] = _extract_keyword_file(
                            path, method, extraction, temporary_directory.with_name("keywords.txt")
                        )
                    for warning in prepare(source, path, temporary_directory, replace(options, **overrides)).notices:
                        print_status(f"  {warning}")
        return bundle_directory

    def _accepts_seed(self, name: str) -> bool:
        source = self.plan.datasets[name].source
        return bool(source and "seed" in SOURCES[source.lower()].options)

    def _resolve_path(self, path_text: str) -> Path:
        base_directory = self.plan.directory if path_text.startswith(("./", "../")) else self.data_directory
        return base_directory / Path(path_text).expanduser()

    def digest_paths(self, value: Any) -> Any:
        """Return `value` for a cache key, with the name and content digest in place of each path."""
        if isinstance(value, tuple | list):
            return tuple(map(self.digest_paths, value))
        return (value.name, self.digests[_require_existing(value)]) if isinstance(value, Path) else value

    def _parse_options(self, name: str) -> Options:
        """Return the validated source options of the dataset `name`."""
        dataset, location = self.plan.datasets[name], f"The dataset {quote_value(name)}"
        if not dataset.source:
            return Options()
        if not (source := SOURCES.get(dataset.source.lower())):
            raise BaselineError(
                f"{location} has no source {quote_value(dataset.source)}. Choose from {', '.join(SOURCES)}."
            )
        accepted_fields = [item for item in fields(Options) if item.name in source.options and item.name != "seed"]
        flags = {normalise_option_name(item.metadata["flag"]): item for item in accepted_fields}
        fields_by_name, values = flags | {item.name: item for item in accepted_fields}, {}
        for key, texts in dataset.options.items():
            if not (field := fields_by_name.get(normalise_option_name(key))):
                hint = "An experiment's draws set it" if key == "seed" else f"It accepts {', '.join(flags)}"
                raise BaselineError(
                    f"{location}: the source {source.name} accepts no option {quote_value(key)}. {hint}."
                )
            if Path in get_args(field.type):
                texts = [str(self._resolve_path(text)) for text in texts]
            values[field.name] = texts if isinstance(field.default, tuple) else ",".join(texts)
        try:
            return TypeAdapter(Options).validate_python(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            raise BaselineError(f"{location}: {first_error['loc'][0]}: {first_error['msg']}.") from None


def _require_existing(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} is missing. Set --data to the directory that contains it.")
    return path


def _extract_keyword_file(bundle_path: Path, method: str, extraction: Extraction, path: Path) -> Path:
    """Write the keywords of the training data in `bundle_path` to `path`, and return `path`."""
    from blindrun_baselines.studies.keywords import read_training_corpus, save_keywords

    with open_bundle(bundle_path) as bundle:
        save_keywords(read_training_corpus(bundle, extraction), method, path)
    return path
