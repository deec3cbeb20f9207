"""The limits that the kernel's cgroup controllers enforce, and which of them an engine supports."""

from pathlib import Path
from typing import Any

from blindrun_runners.errors import EngineError
from blindrun_runners.job import MB, SandboxLimits

# The key in `docker info` that reports support for each limit.
INFO_KEYS = {"memory": "MemoryLimit", "processes": "PidsLimit", "CPUs": "CpuCfsQuota"}
SWAP_DEVICES = Path("/proc/swaps")


def find_unsupported_limits(info: dict[str, Any]) -> list[str]:
    """Return the names of the limits that the engine described by `info` would reject or ignore."""
    unsupported = [name for name, key in INFO_KEYS.items() if not info.get(key)]
    # cgroup v1 needs no swap accounting, because a swappiness of 0 makes the memory limit final.
    if info.get("CgroupVersion") == "2" and not info.get("SwapLimit") and _has_swap():
        unsupported.append("swap")
    return unsupported


def describe_unsupported_limits(info: dict[str, Any]) -> str | None:
    """Return a message that names the unsupported limits and the fix, or None if all are supported."""
    if not (unsupported := find_unsupported_limits(info)):
        return None
    return (
        f"This Docker engine cannot limit {' or '.join(unsupported)}. Enable the kernel's memory, pids and cpu cgroup "
        "controllers, and either enable swap accounting or turn swap off. "
        "Rootless Docker needs cgroup v2 and `Delegate=cpu memory pids` in systemd's user@.service."
    )


def require_limits(info: dict[str, Any]) -> None:
    if message := describe_unsupported_limits(info):
        raise EngineError(message)


def build_cgroup_settings(limits: SandboxLimits, cpus: float, info: dict[str, Any]) -> dict[str, Any]:
    """Return the HostConfig fields for those limits that the engine supports."""
    memory_bytes = limits.memory_mb * MB
    settings: dict[str, dict[str, Any]] = {
        "memory": {
            "Memory": memory_bytes,
            "MemorySwap": memory_bytes,
            "MemorySwappiness": 0 if info.get("CgroupVersion") == "1" else None,  # v2 has no swappiness
        },
        "processes": {"PidsLimit": limits.pids},
        "CPUs": {"NanoCpus": round(cpus * 1e9)},
    }
    return {field: value for name, key in INFO_KEYS.items() if info.get(key) for field, value in settings[name].items()}


def _has_swap() -> bool:
    """Return whether this machine has an active swap device. The file's first line is a header."""
    return SWAP_DEVICES.exists() and len(SWAP_DEVICES.read_text().splitlines()) > 1
