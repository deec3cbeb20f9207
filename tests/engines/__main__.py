"""Runs the container tests on current Docker, on Podman and on cgroup v2. Needs root on Debian."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from xml.etree import ElementTree

from blindrun_runners.engine.docker_api import connect, has_containerd_store
from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from tests.engines.engines import ENGINES, mount_root_filesystem
from tests.engines.root_filesystem import build_root_filesystem
from tests.support.namespaces import remove_cgroups, run_in_namespaces

CACHE_DIRECTORY = Path("/var/cache/blindrun-test-engines")
PYTEST_CACHE = CACHE_DIRECTORY / "pytest"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.engines", description=__doc__)
    parser.add_argument("--engine", action="append", choices=ENGINES, help="repeatable; default: all")
    parser.add_argument("--inside", nargs=2, type=Path, help=argparse.SUPPRESS)
    parser.add_argument("pytest_arguments", nargs="*", help="after `--`, replace the engine's own test selection")
    return parser.parse_args()


def describe_engine(url):
    with closing(connect(url)) as client:
        info, component = client.info(), client.version()["Components"][0]
    product = "Docker" if component["Name"] == "Engine" else component["Name"]
    store = "containerd store" if has_containerd_store(info) else info["Driver"]
    isolation = get_isolation_mode(info) or "no user namespace"
    return f"{product} {component['Version']}, {store}, {isolation}, cgroup v{info['CgroupVersion']}"


def count_results(report_path):
    cases = ElementTree.parse(report_path).iter("testcase")
    counts = Counter(next((child.tag for child in case), "passed") for case in cases)
    return ", ".join(f"{count} {result}" for result, count in counts.most_common())


def run_tests(name, image, temporary_directory, pytest_arguments):
    """Return whether the tests passed on the engine `name`, and its summary."""
    engine, directory, start_time = ENGINES[name], temporary_directory / "shared" / name, time.monotonic()
    (directory / "tmp").mkdir(parents=True)
    report_path = directory / "report.xml"
    # Each engine builds the baseline image itself. Only its base, which no engine touched, is kept.
    for archive in PYTEST_CACHE.glob("d/baseline-image/*.tar"):
        if not archive.name.startswith("root-"):
            archive.unlink()
    # An empty -m includes the slow tests.
    command = [sys.executable, "-m", "pytest", "-q", "-rfEs", "-m", "", f"--junitxml={report_path}"]
    command += [f"--override-ini=cache_dir={PYTEST_CACHE}", *(pytest_arguments or engine.pytest_arguments)]
    try:
        with engine.start(image, directory) as url:
            description = describe_engine(url)
            print(f"\n{name}: {description}")
            environment = os.environ | {"DOCKER_HOST": url, "TEST_DOCKER_HOST": url, "TMPDIR": f"{directory}/tmp"}
            exit_code = subprocess.run(command, env=environment).returncode
    except EngineError as error:
        return False, str(error)
    counts = count_results(report_path) if report_path.exists() else f"pytest's exit code is {exit_code}"
    return exit_code == 0, f"{description}: {counts} in {time.monotonic() - start_time:.0f} s"


def run_engines(names, image, temporary_directory, pytest_arguments):
    mount_root_filesystem(image, temporary_directory)
    results = {name: run_tests(name, image, temporary_directory, pytest_arguments) for name in names}
    print()
    for name, (has_passed, summary) in results.items():
        print(f"{'PASSED' if has_passed else 'FAILED'}  {name:18} {summary}")
    return 0 if all(has_passed for has_passed, _ in results.values()) else 1


def run_isolated(image):
    """Run this program again in namespaces, with a temporary directory, and return its exit code."""
    with tempfile.TemporaryDirectory(prefix="engines-", dir="/var/tmp") as temporary_directory:
        Path(temporary_directory).chmod(0o711)
        command = [sys.executable, "-u", "-m", "tests.engines", "--inside", image, temporary_directory, *sys.argv[1:]]
        exit_code = run_in_namespaces(command, cgroup_name=Path(temporary_directory).name)
    with suppress(OSError):  # in use by this machine's own Podman
        remove_cgroups("libpod_parent")
    return exit_code


def main():
    arguments = parse_arguments()
    if arguments.inside:
        return run_engines(arguments.engine or ENGINES, *arguments.inside, arguments.pytest_arguments)
    if os.geteuid() != 0:
        return "Run this as root: it creates namespaces and starts container engines."
    try:
        return run_isolated(build_root_filesystem(CACHE_DIRECTORY))
    except EngineError as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main())
