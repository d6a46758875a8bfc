#!/usr/bin/env bash
# Clones the checkout's HEAD, and installs it four ways: into a prefix, as a client alone, as a Debian package,
# and by pip. With each, a program in every language it offers writes through `millrace run` and reads back.
# The package is installed on this machine, with sudo unless you are root, and removed again. pip gets a Python
# of its own, by micromamba. Arguments select among `prefix`, `client`, `deb` and `pip`.
set -euo pipefail
checkout=$(git -C "$(dirname "${BASH_SOURCE[0]}")" rev-parse --show-toplevel)

die() {
  echo "$*" >&2
  exit 1
}

ways=("$@")
if (($# == 0)); then
  ways=(prefix client deb pip)
fi
for way in "${ways[@]}"; do
  [[ $way =~ ^(prefix|client|deb|pip)$ ]] || die "'$way' is not one of prefix, client, deb and pip."
done

"$checkout/launch/packages.sh" git netcdf-bin dpkg-dev file python3-dev pybind11-dev python3-numpy
unset LD_LIBRARY_PATH PYTHONPATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  as_root=(sudo "${as_root[@]}")
fi

work=$(mktemp -d)
installed=false
apt=("${as_root[@]}" apt-get -qq --yes -o DPkg::Lock::Timeout=300)
clean_up() {
  local status=$?
  if $installed; then
    "${apt[@]}" purge millrace >/dev/null
  fi
  if ((status == 0)); then
    rm -rf "$work"
  else
    echo "The files are left in $work" >&2
  fi
}
trap clean_up EXIT
cd "$work"

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$work/log" 2>&1 || {
    cat "$work/log" >&2
    die "Failed: $*"
  }
}

# try TITLE SERVER PROGRAM...
try() {
  local title=$1 server=$2
  shift 2
  rm -f out.nc
  quietly timeout 120 "$server" run --aggregators 2 -- mpirun -n 3 "$@"
  [[ $(ncdump out.nc) == *"cell = 10, 11, 12 ;"* ]] || die "$title wrote the wrong values"
  echo "ok: $title"
}

native=("CXX model.cpp millrace c++ -std=c++20" "C model.c millrace cc -std=c99"
  "Fortran model.f90 millrace-fortran gfortran")
parallelio=("C pio_model.c millrace-pio mpicc -std=c99" "Fortran pio_model.f90 millrace-pio mpifort")

# try_programs WAY PREFIX SERVER PROGRAM...: each by CMake and by pkg-config.
try_programs() {
  local way=$1 prefix=$2 server=$3 each language source package compiler flags
  shift 3
  for each in "$@"; do
    read -r language source package compiler <<<"$each"
    quietly cmake -S model -B "$way-$source" -DLANGUAGE="$language" -DSOURCE="$source" -DCMAKE_PREFIX_PATH="$prefix"
    quietly cmake --build "$way-$source"
    try "$way, $source by CMake" "$server" "$way-$source/model"

    flags=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "$package")
    if [[ $prefix != /usr ]]; then
      flags+=" -Wl,-rpath,$prefix/lib"
    fi
    # shellcheck disable=SC2086  # both are lists of words
    quietly $compiler "model/$source" $flags -o by-pkg-config
    try "$way, $source by pkg-config" "$server" ./by-pkg-config
  done
}

from_prefix() {
  if compgen -G 'prefix/include/pio*'; then
    die "The ParallelIO layer is outside its own directory."
  fi
  local exported
  exported=$(nm --dynamic --defined-only --demangle --format=just-symbols prefix/lib/libmillrace.so.0)
  if grep -Ev '^((typeinfo|typeinfo name|vtable) for )?millrace(_|::)' <<<"$exported"; then
    die "The library exports more than its API."
  fi
  try_programs prefix "$work/prefix" prefix/bin/millrace "${native[@]}" "${parallelio[@]}"
  PYTHONPATH=$(echo "$work"/prefix/lib/python3*/site-packages) \
    try "prefix, model.py" prefix/bin/millrace /usr/bin/python3 model/model.py
}

from_client() {
  if ldd client/lib/libmillrace.so | grep -E 'mpi|hdf5|netcdf'; then
    die "The client links one of the server's libraries."
  fi
  try_programs client "$work/client" prefix/bin/millrace "${native[@]}"
}

from_deb() {
  if dpkg-query --status millrace >/dev/null 2>&1; then
    die "A package named millrace is installed already, and this test would remove it."
  fi
  installed=true
  quietly "${apt[@]}" install "$work"/millrace_*.deb
  try_programs deb /usr /usr/bin/millrace "${native[@]}" "${parallelio[@]}"
  try "deb, model.py" /usr/bin/millrace /usr/bin/python3 -B model/model.py
}

from_pip() {
  try "pip, model.py" python/bin/millrace python/bin/python model/model.py
  rm out.nc
  quietly timeout 120 python/bin/python -c \
    'import millrace, subprocess, sys
with millrace.local_server(): subprocess.run([sys.executable, "model/model.py"], check=True)'
  [[ $(ncdump out.nc) == *"cell = 10 ;"* ]] || die "pip, local_server wrote the wrong values"
  echo "ok: pip, local_server"
}

configure=(cmake -S source -B source/build -DCMAKE_INSTALL_LIBDIR=lib -DMILLRACE_TESTS=OFF -DMILLRACE_FORTRAN=ON
  -DMILLRACE_WERROR="${MILLRACE_WERROR:-OFF}")
echo "Building a clone of $(git -C "$checkout" rev-parse --short HEAD)"
quietly git clone "file://$checkout" source
cp -r source/tests/install/model .

if "${configure[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_HDF5=ON -DCMAKE_DISABLE_FIND_PACKAGE_spdlog=ON >log 2>&1 ||
  ! grep -q libhdf5-openmpi-dev log || ! grep -q libspdlog-dev log; then
  die "Configuring without HDF5 and spdlog did not name their packages."
fi
echo "ok: missing packages are named"

rm -r source/build
quietly "${configure[@]}"
quietly cmake --build source/build
quietly cmake --install source/build --prefix "$work/first-place"
mv first-place prefix
if [[ ${ways[*]} == *deb* ]]; then
  quietly cpack --config source/build/CPackConfig.cmake -B "$work"
fi

if [[ ${ways[*]} == *client* ]]; then
  rm -r source/build
  quietly "${configure[@]}" -DMILLRACE_SERVER=OFF -DMILLRACE_PYTHON=OFF \
    -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_DISABLE_FIND_PACKAGE_HDF5=ON
  quietly cmake --build source/build
  quietly cmake --install source/build --prefix "$work/client"
fi

if [[ ${ways[*]} == *pip* ]]; then
  rm -r source/build
  quietly micromamba create --yes --prefix "$work/python" --override-channels --channel conda-forge \
    python pip numpy pybind11 scikit-build-core
  # With the compilers, flags and directory of the builds above, ccache has most of it.
  CC=${CC:-cc} CXX=${CXX:-c++} quietly python/bin/python -m pip install --no-index --no-build-isolation ./source \
    -C build-dir=build -C cmake.define.MILLRACE_WERROR="${MILLRACE_WERROR:-OFF}"
fi

rm -rf source  # nothing that is installed may depend on it
for way in "${ways[@]}"; do
  case $way in
  prefix) from_prefix ;;
  client) from_client ;;
  deb) from_deb ;;
  pip) from_pip ;;
  esac
done
