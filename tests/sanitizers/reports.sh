#!/usr/bin/env bash
# reports.sh clear|check DIRECTORY: makes an empty place for the sanitizers' reports, or fails if it has any.
set -euo pipefail
shopt -s nullglob

reports=("$2"/report.*)
if [[ $1 == clear ]]; then
  mkdir -p "$2"
  rm -f "${reports[@]}"
elif ((${#reports[@]} > 0)); then
  tail --verbose --lines=+1 "${reports[@]}"
  echo "The sanitizers reported on ${#reports[@]} processes: see $2" >&2
  exit 1
fi
