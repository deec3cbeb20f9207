#!/bin/sh
# Runs as root. Starts dockerd in a new session, which Ctrl-C does not signal, and stops it when its last client exits.
# Each client holds a shared lock on CLIENTS_LOCK, which the kernel releases however the client exits.
# RUNTIME_DIRECTORY/alive is locked until dockerd has stopped and its files are removed.
# Usage: supervise.sh start|watch CLIENTS_LOCK LOG RUNTIME_DIRECTORY DATA_DIRECTORY keep|discard UID DOCKERD [OPTION...]
set -eu
action=$1 clients_lock=$2 log=$3 runtime_directory=$4 data_directory=$5 data_policy=$6 owner=$7
shift

if [ "$action" = start ]; then
    # Stop a daemon whose supervisor was killed.
    orphan_pid=$(cat "$runtime_directory/pid" 2>/dev/null || echo none)
    if grep -qaF "$data_directory" "/proc/$orphan_pid/cmdline" 2>/dev/null; then
        kill "$orphan_pid"
        while grep -qaF "$data_directory" "/proc/$orphan_pid/cmdline" 2>/dev/null; do sleep 0.1; done
    fi
    umask 022
    mkdir -p "$runtime_directory" "$data_directory"
    rm -f "$runtime_directory/pid"
    install -d -m 700 -o "$owner" "$runtime_directory/api"
    # dockerd would create these with mode 700. CDI hooks run as the remapped root and read config.json below them.
    install -d -m 711 "$runtime_directory/exec" "$runtime_directory/exec/containerd"
    echo '{}' >"$runtime_directory/daemon.json"
    exec 8>"$runtime_directory/alive"
    flock 8
    exec setsid --fork sh "$0" watch "$@" </dev/null >>"$log" 2>&1
fi

shift 6
set +e
cd /
exec 9<"$clients_lock"
"$@" 8>&- 9<&- &
daemon_pid=$!
(flock 9 && kill "$daemon_pid") 8>&- &
watcher_pid=$!
wait "$daemon_pid"
kill "$watcher_pid" 2>/dev/null
# A dockerd that was killed leaves its containers running, and its successor could not find them without these files.
for pid_file in "$runtime_directory"/exec/containerd/daemon/*.task/*/*/init.pid; do
    init_pid=$(cat "$pid_file" 2>/dev/null) || continue
    shim_pid=$(sed -n 's/^PPid:\s*//p' "/proc/$init_pid/status" 2>/dev/null)
    grep -qaF "$runtime_directory/" "/proc/${shim_pid:-none}/cmdline" 2>/dev/null && kill -KILL "$init_pid" "$shim_pid"
done
# dockerd leaves some of its mounts even if it stops normally.
cut -d ' ' -f 5 /proc/self/mountinfo | grep -e "^$data_directory/" -e "^$runtime_directory/" | sort -r |
    xargs -r umount --lazy 2>/dev/null
[ "$data_policy" = discard ] && rm -rf --one-file-system "$data_directory"
rm -rf --one-file-system "$runtime_directory"
exec 8>&-
