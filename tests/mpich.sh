#!/usr/bin/env bash
# Builds into build-mpich/ against conda-forge's MPICH and its newest HDF5, PnetCDF and netCDF-C, and runs every
# test. It needs micromamba, and the packages that tests/run.sh installs. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build=$PWD/build-mpich
prefix=$build/conda
if [[ ! -x $prefix/bin/mpiexec ]]; then
  # Only the gfortran that built MPICH's modules, or a later one, can read them.
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    mpich 'hdf5>=2=mpi_mpich*' 'libpnetcdf=*=mpi_mpich*' 'libnetcdf=*=mpi_mpich*' gfortran
fi

CC=$(command -v "${CC:-cc}")
CXX=$(command -v "${CXX:-c++}")
FC=$prefix/bin/gfortran
# That gfortran has a C library of its own, which must not be mixed with the one that the other compilers use.
FFLAGS="--sysroot=/ -B$(dirname "$(realpath "$("$CC" -print-file-name=crt1.o)")") ${FFLAGS:-}"
LDFLAGS="-L$prefix/lib ${LDFLAGS:-}" # PnetCDF needs the newer libstdc++ that is there
export CC CXX FC FFLAGS LDFLAGS MPICH_CC=$CC MPICH_CXX=$CXX MPICH_FC=$FC PATH=$prefix/bin:$PATH

cmake --preset default -B "$build" -DCMAKE_PREFIX_PATH="$prefix" -DMILLRACE_TESTS=ON -DMILLRACE_FORTRAN=ON \
  -DMILLRACE_WERROR="${MILLRACE_WERROR:-OFF}"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
# The tests start more ranks than there are cores, so those that wait must sleep.
export MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=100
ctest --test-dir "$build" --output-on-failure --no-tests=error "$@"
