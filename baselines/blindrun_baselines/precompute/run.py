"""One local run of a bundle's baseline, with the options of its sandboxed command."""

import os
import re
import time
from pathlib import Path
from string import Template

from blindrun_baselines import runner
from blindrun_baselines.core import options
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.resource_log import record_resources
from blindrun_baselines.precompute.provenance import describe_hardware, get_commit, get_model_revision
from blindrun_baselines.systems import SYSTEMS, System
from blindrun_tasks.precomputed import MANIFEST_FILE, OUTPUT_DIRECTORY, InputDigests, Manifest
from blindrun_tasks.spec import BaselineSpec
from blindrun_tasks.spec.bundle_layout import Bundle


def run_baseline(bundle: Bundle, baseline: BaselineSpec, split: str, directory: Path) -> Manifest:
    """Train `baseline`, write its output for `split` and its manifest to `directory`, and return the manifest."""
    input_directory, output_directory = bundle.get_input_directory(split), directory / OUTPUT_DIRECTORY
    run_options = baseline.get_run_options(bundle.spec.positives)
    variables = {"trainDataset": bundle.train_dir, "inputDataset": input_directory, "outputDir": output_directory}
    settings = {key.lower(): _substitute_paths(value, variables) for key, value in run_options.items()}
    positive = settings.pop("positive", None)
    system = options.configure(_get_system_class(baseline.system), settings)
    digests = InputDigests.from_bundle(bundle, split)
    input_digest, commit = digests.data_digest, get_commit()
    start_cpu_s, start_wall_s = _get_cpu_time(), time.monotonic()
    with record_resources() as resource_paths:
        runner.train_and_predict(system, bundle.train_dir, input_directory, output_directory, positive=positive)
    cpu_s, wall_s = _get_cpu_time() - start_cpu_s, time.monotonic() - start_wall_s
    # An option such as model=$trainDataset/resources/NAME names a resource without `get_resource_path`.
    resource_paths |= {Path(value.rpartition(":")[0] or value) for value in settings.values()}
    overridden_keys = {key.lower().replace("-", "_") for key in run_options}
    manifest = Manifest(
        system=baseline.system,
        options=run_options,
        defaults={key: value for key, value in _get_defaults(baseline.system).items() if key not in overridden_keys},
        command=baseline.build_command(bundle.spec.positives),
        seed=system.seed,
        models={
            name.replace(str(bundle.train_dir), "$trainDataset"): get_model_revision(name) for name in system.models
        },
        commit=commit,
        hardware=describe_hardware(system),
        cpu_s=round(cpu_s, 2),
        wall_s=round(wall_s, 2),
        input_digest=input_digest,
        resources={name: digests.compute_resource_digest(name) for name in _get_resource_names(bundle, resource_paths)},
    )
    (directory / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    return manifest


def list_changed_defaults(manifest: Manifest) -> list[str]:
    """Return the options in `manifest.defaults` that its system has since removed or given another default.

    A site cannot detect this, since it never imports a system.
    """
    defaults = _get_defaults(manifest.system)
    return [key for key, value in manifest.defaults.items() if defaults.get(key) != value]


def _get_system_class(name: str) -> type[System]:
    if name not in SYSTEMS:
        raise BaselineError(f"There is no system {name!r}. Choose from {', '.join(SYSTEMS)}.")
    return SYSTEMS[name]


def _get_defaults(system_name: str) -> dict[str, str]:
    return {key: str(value) for key, value in options.get_defaults(_get_system_class(system_name)).items()}


def _substitute_paths(value: str, variables: dict[str, Path]) -> str:
    """Return `value` with the sandbox's path `variables` substituted, and any other dollar sign unchanged."""
    return re.sub(r"\$\{?\w+\}?", lambda match: Template(match[0]).safe_substitute(variables), value)


def _get_cpu_time() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _get_resource_names(bundle: Bundle, paths: set[Path]) -> list[str]:
    """Return the entries of train/resources/ that contain one of `paths`."""
    root = bundle.train_dir / "resources"
    if root in paths:
        paths = paths | set(root.glob("*"))
    names = {path.relative_to(root).parts[0] for path in paths if root in path.parents}
    return sorted(name for name in names if not name.startswith("."))
