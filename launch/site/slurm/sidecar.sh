#!/usr/bin/env bash
# An aggregator on each compute node: sbatch sidecar.sh ./model ARGUMENTS
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=64
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@120
set -euo pipefail

# By exec, so that Slurm's warning reaches millrace. It passes the signal to the model, and then drains.
# The warning is not TERM, which srun answers by killing its tasks.
exec millrace run -- srun "$@"
