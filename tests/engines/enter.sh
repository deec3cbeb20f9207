#!/bin/sh
# Executes COMMAND, under the same PID, with ROOT as its root directory. Runs in a new mount namespace.
# A chroot is not enough: container runtimes call pivot_root, and the kernel denies user namespaces to a chroot.
# Usage: enter.sh ROOT COMMAND [ARGUMENT...]
set -eu
cd "$1"
shift
pivot_root . mnt
export PATH=/usr/sbin:/usr/bin
# As slaves, the old root's mounts can be unmounted without unmounting their peers outside.
mount --make-rslave /mnt
umount --lazy /mnt
cd "$OLDPWD" 2>/dev/null || cd /
exec "$@"
