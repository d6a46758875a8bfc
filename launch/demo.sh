#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs the example ocean model with a server beside it.
# Arguments go to the model: --hours 48, --format cdf5.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

launch/packages.sh netcdf-bin

# The tests need packages of their own; tests/run.sh switches them on again.
if [[ ! -f build/build.ninja ]]; then
  cmake --preset default -DMILLRACE_TESTS=OFF
fi
cmake --build build --parallel "$(nproc)" --target millrace_command shallow_water

output=build/demo
mkdir -p "$output"
command=(build/bin/millrace run --aggregators 2 -- mpirun -n 4 build/bin/shallow_water --output "$output" "$@")
printf '\n$ %s\n' "${command[*]}"
"${command[@]}"

printf '\nThey are ordinary netCDF files. Try: ncdump -h %s/history.nc\n' "$output"
