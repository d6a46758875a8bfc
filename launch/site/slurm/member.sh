#!/usr/bin/env bash
# A job that writes through service.sh: sbatch --dependency=after:SERVICE_JOB member.sh CONTACT_FILE ./model ARGUMENTS
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=64
#SBATCH --time=01:00:00
set -euo pipefail

export MILLRACE_CONTACT=$1
shift
exec srun "$@"
