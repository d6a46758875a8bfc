#!/usr/bin/env bash
# The last node of the job does nothing but I/O: qsub -v MODEL=./model io-nodes.sh
#PBS -l select=16:ncpus=64:mpiprocs=64+1:ncpus=64:mpiprocs=4
#PBS -l place=scatter
#PBS -l walltime=01:00:00
set -euo pipefail
cd "$PBS_O_WORKDIR"

hosts=$(mktemp -d)
trap 'rm -r "$hosts"' EXIT
io_node=$(tail -n 1 "$PBS_NODEFILE")
grep -Fx "$io_node" "$PBS_NODEFILE" >"$hosts/io"
grep -Fxv "$io_node" "$PBS_NODEFILE" >"$hosts/model"

millrace run --aggregators "$(wc -l <"$hosts/io")" --launcher "mpiexec --hostfile $hosts/io" -- \
  mpiexec --hostfile "$hosts/model" -n "$(wc -l <"$hosts/model")" -x MILLRACE_CONTACT "$MODEL"
