cmake_minimum_required(VERSION 3.22)
project(millrace VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "I/O forwarding and aggregation for simulation codes")

option(MILLRACE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(MILLRACE_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(proto)
add_subdirectory(clientlib)
add_subdirectory(server)
add_subdirectory(launch)

if(MILLRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
