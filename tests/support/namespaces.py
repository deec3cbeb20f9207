"""Running a command in namespaces, so that none of its processes, mounts or cgroups outlives it."""

import os
import signal
import subprocess
from pathlib import Path

UNSHARE = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def run_in_namespaces(command, *, cgroup_name, unshare_options=()):
    """Return the exit code of `command`, or a message if it was interrupted. Then remove the cgroup `cgroup_name`.

    A shell is PID 1 and reaps orphans. When it exits, the kernel kills every other process in the namespace.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    init = ["setpriv", "--pdeathsig", "KILL", *UNSHARE, *unshare_options, "sh", "-c", '"$@"; exit', "init"]
    process = subprocess.Popen([*init, *command], start_new_session=True)
    try:
        return process.wait()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for shell_pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            os.kill(int(shell_pid), signal.SIGKILL)
        process.wait()
        return "Interrupted."
    finally:
        remove_cgroups(cgroup_name)


def remove_cgroups(name):
    """Remove the top-level cgroup `name` and its descendants from every hierarchy."""
    cgroups = Path("/sys/fs/cgroup")
    for top in (cgroups / name, *cgroups.glob(f"*/{name}")):
        for directory, _, _ in os.walk(top, topdown=False):
            Path(directory).rmdir()
