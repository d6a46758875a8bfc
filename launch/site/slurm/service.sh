#!/usr/bin/env bash
# An I/O allocation that several jobs use: sbatch service.sh CONTACT_FILE [FLAGS OF SERVE]
# The contact file must be on a file system that those jobs see. member.sh is one of them.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --time=12:00:00
#SBATCH --signal=TERM@120
set -euo pipefail

export MILLRACE_INTERFACE=${MILLRACE_INTERFACE:-ib0}
exec srun --kill-on-bad-exit millrace serve --idle-timeout 30min --grace 60s --contact "$@"
