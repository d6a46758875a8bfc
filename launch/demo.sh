#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs a model that calls netCDF-C: first alone, and then,
# unchanged, with a server beside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

launch/packages.sh netcdf-bin

# The tests need packages of their own; tests/run.sh switches them on again.
if [[ ! -f build/build.ninja ]]; then
  cmake --preset default -DMILLRACE_TESTS=OFF
fi
cmake --build build --parallel "$(nproc)" --target millrace_command netcdf_model

# Four ranks run on any machine, and for any user, as they do under `millrace run`.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

output=build/demo
mkdir -p "$output"
show mpirun -n 4 build/bin/netcdf_model "$output/alone.nc"
show build/bin/millrace run --intercept -- mpirun -n 4 build/bin/netcdf_model "$output/served.nc"

printf '\nBoth are ordinary netCDF files, with the same values. Try: ncdump -hs %s/served.nc\n' "$output"
