"""A root file system of Debian sid, which packages current container engines, a kernel and QEMU."""

import fcntl
import hashlib
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from blindrun_runners.errors import EngineError
from blindrun_runners.provision.packages import MMDEBSTRAP, require_programs, run_command
from blindrun_runners.provision.system_image import read_download_settings

ENGINE_PACKAGES = "docker.io docker-cli docker-buildx podman runc rootlesskit slirp4netns uidmap iproute2 mount passwd"
# The kernel package depends on an initramfs generator, and tiny-initramfs is the smallest.
VM_PACKAGES = "qemu-system-x86 linux-image-amd64 tiny-initramfs busybox-static kmod"
# For userns-remap and rootless mode. The virtual machine's root is read-only, so Docker cannot add the user itself.
ADD_REMAP_USER = 'chroot "$1" useradd --system --add-subids-for-system dockremap'


def build_root_filesystem(cache_directory):
    """Return the root directory, building it unless `cache_directory` has one with the same packages."""
    packages = f"{ENGINE_PACKAGES} {VM_PACKAGES}" if platform.machine() == "x86_64" else ENGINE_PACKAGES
    options = ["--variant=apt", f"--include={packages}", f"--customize-hook={ADD_REMAP_USER}"]
    root = cache_directory / f"sid-{hashlib.sha256(repr(options).encode()).hexdigest()[:12]}"
    cache_directory.mkdir(parents=True, exist_ok=True)
    with (cache_directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if root.exists():
            return root
        require_programs([MMDEBSTRAP], on_status=print)
        for outdated_root in cache_directory.glob("sid-*"):
            shutil.rmtree(outdated_root)
        print(f"Building Debian sid in {root}")
        with tempfile.TemporaryDirectory(dir=cache_directory, prefix="sid-") as directory:
            partial_root, apt_settings = Path(directory, "root"), Path(directory, "apt.conf")
            apt_settings.write_text(read_download_settings())
            options += [f"--aptopt={apt_settings}", "--dpkgopt=force-unsafe-io"]
            # The copy of the apt settings can contain a proxy's password.
            options += ['--customize-hook=rm "$1/etc/apt/apt.conf.d/99mmdebstrap"']
            # In a mount namespace, an interrupted build leaves no /dev or /proc mounted in the cache.
            run_command(
                ["unshare", "--mount", "mmdebstrap", *options, "sid", str(partial_root), find_debian_mirror()],
                error_message="mmdebstrap could not build Debian sid.",
            )
            return partial_root.rename(root)


def find_debian_mirror():
    """Return the URI of the Debian archive in this machine's apt sources."""
    subprocess.run(["apt-get", "update", "-qq"], capture_output=True)  # fails if any third-party source is down
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    if uris := run_command(command, error_message="apt's sources could not be read.").split():
        return uris[0]
    raise EngineError("No apt source has the origin Debian. Run this on Debian, where `apt-get update` works.")
