#!/bin/sh
# Mounts a writable overlay of IMAGE on WORK_DIR/root, for enter.sh. Runs in the test run's own mount namespace.
# The tests and the engine see the same paths, and the same mounts under them, in WORK_DIR and the private engines'
# directories. All of it is stored in WORK_DIR.
# Usage: mount.sh IMAGE WORK_DIR
set -eu
image=$1 work_directory=$2 root=$2/root
mkdir "$root" "$work_directory/upper" "$work_directory/work"
mount -t overlay -o "lowerdir=$image,upperdir=$work_directory/upper,workdir=$work_directory/work" overlay "$root"
for directory in /proc /sys /dev; do
    mount --rbind "$directory" "$root$directory"
done
mount -t tmpfs tmpfs "$root/run"
mount --make-shared "$root/run"
for directory in "$work_directory/shared" /var/lib/blindrun-engines /run/blindrun-engines; do
    storage=$work_directory/storage$directory
    mkdir -p "$storage" "$directory" "$root$directory"
    mount --bind "$storage" "$directory"
    mount --make-shared "$directory"
    mount --bind "$directory" "$root$directory"
done
