#!/usr/bin/env bash
# An aggregator on each compute node: qsub -v MODEL=./model sidecar.sh
#PBS -l select=4:ncpus=64:mpiprocs=64
#PBS -l place=scatter
#PBS -l walltime=01:00:00
set -euo pipefail
cd "$PBS_O_WORKDIR"

exec millrace run -- mpiexec -x MILLRACE_CONTACT "$MODEL"
