#!/bin/sh
# Runs the registry, and collects its garbage after the site has deleted a manifest.
# That is safe only while nothing is pushed, so it waits until the storage is idle, and stops the registry meanwhile.
# Usage: registry.sh CONFIG STORAGE_DIRECTORY [IDLE_S]
set -u
config=$1 storage=$2 idle_s=${3:-30}
repositories=$storage/docker/registry/v2/repositories
marker=$(mktemp)
trap 'kill "$server"; wait "$server"; rm "$marker"; exit 0' TERM INT

start_server() {
    registry serve "$config" &
    server=$!
}

# Deleting a manifest removes its link file, and leaves that file's directory.
find_deleted_manifests() {
    find "$repositories" -path '*/_manifests/revisions/sha256/*' -type d -empty "$@" 2>/dev/null
}

is_idle() {
    [ -z "$(find "$repositories" -newer "$marker" | head -n 1)" ] &&
        ! ls -l "/proc/$server/fd" | grep -qF "$storage/"
}

# A repository without tags has only replaced manifests, whose layers must go too. --delete-untagged is no substitute:
# in Distribution 2.8 it also deletes the images that a tagged index lists.
delete_untagged_repositories() {
    find "$repositories" -type d -name _manifests -prune | while read -r manifests; do
        if [ -z "$(ls "$manifests/tags" 2>/dev/null)" ]; then
            rm -rf "$manifests" "${manifests%/*}/_layers" "${manifests%/*}/_uploads"
        fi
    done
}

[ ! -d "$repositories" ] || registry garbage-collect --delete-untagged "$config" >/dev/null
start_server
while kill -0 "$server" 2>/dev/null; do
    touch "$marker"
    sleep "$idle_s" &
    wait $!
    if [ -n "$(find_deleted_manifests)" ] && is_idle; then
        kill "$server"
        wait "$server" 2>/dev/null
        delete_untagged_repositories
        registry garbage-collect "$config" >/dev/null && find_deleted_manifests -exec rmdir {} +
        start_server
    fi
done
exit 1
