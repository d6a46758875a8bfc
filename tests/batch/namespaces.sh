#!/usr/bin/env bash
# A model in one network namespace writes through a server in another. As root, after a build, with iproute2.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
if [[ ${1:-} != inside ]]; then
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  timeout --foreground --kill-after=1 120 unshare --net --pid --fork --kill-child --mount-proc "$0" inside "$work"
  exit
fi

cd "$2"
export PATH=${BINARY_DIR:-$root/build/bin}:$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
mount -t tmpfs tmpfs /run # where ip keeps the names of namespaces
ip netns add model
ip link add near type veth peer name far netns model
ip address add 192.0.2.1/24 dev near
ip -n model address add 192.0.2.2/24 dev far
for link in lo near; do ip link set "$link" up; done
for link in lo far; do ip -n model link set "$link" up; done

# With process ids of its own, the model cannot tell that it shares the server's machine.
millrace run --aggregators 2 --interface near -- \
  ip netns exec model unshare --pid --fork --mount-proc mpirun -n 3 minimal

/usr/bin/python3 - <<'END'
import netCDF4, numpy
expected = 280 + numpy.arange(300) // 100 + numpy.arange(10)[:, None] / 2
numpy.testing.assert_array_equal(netCDF4.Dataset("minimal.nc")["T"][:], expected)
END
received=$(awk '$1 == "near:" { print $2 }' /proc/net/dev)
((received >= 300 * 10 * 4))
echo "right; $received bytes crossed the link"
