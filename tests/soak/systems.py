"""The commands, code and packages of the planned submissions.

A system's score depends on its `forced_yes_count`, which reaches it only through what its kind tests: a pushed layer,
the code, an installed package or the parent's output. So a run with the wrong one of these gets a wrong score.
"""

import tarfile
import threading

from tests.soak.submissions import BEHAVIOURS, Kind
from tests.support.bundles import FIRST_WORD_COMMAND
from tests.support.images import build_busybox_layer, build_tar, make_member, write_layers_archive
from tests.support.package_index import PackageIndex, build_zip

LIBRARY_DIRECTORY = "${PYTHONPATH%%:*}"
WEIGHT_BYTES = 1 << 20
GATE_TIMEOUT_S = 300


def build_script(plan):
    """Return the shell script of the system of `plan`."""
    prefix = f"sleep {plan.sleep_s}; {BEHAVIOURS[plan.behaviour].first_command}"
    if plan.kind == Kind.STAGE:
        log_file_system = 'grep " $outputDir " /proc/mounts'
        train = f"head -c {WEIGHT_BYTES} /dev/zero > $outputDir/weights"
        return f"{log_file_system}; {prefix}; {train}; echo {plan.forced_yes_count} > $outputDir/count"
    literal, remainder = f"count={plan.forced_yes_count}", plan.forced_yes_count - plan.package_version
    set_count = {
        Kind.CHILD: f"test $(wc -c < $inputRun/weights) = {WEIGHT_BYTES} && count=$(cat $inputRun/count)",
        Kind.REQUIREMENTS: f". {LIBRARY_DIRECTORY}/offset.sh; add_offset {remainder}",
        Kind.EVALUATOR: f"{literal}; echo {plan.sleep_s} > $outputDir/delay",
    }.get(plan.kind, literal)
    override = """sed "1,$count"' s/"label": "no"/"label": "yes"/'"""
    predict = f"{FIRST_WORD_COMMAND} $inputDataset/items.jsonl | {override} > $outputDir/predictions.jsonl"
    return f"{prefix}; {set_count}; {predict}"


def build_code_zip(plan):
    files = {"system.py": build_script(plan)}
    if plan.kind == Kind.REQUIREMENTS:
        package = "missing" if plan.behaviour == "requires a missing package" else plan.package
        files["requirements.txt"] = f"{package}=={plan.package_version}.0\n"
    return build_zip(files)


def write_runtime(path):
    """Write a runtime whose `python3` is BusyBox's shell. It loads and starts far faster than a real interpreter."""
    interpreter_layer = [
        make_member("usr/local/bin/python3.13", '#!/bin/sh\nexec sh "$@"\n', mode=0o755),
        make_member("usr/local/bin/python3", type=tarfile.SYMTYPE, linkname="python3.13"),
        make_member("usr/lib/libc.so.6", "GLIBC_2.36\0"),
    ]
    write_layers_archive(path, [build_busybox_layer(), build_tar(interpreter_layer)])


class DownloadGate:
    """Holds the downloads of one package, and so the build that needs it, until `opened` is set."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()


class GatedPackageIndex(PackageIndex):
    """The packages of the planned code. `gates` has a DownloadGate by package name."""

    def __init__(self):
        super().__init__()
        self.gates = {}
        self.add_wheel("adder", files={"adder.sh": "add_offset() { count=$(($1 + offset)); }\n"})

    def add_requirement(self, plan):
        """Publish the package of `plan`. Its offset is its version, and it depends on `adder`."""
        script = f"offset={plan.package_version}\n. {LIBRARY_DIRECTORY}/adder.sh\n"
        self.add_wheel(plan.package, f"{plan.package_version}.0", requires=["adder"], files={"offset.sh": script})

    def hold_download(self, file_name):
        if gate := self.gates.get(file_name.partition("-")[0]):
            gate.reached.set()
            gate.opened.wait(GATE_TIMEOUT_S)
