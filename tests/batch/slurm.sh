#!/usr/bin/env bash
# Runs the scripts of launch/site/slurm under a Slurm of two nodes, which lives in namespaces of its own.
# As root, after a build, with slurmctld, slurmd, slurm-client, munge and iproute2 installed.
set -Eeuo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
if [[ ${1:-} != inside ]]; then
  work=$(mktemp -d)
  trap 'rm -r "$work"' EXIT
  timeout --foreground --kill-after=1 600 unshare --net --uts --pid --fork --kill-child --mount-proc "$0" inside "$work"
  exit
fi

cd "$2"
chmod 755 .
export PATH=${BINARY_DIR:-$root/build/bin}:$PATH SLURM_CONF=$PWD/slurm.conf
trap 'tail -n 20 ./*.log >&2' ERR

# The nodes share files and a link named ib0. Each has its own name, network, process ids and shared memory.
mount -t tmpfs tmpfs /run # where ip keeps the names of namespaces
printf '%s\n' "127.0.0.1 localhost" "192.0.2.1 n1" "192.0.2.2 n2" >hosts
mount --bind hosts /etc/hosts
hostname n1
ip netns attach n1 $$
ip netns add n2
ip link add ib0 type veth peer name ib0 netns n2
for number in 1 2; do
  ip -n "n$number" address add "192.0.2.$number/24" dev ib0
  for link in lo ib0; do ip -n "n$number" link set "$link" up; done
done

cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=n1
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD
SlurmctldPidFile=$PWD/controller.pid
SlurmdSpoolDir=$PWD/%n
SlurmdPidFile=$PWD/%n.pid
TmpFS=/dev/shm
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=pmix
NodeName=n[1-2] CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
echo CgroupPlugin=cgroup/v1 >cgroup.conf # unused, but slurmd must not look for this machine's
mungekey --create --keyfile munge.key
munged --force --key-file munge.key --socket munge.socket --pid-file munge.pid --seed-file munge.seed \
  --log-file munge.log
slurmctld -D >controller.log 2>&1 &
for node in n1 n2; do
  mkdir "$node"
  # The shell stays as the node's first process, to reap the others.
  ip netns exec "$node" unshare --uts --ipc --pid --fork --mount-proc \
    bash -c "hostname $node && mount -t tmpfs tmpfs /dev/shm && slurmd -D; exit" >"$node.log" 2>&1 &
done
until [[ $(sinfo --noheader --states=idle --format=%D) == 2 ]]; do
  ((SECONDS < 60))
  sleep 0.2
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

scripts=$root/launch/site/slurm
submit sidecar 4 --nodes=2 --ntasks-per-node=2 "$scripts/sidecar.sh"
AGGREGATORS_PER_NODE=2 submit io-nodes 3 --nodes=2 --ntasks-per-node=3 "$scripts/io-nodes.sh"

# Open MPI's launcher, for the model and so for the server. Its arguments are the job's.
printf '%s\n' '#!/bin/sh' 'exec millrace run -- mpirun "$@"' >mpirun.sh
submit mpirun 4 --nodes=2 --ntasks-per-node=2 "$PWD/mpirun.sh"

# This model writes only when it gets the script's warning of the time limit, which it has Slurm send early.
cat >warned.sh <<'END'
trap 'kill $!; exec "$2"' "$1"
sleep 60 &
scancel --batch --signal="$1" "$SLURM_JOB_ID"
wait
exit 1
END
for script in sidecar io-nodes; do
  signal=$(sed -n 's/^#SBATCH --signal=B:\(.*\)@.*/\1/p' "$scripts/$script.sh")
  AGGREGATORS_PER_NODE=1 submit "warned-$script" 1 --nodes=2 --ntasks-per-node=1 "$scripts/$script.sh" \
    --nodes=1 --ntasks=1 bash "$PWD/warned.sh" "$signal"
done

sbatch --quiet --wait --nodes=1 --ntasks-per-node=2 --output service.log "$scripts/service.sh" "$PWD/contact" &
service=$!
for member in first second; do
  submit "$member" 2 --nodes=1 --ntasks-per-node=2 "$scripts/member.sh" "$PWD/contact"
done
millrace stop --contact contact
wait "$service"
echo "service: ended well"
