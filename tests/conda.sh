#!/usr/bin/env bash
# tests/conda.sh mpich|openmpi builds into build-mpich/ or build-openmpi/ against conda-forge's newest release of that
# MPI, with its newest HDF5, PnetCDF and netCDF-C, and runs every test. It needs micromamba, and the packages that
# tests/run.sh installs. Further arguments go to ctest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

mpi=${1:-}
if [[ $mpi != mpich && $mpi != openmpi ]]; then
  echo "Name an MPI: tests/conda.sh mpich|openmpi" >&2
  exit 2
fi
shift

build=$PWD/build-$mpi
prefix=$build/conda
if [[ ! -x $prefix/bin/mpiexec ]]; then
  # Unless it is told, the solver prefers an older PnetCDF. There is no 1.15 for MPICH.
  [[ $mpi == openmpi ]] && pnetcdf='>=1.15' || pnetcdf='>=1.14'
  # Only the gfortran that built the MPI's modules, or a later one, can read them.
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    "$mpi" "hdf5>=2=mpi_$mpi*" "libpnetcdf$pnetcdf=mpi_$mpi*" "libnetcdf=*=mpi_$mpi*" gfortran
  # On one machine Open MPI needs no TCP, and warns if it cannot pair the network interfaces.
  [[ $mpi != openmpi ]] || echo 'btl = self,sm' >>"$prefix/etc/openmpi-mca-params.conf"
fi

CC=$(command -v "${CC:-cc}")
CXX=$(command -v "${CXX:-c++}")
FC=$prefix/bin/gfortran
# That gfortran has a C library of its own, which must not be mixed with the one that the other compilers use.
FFLAGS="--sysroot=/ -B$(dirname "$(realpath "$("$CC" -print-file-name=crt1.o)")") ${FFLAGS:-}"
LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib ${LDFLAGS:-}" # PnetCDF needs the newer libstdc++ that is there
export CC CXX FC FFLAGS LDFLAGS MPICH_CC=$CC MPICH_CXX=$CXX MPICH_FC=$FC OMPI_CC=$CC OMPI_CXX=$CXX OMPI_FC=$FC
export PATH=$prefix/bin:$PATH

cmake --preset default -B "$build" -DCMAKE_PREFIX_PATH="$prefix" -DMILLRACE_TESTS=ON -DMILLRACE_FORTRAN=ON \
  -DMILLRACE_WERROR="${MILLRACE_WERROR:-OFF}"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
# The tests start more ranks than there are cores, so those that wait must sleep.
export MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=100
ctest --test-dir "$build" --output-on-failure --no-tests=error "$@"
