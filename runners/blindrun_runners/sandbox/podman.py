"""The settings that make Podman's Docker-compatible API create the same container as Docker does."""

from typing import Any

# Podman mounts a writable tmpfs on these in a read-only container, unless something else is mounted there.
IMPLICIT_TMPFS_PATHS = {"/run", "/var/tmp"}


def adapt_to_podman(config: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the container configuration `config`, for Podman."""
    host_config = dict(config["HostConfig"])
    unmounted_paths = IMPLICIT_TMPFS_PATHS - {mount["Target"] for mount in host_config["Mounts"]}
    host_config["Tmpfs"] = dict.fromkeys(unmounted_paths, "ro") | host_config["Tmpfs"]
    if masked_paths := host_config.pop("MaskedPaths", None):  # Podman adds these to its default list
        host_config["SecurityOpt"] = [*host_config["SecurityOpt"], f"mask={':'.join(masked_paths)}"]
    return config | {
        # Docker takes the hostname and /etc/hosts from the pause container. Podman resolves only this name.
        "Hostname": "localhost",
        # To Docker, a name without a value unsets the variable. Podman would copy it from its own environment.
        "Env": [variable for variable in config["Env"] if "=" in variable],
        "UnsetEnv": [variable for variable in config["Env"] if "=" not in variable],
        "HostConfig": host_config,
    }
