#!/usr/bin/env bash
# Installs what is missing, builds into build/ and runs every test. Arguments go to ctest: -R NAME selects.
# MILLRACE_WERROR=ON makes compiler warnings errors.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

launch/packages.sh libgtest-dev libbenchmark-dev libgmock-dev librapidcheck-dev libnetcdf-mpi-dev libnetcdff-dev netcdf-bin pnetcdf-bin \
  hdf5-tools python3-h5py python3-netcdf4 python3-xarray python3-mpi4py python3-dask nco cdo libncarg-data strace procps

# Two distributed file systems, which the tests start in namespaces of their own.
if ((EUID == 0)) && [[ -w /dev/fuse ]]; then
  launch/packages.sh iproute2 glusterfs-server moosefs-master moosefs-chunkserver moosefs-client
else
  echo "The tests on GlusterFS and MooseFS will be skipped: they need root and /dev/fuse."
fi

cmake --preset default -DMILLRACE_TESTS=ON -DMILLRACE_FORTRAN=ON -DMILLRACE_WERROR="${MILLRACE_WERROR:-OFF}"
cmake --build build --parallel "$(nproc)"
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
