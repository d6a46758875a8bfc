#!/usr/bin/env bash
# Installs those of the Debian or Ubuntu packages that are missing: the ones Millrace builds with, and any
# that are named as arguments.
set -euo pipefail

packages=(
  ninja-build ccache pkg-config cmake g++ gfortran
  libopenmpi-dev openmpi-bin libhdf5-openmpi-dev libpnetcdf-dev libnetcdf-dev
  libzmq3-dev libsodium-dev libprotobuf-dev protobuf-compiler
  libcli11-dev libfmt-dev libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev
  libutf8proc-dev libisal-dev libdeflate-dev libzstd-dev cppzmq-dev
  python3-dev pybind11-dev python3-numpy
  "$@"
)

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Going on as if these were installed: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) != installed* ]]; then
    missing+=("$package")
  fi
done
if ((${#missing[@]} == 0)); then
  exit 0
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
if ((EUID != 0)); then
  as_root=(sudo "${as_root[@]}")
fi
echo "Installing ${missing[*]}"
# Another apt may hold the locks, as on a machine that has just booted. `update` cannot wait for its lock.
for ((tries_left = 60; tries_left > 0; tries_left--)); do
  said=$(LC_ALL=C "${as_root[@]}" apt-get update -qq 2>&1) && break
  if [[ $said != *"Could not get lock"* ]] || ((tries_left == 1)); then
    echo "$said" >&2
    exit 1
  fi
  sleep 10
done
"${as_root[@]}" apt-get -o DPkg::Lock::Timeout=600 install -qq --yes --no-install-recommends "${missing[@]}"
