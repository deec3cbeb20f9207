#!/bin/sh
# PID 1 of the virtual machine, on a read-only root. Starts an engine on cgroup v2, with swap for the limits to exclude.
# The kernel passes $engine and $shared_directory from its command line.
set -eu
export PATH=/usr/sbin:/usr/bin
# If PID 1 exits, the kernel's panic message displaces the cause at the end of the log.
trap 'busybox poweroff -f' EXIT
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir /dev/shm
for directory in /dev/shm /run /tmp /var/cache /var/lib /var/tmp; do
    mount -t tmpfs tmpfs "$directory"
done
mkdir -p "$shared_directory"
mount -t 9p -o trans=virtio shared "$shared_directory"
mount --make-rshared /

modprobe -a virtio_net overlay zram loop ext4
echo 512M >/sys/block/zram0/disksize
mkswap /dev/zram0
swapon /dev/zram0
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0

# Docker detects swap accounting by a file in its own cgroup, which the root cgroup lacks.
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/engine
echo $$ >/sys/fs/cgroup/engine/cgroup.procs

# QEMU forwards a Unix socket to this port, and nothing else can reach it.
url=tcp://0.0.0.0:2375
export HOME=/var/lib/engine XDG_RUNTIME_DIR=/var/lib/engine
mkdir "$HOME"
# dockerd would give a containerd of its own 15 s to start, which is too short under emulation.
start_docker="containerd --root=$HOME/containerd &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
dockerd --host=$url --tls=false --containerd=/run/containerd/containerd.sock --bridge=none --iptables=false --ip6tables=false"
case $engine in
docker) sh -c "$start_docker --userns-remap=default" ;;
podman) podman --runtime=runc --cgroup-manager=cgroupfs --events-backend=file system service --time=0 "$url" ;;
rootless)
    # Without systemd, no cgroup controller is delegated to the user.
    ulimit -n 65536
    modprobe tun
    chmod 666 /dev/net/tun
    chown dockremap "$HOME"
    setpriv --reuid=dockremap --regid=dockremap --clear-groups \
        rootlesskit --copy-up=/etc --copy-up=/run --propagation=rslave \
        --net=slirp4netns --port-driver=builtin --publish=0.0.0.0:2375:2375/tcp sh -c "$start_docker"
    ;;
esac
