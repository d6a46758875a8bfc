#!/usr/bin/env bash
# An I/O allocation that several jobs use: qsub -v MILLRACE_CONTACT=/shared/contact service.sh
# The contact file must be on a file system that those jobs see. member.sh is one of them.
#PBS -l select=2:ncpus=64:mpiprocs=4
#PBS -l place=scatter
#PBS -l walltime=12:00:00
set -euo pipefail
cd "$PBS_O_WORKDIR"

exec mpiexec millrace serve --contact "$MILLRACE_CONTACT" --interface "${MILLRACE_INTERFACE:-ib0}" --idle-timeout 30min
