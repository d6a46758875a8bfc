# A model's own build, in the one language that LANGUAGE names.
cmake_minimum_required(VERSION 3.22)
project(model ${LANGUAGE})

if(LANGUAGE STREQUAL "Fortran")
  find_package(millrace 0.1 REQUIRED COMPONENTS fortran)
  set(library millrace::fortran)
else()
  find_package(millrace 0.1 REQUIRED)
  set(library millrace::millrace)
endif()

add_executable(model ${SOURCE})
target_link_libraries(model PRIVATE ${library})
