"""An experiment's configured system, and the parts of its cache key: code digests and option values."""

import os
from dataclasses import asdict, dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from blindrun_baselines.augment import load_augmenter
from blindrun_baselines.core import options
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.user_code import load_object
from blindrun_baselines.reproduce.schema import Experiment
from blindrun_baselines.reproduce.storage import DigestCache
from blindrun_baselines.reuse import compute_fingerprint
from blindrun_baselines.systems import SYSTEMS, System


@dataclass(frozen=True)
class SystemConfig:
    system: System
    code: tuple[str, ...]
    settings: dict[str, Any]  # every option but the seed, with a digest in place of each path

    @property
    def changed_options(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = options.get_defaults(self.system)
        return {key: value for key, value in sorted(self.settings.items()) if value != defaults[key]}

    def check_augmenter_unchanged(self) -> None:
        """Raise BaselineError if the augmenter's code has changed since it was configured.

        Its file is read at each training, so the run would be stored under the old code's key.
        """
        name = getattr(self.system, "augmenter", "")
        if name and _compute_code_digest(name, DigestCache()) != self.settings["augmenter"]:
            raise BaselineError(f"The augmenter {name!r} was edited after this command started. Start it again.")


def configure_system(experiment: Experiment, base_directory: Path, digests: DigestCache) -> SystemConfig:
    """Return the configuration of the experiment's system. Its paths are relative to `base_directory`."""
    option_texts = {key: resolve_relative_path(text, base_directory) for key, text in experiment.options.items()}
    if "positive" in option_texts:
        raise BaselineError("The task sets the positive label. Remove positive from the options.")
    if name := option_texts.get("augmenter"):
        option_texts["augmenter"] = _resolve_code_reference(name, base_directory)
        load_augmenter(option_texts["augmenter"])
    system_class, code = _load_system_class(experiment.system, base_directory, digests)
    system = options.configure(system_class, option_texts)
    settings = {key: value for key, value in digest_options(system, digests).items() if key != "seed"}
    precision = os.environ.get("BLINDRUN_PRECISION", "") if system.needs_torch else ""
    return SystemConfig(system, (version("blindrun"), code, precision), settings)


def digest_options(component: Any, digests: DigestCache) -> dict[str, Any]:
    """Return the options of `component`, a system or an extractor, with a content digest in place of each path."""
    settings, models = asdict(component), getattr(component, "models", [getattr(component, "model", None)])
    for key, value in settings.items():
        if key == "augmenter" and value:
            settings[key] = _compute_code_digest(value, digests)
        elif isinstance(value, str) and Path(value).is_absolute() and Path(value).exists():
            settings[key] = digests[Path(value)]
        elif value and value in models and Path(value).is_dir():
            settings[key] = digests[Path(value).resolve()]
    return settings


def _load_system_class(name: str, base_directory: Path, digests: DigestCache) -> tuple[type[System], str]:
    """Return the system class that `name` refers to, and a string that identifies its code."""
    if name.lower() in SYSTEMS:
        return SYSTEMS[name.lower()], name.lower()
    if ":" not in name:
        raise BaselineError(f"There is no system {name!r}. Choose from {', '.join(SYSTEMS)}, or write file.py:Class.")
    name = _resolve_code_reference(name, base_directory)
    try:
        system_class = load_object(name)
    except Exception as error:
        raise BaselineError(f"Cannot load the system {name!r} ({error!r}). Write it as file.py:Class.") from None
    if not (isinstance(system_class, type) and issubclass(system_class, System)) or system_class.__abstractmethods__:
        raise BaselineError(
            f"{name!r} must be a subclass of blindrun_baselines.systems.System with _learn and _scores."
        )
    return system_class, _compute_code_digest(name, digests)


def resolve_relative_path(text: str, base_directory: Path) -> str:
    """Return `text` joined to `base_directory` if it starts with ./ or ../, and otherwise unchanged."""
    if not text.startswith(("./", "../")) or ".py:" in text:
        return text
    if not (base_directory / text).exists():
        raise BaselineError(
            f"{base_directory / text} is missing. A path that starts with a dot is relative to the YAML file."
        )
    return str(base_directory / text)


def _resolve_code_reference(name: str, base_directory: Path) -> str:
    source, _, attribute = name.rpartition(":")
    return f"{base_directory / source}:{attribute}" if source.endswith(".py") else name


def _compute_code_digest(name: str, digests: DigestCache) -> str:
    """Return a digest of the code that `name` refers to: a file, or the whole package that contains a module."""
    source, _, attribute = name.rpartition(":")
    if source.endswith(".py"):
        return f"{attribute} {digests[Path(source)]}"
    spec = find_spec(name.replace(":", ".").partition(".")[0])
    if spec and spec.submodule_search_locations:
        paths = sorted(path for directory in spec.submodule_search_locations for path in Path(directory).rglob("*.py"))
    else:
        paths = [Path(spec.origin)] if spec and spec.has_location and spec.origin else []
    return f"{name} {compute_fingerprint([digests[path] for path in paths])}"
