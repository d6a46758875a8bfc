# Run by hand: it takes a minute, and its figures depend on the machine.
add_executable(footprint footprint.cpp)
target_link_libraries(footprint PRIVATE millrace_harness)

add_executable(stream_costs EXCLUDE_FROM_ALL streams.cpp)
target_link_libraries(stream_costs PRIVATE millrace)
target_compile_options(stream_costs PRIVATE -O2)

add_executable(guard_cost EXCLUDE_FROM_ALL guard.cpp)
target_link_libraries(guard_cost PRIVATE millrace_pio MPI::MPI_CXX ${CMAKE_DL_LIBS})
target_compile_options(guard_cost PRIVATE -O2)

add_executable(scalars EXCLUDE_FROM_ALL scalars.cpp)
target_link_libraries(scalars PRIVATE millrace)

add_executable(bare_ranks EXCLUDE_FROM_ALL bare_ranks.cpp)
target_link_libraries(bare_ranks PRIVATE millrace_proto)
target_compile_options(bare_ranks PRIVATE -O2)

# Built on request: cmake --build build --target kernels
find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(kernels EXCLUDE_FROM_ALL kernels.cpp)
  target_link_libraries(kernels PRIVATE millrace_codec PnetCDF::PnetCDF MPI::MPI_CXX benchmark::benchmark)
  target_compile_options(kernels PRIVATE -O2)
endif()

# For `compare`, which builds the drivers of the other libraries itself.
add_library(peer_driver OBJECT EXCLUDE_FROM_ALL peers/driver.cpp peers/rhythm.cpp peers/workload.cpp)
target_compile_options(peer_driver PUBLIC -O2)  # as theirs are
target_link_libraries(peer_driver PUBLIC MPI::MPI_CXX)
add_custom_target(peer_drivers)
add_dependencies(peer_drivers millrace_command)
function(add_driver name)
  add_executable(driver_${name} EXCLUDE_FROM_ALL peers/${name}.cpp)
  target_link_libraries(driver_${name} PRIVATE peer_driver ${ARGN})
  add_dependencies(peer_drivers driver_${name})
endfunction()
add_driver(raw)
add_driver(bare millrace_proto)
add_driver(millrace millrace)
add_driver(parallelio millrace_pio)

# Never built here: this gives the linter its compile command, with the headers of Debian's libnetcdf-mpi-dev.
add_library(netcdf_driver OBJECT EXCLUDE_FROM_ALL peers/netcdf.cpp)
target_include_directories(netcdf_driver SYSTEM PRIVATE /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/netcdf/mpi/include)
target_link_libraries(netcdf_driver PRIVATE MPI::MPI_CXX)
set_target_properties(netcdf_driver PROPERTIES UNITY_BUILD OFF)

pkg_check_modules(NetcdfC REQUIRED IMPORTED_TARGET netcdf)
add_executable(netcdf_writer EXCLUDE_FROM_ALL netcdf_writer.cpp)
target_link_libraries(netcdf_writer PRIVATE PkgConfig::NetcdfC)
