#!/usr/bin/env bash
# Runs the scripts of launch/slurm under a Slurm of two nodes, which lives in namespaces of its own.
# As root, after a build, with slurmctld, slurmd, slurm-client, munge and iproute2 installed.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
if [[ ${1:-} != inside ]]; then
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  timeout --signal=KILL 600 unshare --net --pid --fork --kill-child --mount-proc "$0" inside "$work"
  exit
fi

cd "$2"
chmod 755 .
export PATH=${BINARY_DIR:-$root/build/bin}:$PATH SLURM_CONF=$PWD/slurm.conf MILLRACE_INTERFACE=lo
export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo PMIX_MCA_gds=hash
trap 'tail -n 20 ./*.log >&2' ERR
ip link set lo up
# Slurm resolves no name until there is an address besides loopback's.
ip address add 192.0.2.1/32 dev lo

cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD
SlurmctldPidFile=$PWD/controller.pid
SlurmdSpoolDir=$PWD/spool.%n
SlurmdPidFile=$PWD/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=pmix
NodeName=n1 NodeHostname=n1 NodeAddr=127.0.0.1 Port=17001 CPUs=4
NodeName=n2 NodeHostname=n2 NodeAddr=127.0.0.1 Port=17002 CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
mungekey --create --keyfile munge.key
munged --force --key-file munge.key --socket munge.socket --pid-file munge.pid --seed-file munge.seed \
  --log-file munge.log
slurmctld -D >controller.log 2>&1 &
for node in n1 n2; do
  mkdir "spool.$node"
  slurmd -D -N "$node" >"$node.log" 2>&1 &
done

# The example gives each rank 100 columns, with 280 + rank + step / 2 in them.
submit() {
  local name=$1 ranks=$2
  shift 2
  mkdir "$name"
  sbatch --quiet --wait --chdir "$name" --output "$PWD/$name.log" "$@" minimal
  /usr/bin/python3 - "$name/minimal.nc" "$ranks" <<'END'
import sys, netCDF4, numpy
expected = 280 + numpy.arange(100 * int(sys.argv[2])) // 100 + numpy.arange(10)[:, None] / 2
numpy.testing.assert_array_equal(netCDF4.Dataset(sys.argv[1])["T"][:], expected)
END
  echo "$name: right"
}

scripts=$root/launch/slurm
submit sidecar 4 --nodes=2 --ntasks-per-node=2 "$scripts/sidecar.sh"
AGGREGATORS_PER_NODE=2 submit io-nodes 3 --nodes=2 --ntasks-per-node=3 "$scripts/io-nodes.sh"

sbatch --quiet --wait --nodes=1 --ntasks-per-node=2 --output service.log "$scripts/service.sh" "$PWD/contact" &
service=$!
for member in first second; do
  MILLRACE_TRANSPORT=tcp submit "$member" 2 --nodes=1 --ntasks-per-node=2 "$scripts/member.sh" "$PWD/contact"
done
millrace stop --contact contact
wait "$service"
echo "service: ended well"
