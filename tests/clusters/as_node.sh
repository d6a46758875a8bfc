#!/usr/bin/env bash
# Runs its arguments as one node of on_file_system.py would: with the mount of its MPI rank, and so with a cache that
# no other rank has.
set -euo pipefail

if [[ ${1:-} != --within ]]; then
  exec unshare --mount "$0" --within "$@"
fi
shift
mount --bind "$(dirname "$MILLRACE_TEST_DIRECTORY")/node${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" "$MILLRACE_TEST_DIRECTORY"
cd "$PWD"
exec "$@"
