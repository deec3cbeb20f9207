"""An engine on cgroup v2, in an emulated x86-64 machine. The tests run on the host, so only the engine is slow."""

import platform
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from blindrun_runners.errors import EngineError
from tests.engines.server import run_engine

INITRAMFS_INIT = """#!/busybox sh
set -e
for module in {modules}; do /busybox insmod /$module; done
/busybox mkdir /root-filesystem
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 root /root-filesystem
exec /busybox switch_root /root-filesystem /bin/sh -c "$(/busybox cat /guest.sh)"
"""


@contextmanager
def start_virtual_machine(image, directory, *, engine):
    """Boot `image`, with `directory` mounted at the same path, and yield the URL of guest.sh's `engine`."""
    if platform.machine() != "x86_64":
        raise EngineError(f"The virtual machine needs an x86_64 host, not {platform.machine()}.")
    (kernel,) = image.glob("boot/vmlinuz-*")
    initramfs = _build_initramfs(image, kernel.name.removeprefix("vmlinuz-"), directory / "initramfs")
    url = f"unix://{directory}/docker.sock"
    # QEMU comes from `image` and runs with it as the root directory.
    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2048", "-nodefaults", "-no-reboot"]
    command += ["-display", "none", "-serial", "stdio", "-kernel", f"/boot/{kernel.name}", "-initrd", initramfs]
    command += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off engine={engine} shared_directory={directory}"]
    command += ["-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap"]
    command += ["-virtfs", f"local,path={directory},mount_tag=shared,security_model=none"]
    command += ["-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=unix:{directory}/docker.sock-:2375"]
    with run_engine(command, url, directory / "engine.log"):
        yield url


def _build_initramfs(image, kernel_version, directory):
    """Return the path of an initramfs that mounts the root over 9p and starts guest.sh."""
    modprobe = ["chroot", image, "modprobe", "-S", kernel_version, "--show-depends", "-a", "9p", "9pnet_virtio"]
    dependencies = subprocess.check_output(modprobe, text=True).split()
    modules = [image / token.lstrip("/") for token in dict.fromkeys(dependencies) if token.startswith("/")]
    busybox = image / "usr/bin/busybox"
    directory.mkdir()
    for path in (*modules, busybox, Path(__file__).with_name("guest.sh")):
        shutil.copy(path, directory)
    (directory / "init").write_text(INITRAMFS_INIT.format(modules=" ".join(module.name for module in modules)))
    (directory / "init").chmod(0o755)
    names = "\n".join(path.name for path in directory.iterdir()).encode()
    archive = directory.with_suffix(".cpio")
    archive.write_bytes(subprocess.check_output([busybox, "cpio", "-o", "-H", "newc"], input=names, cwd=directory))
    return archive
