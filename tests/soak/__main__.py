"""Send submissions through a real site and four workers while injecting faults, then check the invariants.

The soak test runs in its own network, mount, PID and IPC namespaces, so it cannot affect anything else on the machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from blindrun_runners.provision.conda import SEAWEEDFS
from blindrun_runners.provision.packages import REGISTRY
from tests.soak.blob_stores import choose_s3_ports
from tests.support.namespaces import UNSHARE, run_in_namespaces
from tests.support.services import remove_s3_sockets

UNSHARE_OPTIONS = ["--net", "--ipc"]
PROGRAMS = ("unshare", "nsenter", "setpriv", "losetup", "ip", "mke2fs", "debugfs", "dockerd")
DEFAULT_STORAGE = "s3" if SEAWEEDFS.find() else "directory"


def get_skip_reason():
    """Return the reason why the soak test cannot run on this machine, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "The soak test needs root on Linux, to create namespaces, tmpfs mounts and Docker engines."
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"The soak test needs {', '.join(missing)}. Install util-linux, iproute2, e2fsprogs and docker.io."
    if not REGISTRY.find():
        return f"The soak test needs {REGISTRY.title}. Run `make services`."
    if not Path("/dev/loop-control").exists():
        return "The soak test needs loop devices, and this machine has no /dev/loop-control."
    if subprocess.run([*UNSHARE, *UNSHARE_OPTIONS, "true"], capture_output=True).returncode:
        return "The soak test needs to create namespaces, which this machine does not allow."
    return None


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="the minimum number of runs")
    parser.add_argument("--rounds", type=int, default=3, help="how many times each kind of fault is injected")
    parser.add_argument("--omit", nargs="+", default=[], metavar="FAULT", help="functions of faults.py to leave out")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--storage",
        choices=["s3", "directory"],
        default=DEFAULT_STORAGE,
        help="where the site stores its files; by default s3, if SeaweedFS is installed",
    )
    parser.add_argument("--logs", type=Path, help="a directory to copy every process's log to")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def run_isolated(log_directory):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]  # no proxy is reachable from the network namespace
    with tempfile.TemporaryDirectory(prefix="soak-", dir="/tmp") as directory:
        command = [sys.executable, "-u", "-m", "tests.soak", *sys.argv[1:], "--inside", directory]
        exit_code = run_in_namespaces(command, cgroup_name=Path(directory).name, unshare_options=UNSHARE_OPTIONS)
        remove_s3_sockets(choose_s3_ports(Path(directory)))
        if log_directory and Path(directory, "logs").exists():
            shutil.copytree(Path(directory, "logs"), log_directory, dirs_exist_ok=True)
        return exit_code


if __name__ == "__main__":
    options = parse_options()
    if options.inside:
        from tests.soak.runner import run_soak

        # Threads may still be retrying after a failure, and nothing in the namespaces needs a clean shutdown.
        os._exit(run_soak(options.inside, options))
    sys.exit(get_skip_reason() or run_isolated(options.logs))
