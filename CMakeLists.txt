cmake_minimum_required(VERSION 3.22)
project(millrace VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "I/O forwarding and aggregation for simulation codes")

include(CMakeDependentOption)
include(GNUInstallDirs)

option(MILLRACE_SERVER "Build the server and the millrace command, which need MPI, HDF5 and PnetCDF" ON)
cmake_dependent_option(MILLRACE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} MILLRACE_SERVER OFF)
option(MILLRACE_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Fortran.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Messages.cmake)

add_subdirectory(proto)
add_subdirectory(clientlib)
if(MILLRACE_SERVER)
  add_subdirectory(server)
  add_subdirectory(launch)
endif()

if(MILLRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
