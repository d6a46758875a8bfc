# Finds everything first, so that one message can name all that is missing.
set(missing "")

function(millrace_require found what debian_package)
  if(NOT ${found})
    set(missing "${missing}  ${what} (Debian: ${debian_package})\n" PARENT_SCOPE)
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  message(FATAL_ERROR "Millrace needs pkg-config (Debian: pkg-config) to find its libraries.")
endif()

find_package(Protobuf)
millrace_require(Protobuf_FOUND "Protocol Buffers" libprotobuf-dev)
millrace_require(Protobuf_PROTOC_EXECUTABLE "protoc" protobuf-compiler)
find_package(nlohmann_json QUIET)
millrace_require(nlohmann_json_FOUND "nlohmann/json" nlohmann-json3-dev)
pkg_check_modules(ZeroMQ IMPORTED_TARGET libzmq>=4.3)
millrace_require(ZeroMQ_FOUND "ZeroMQ 4.3 or later" libzmq3-dev)
find_path(Cppzmq_INCLUDE_DIR zmq.hpp HINTS ${ZeroMQ_INCLUDE_DIRS})
millrace_require(Cppzmq_INCLUDE_DIR "cppzmq" cppzmq-dev)
pkg_check_modules(Utf8proc IMPORTED_TARGET libutf8proc)
millrace_require(Utf8proc_FOUND "utf8proc" libutf8proc-dev)

# Without the server, MPI only adds the parts that are written for it.
set(MPI_CXX_SKIP_MPICXX ON)
if(MILLRACE_FORTRAN)
  find_package(MPI COMPONENTS C CXX OPTIONAL_COMPONENTS Fortran)
else()
  find_package(MPI COMPONENTS C CXX)
endif()

if(MILLRACE_SERVER)
  millrace_require(MPI_CXX_FOUND "MPI, for the server" libopenmpi-dev)
  set(HDF5_PREFER_PARALLEL ON)
  find_package(HDF5 COMPONENTS C)
  if(HDF5_PROVIDES_PARALLEL)  # HDF5 2's word for it, which an older FindHDF5 does not know
    set(HDF5_IS_PARALLEL ON)
  endif()
  millrace_require(HDF5_IS_PARALLEL "HDF5 built with MPI, for the server" libhdf5-openmpi-dev)
  # pkg-config only gives a hint: the file of PnetCDF 1.15 requires a package "gio" that is not installed with it.
  pkg_check_modules(PnetCDF QUIET pnetcdf)
  find_path(PnetCDF_HEADERS pnetcdf.h HINTS ${PnetCDF_INCLUDE_DIRS})
  find_library(PnetCDF_LIBRARY pnetcdf HINTS ${PnetCDF_LIBRARY_DIRS})
  millrace_require(PnetCDF_LIBRARY "PnetCDF, for the server" libpnetcdf-dev)
  add_library(PnetCDF::PnetCDF INTERFACE IMPORTED)
  set_target_properties(PnetCDF::PnetCDF PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES ${PnetCDF_HEADERS} INTERFACE_LINK_LIBRARIES ${PnetCDF_LIBRARY})
  pkg_check_modules(Libdeflate IMPORTED_TARGET libdeflate)
  millrace_require(Libdeflate_FOUND "libdeflate, for the server" libdeflate-dev)
  pkg_check_modules(Zstd IMPORTED_TARGET libzstd)
  millrace_require(Zstd_FOUND "zstd, for the server" libzstd-dev)
  pkg_check_modules(Isal IMPORTED_TARGET libisal)  # not built for every processor
  find_package(spdlog QUIET)
  millrace_require(spdlog_FOUND "spdlog, for the server" libspdlog-dev)
  find_package(CLI11 QUIET)
  millrace_require(CLI11_FOUND "CLI11, for the server" libcli11-dev)
  pkg_check_modules(Toml IMPORTED_TARGET tomlplusplus)
  millrace_require(Toml_FOUND "toml++, for the server" libtomlplusplus-dev)
endif()

if(missing)
  message(FATAL_ERROR "Millrace needs these packages, which were not found:\n${missing}"
    "Install them, or name their prefixes in CMAKE_PREFIX_PATH. -DMILLRACE_SERVER=OFF builds the client alone.")
endif()
set_property(TARGET PkgConfig::ZeroMQ APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${Cppzmq_INCLUDE_DIR})
