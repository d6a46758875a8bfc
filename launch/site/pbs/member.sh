#!/usr/bin/env bash
# A job that writes through service.sh:
#   qsub -W depend=after:SERVICE_JOB -v MILLRACE_CONTACT=/shared/contact,MODEL=./model member.sh
#PBS -l select=4:ncpus=64:mpiprocs=64
#PBS -l walltime=01:00:00
set -euo pipefail
cd "$PBS_O_WORKDIR"

exec mpiexec -x MILLRACE_CONTACT "$MODEL"
