#!/usr/bin/env bash
# The last nodes of the job do nothing but I/O: sbatch io-nodes.sh ./model ARGUMENTS
#SBATCH --nodes=17
#SBATCH --ntasks-per-node=64
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
set -euo pipefail

io_nodes=${IO_NODES:-1}
per_io_node=${AGGREGATORS_PER_NODE:-4}
model_nodes=$((SLURM_JOB_NUM_NODES - io_nodes))

exec millrace run --aggregators $((io_nodes * per_io_node)) \
  --launcher "srun --nodes=$io_nodes --relative=$model_nodes --ntasks-per-node=$per_io_node --kill-on-bad-exit" -- \
  srun --nodes="$model_nodes" --relative=0 --ntasks=$((model_nodes * SLURM_NTASKS_PER_NODE)) "$@"
