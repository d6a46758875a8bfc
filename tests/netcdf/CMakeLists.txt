if(NOT TARGET millrace_intercept OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()  # a sanitizer has to be the first library of a process
endif()
pkg_check_modules(NetcdfC REQUIRED IMPORTED_TARGET netcdf)

add_executable(netcdf_random_calls random_calls.cpp)
target_link_libraries(netcdf_random_calls PRIVATE PkgConfig::NetcdfC)
add_executable(netcdf_relinked_calls random_calls.cpp)
target_link_libraries(netcdf_relinked_calls PRIVATE millrace::netcdf PkgConfig::NetcdfC)
target_link_options(netcdf_relinked_calls PRIVATE LINKER:--no-as-needed)

pkg_check_modules(ParallelNetcdf REQUIRED IMPORTED_TARGET netcdf-mpi)
add_executable(netcdf_parallel_calls parallel_calls.cpp)
target_include_directories(netcdf_parallel_calls PRIVATE ${PROJECT_SOURCE_DIR})
pkg_get_variable(parallel_prefix netcdf-mpi prefix)  # Debian's flags lead to the serial library's headers
target_include_directories(netcdf_parallel_calls SYSTEM PRIVATE ${parallel_prefix}/include)
target_link_libraries(netcdf_parallel_calls PRIVATE PkgConfig::ParallelNetcdf MPI::MPI_CXX)

foreach(program pnetcdf_calls pnetcdf_habits)
  add_executable(${program} ${program}.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${program} PRIVATE PnetCDF::PnetCDF MPI::MPI_CXX)
endforeach()

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
set(environment BINARY_DIR=${PROJECT_BINARY_DIR}/bin MPIEXEC=${MPIEXEC_EXECUTABLE}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launch FAULTY_STORAGE=$<TARGET_FILE:faulty_storage>)
set(suites random_programs habits pnetcdf_habits storage)
if(MILLRACE_FORTRAN)
  pkg_check_modules(NetcdfFortran REQUIRED IMPORTED_TARGET netcdf-fortran)
  pkg_get_variable(modules netcdf-fortran includedir)
  add_executable(netcdf_fortran_model model.f90)
  target_compile_options(netcdf_fortran_model PRIVATE -I${modules})
  target_link_libraries(netcdf_fortran_model PRIVATE PkgConfig::NetcdfFortran)
  list(APPEND suites fortran)
endif()
foreach(suite IN LISTS suites)
  add_test(NAME netcdf.${suite} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(netcdf.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()
