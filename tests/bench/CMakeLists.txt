# Run by hand: it takes a minute, and its figures depend on the machine.
add_executable(footprint footprint.cpp)
target_link_libraries(footprint PRIVATE millrace_harness)

# Built on request: cmake --build build --target kernels
find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(kernels EXCLUDE_FROM_ALL kernels.cpp)
  target_link_libraries(kernels PRIVATE millrace_codec PkgConfig::PnetCDF MPI::MPI_CXX benchmark::benchmark)
  target_compile_options(kernels PRIVATE -O2)
endif()
