"""Checking an image's NVIDIA_REQUIRE_* variables against a run's GPUs.

NVIDIA's runtime hook evaluates these variables, but CDI, which Docker prefers from 29.2, does not. In an expression,
spaces separate alternatives, and commas separate constraints that must all hold:
`cuda>=12.8 brand=tesla,driver>=535,driver<536`.
"""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from blindrun_runners.engine.nvml import Gpu
from blindrun_runners.errors import ImageError

COMPARATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
VERSION_CONSTRAINT = re.compile(r"(cuda|driver|arch)([<>]=?|!?=)([0-9]{1,9}(?:\.[0-9]{1,9})*)")
BRAND_CONSTRAINT = re.compile(r"brand(!?=)(.+)")
TRUE_VALUES = {"1", "t", "T", "true", "True", "TRUE"}


def check_gpu_requirements(image_environment: Iterable[str], gpus: Iterable[Gpu]) -> None:
    """Raise ImageError unless each of `gpus` satisfies the requirements in `image_environment` (NAME=value items)."""
    requirements = _get_requirements(image_environment)
    for gpu in gpus:
        for name, expression in requirements.items():
            alternatives = [filter(None, alternative.split(",")) for alternative in expression.lower().split()]
            if alternatives and not any(
                all(_is_satisfied(name, constraint, gpu) for constraint in constraints) for constraints in alternatives
            ):
                requirement = expression.split()[0][:100]
                is_driver_too_old = requirement.startswith(("cuda>", "driver>"))
                raise ImageError(
                    f"the worker's GPU {'driver is too old for' if is_driver_too_old else 'does not suit'} it: "
                    f"its {name[:100]} requires {requirement}, and the worker has {gpu.properties}. "
                    f"Choose a base image {'with an older CUDA' if is_driver_too_old else 'for that GPU'}"
                )


def _get_requirements(image_environment: Iterable[str]) -> dict[str, str]:
    """Return the expressions by variable name. CUDA_VERSION is a lower bound if NVIDIA_REQUIRE_CUDA is not set."""
    variables = dict(variable.partition("=")[::2] for variable in image_environment)
    if variables.get("NVIDIA_DISABLE_REQUIRE") in TRUE_VALUES:
        return {}
    requirements = {name: value for name, value in variables.items() if re.match("NVIDIA_REQUIRE_(?!JETPACK)", name)}
    version = re.match(r"[0-9]+(\.[0-9]+)?", variables.get("CUDA_VERSION", ""))
    if version and not variables.get("NVIDIA_REQUIRE_CUDA"):
        requirements["CUDA_VERSION"] = f"cuda>={version[0]}"
    return requirements


def _is_satisfied(variable_name: str, constraint: str, gpu: Gpu) -> bool:
    if match := BRAND_CONSTRAINT.fullmatch(constraint):
        return COMPARATORS[match[1]](gpu.brand, match[2])
    if match := VERSION_CONSTRAINT.fullmatch(constraint):
        versions = {
            "cuda": gpu.properties.cuda_version,
            "driver": gpu.properties.driver_version,
            "arch": gpu.properties.compute_capability,
        }
        return COMPARATORS[match[2]](_parse_version(versions[match[1]]), _parse_version(match[3]))
    raise ImageError(
        f"its {variable_name[:100]} has the invalid constraint {constraint[:100]!r}. "
        "Expected a comparison of cuda, driver, arch or brand, such as cuda>=12.8"
    )


def _parse_version(version: str) -> list[int]:
    """Return the components without trailing zeros, so that 13 equals 13.0."""
    components = [int(component) for component in version.split(".")]
    while components and not components[-1]:
        components.pop()
    return components
