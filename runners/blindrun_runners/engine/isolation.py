"""Checks from `docker info` that an engine is isolated enough to run untrusted images."""

from typing import Any

from blindrun_runners.engine.cgroups import require_limits
from blindrun_runners.engine.docker_api import is_podman
from blindrun_runners.errors import EngineError


def get_isolation_mode(info: dict[str, Any]) -> str | None:
    """Return the mechanism that separates a container's root from the host's root, or None if there is none."""
    options = {option.split(",")[0] for option in info.get("SecurityOptions") or []}
    if info.get("DefaultRuntime", "").startswith(("runsc", "io.containerd.runsc")):
        return "gvisor"
    if "name=rootless" in options:
        return "rootless"
    return "userns-remap" if "name=userns" in options else None


def require_isolation(info: dict[str, Any]) -> None:
    """Raise EngineError unless the engine is Docker, has an isolation mode and supports every cgroup limit."""
    if is_podman(info):
        raise EngineError(
            "Podman lets an image change its own container's mounts, so it must not run untrusted images. "
            "Set DOCKER_HOST to a Docker engine, or pass --own-images-only."
        )
    if get_isolation_mode(info) is None:
        raise EngineError(
            "On this Docker engine a container's root is the host's root, so it must not run untrusted images. "
            'Put {"userns-remap": "default"} in /etc/docker/daemon.json and restart Docker, '
            "or use rootless Docker, or make gVisor (runsc) the default runtime."
        )
    require_limits(info)
