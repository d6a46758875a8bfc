#!/usr/bin/env bash
# The suites that run on a distributed file system: on_file_system.py KIND suites.sh short|full [SUITE...]
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
export BINARY_DIR=${BINARY_DIR:-$here/../../build/bin}
export PYTHONPATH=${PYTHONPATH:-$BINARY_DIR/../python:$here/../launch}

if [[ $1 == full ]]; then
  seeds=200 cases='Contract/*'
else
  seeds=12 cases='*Stores*/cdf5:*Stores*/netcdf4:*Paths*/cdf5'
fi

caches() {
  (cd "$here" && /usr/bin/python3 -B -m unittest -v test_caches)
}

property() {
  MILLRACE_TEST_SEEDS=$seeds "$BINARY_DIR/integration_tests" \
    --gtest_filter='Property.TwoAggregatorsWithTheDefaults:Property.ThreeAggregatorsWithAPoolOfOne'
}

regions() {
  (cd "$here/../python" && PYTHONPATH=$BINARY_DIR/../python MILLRACE_TEST_SEEDS=$((seeds / 2 + 1)) \
    /usr/bin/python3 -B -m unittest -v test_regions.RandomRegions)
}

# The sweeps fail each system call in turn, and tell nothing more here.
contract() {
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none \
    OMPI_MCA_mpi_yield_when_idle=1 "$here/mpiexec_on_nodes.sh" -n 3 "$BINARY_DIR/storage_tests" \
    --gtest_filter="$cases-*Sweep*"
}

suites=("${@:2}")
((${#suites[@]} > 0)) || suites=(caches property regions contract)
for suite in "${suites[@]}"; do
  case $suite in
    caches) caches ;;
    property) property ;;
    regions) regions ;;
    contract) contract ;;
    *) echo "There is no suite '$suite'." >&2 && exit 2 ;;
  esac
done
