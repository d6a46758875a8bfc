# A model's own build, in the one language that LANGUAGE names.
cmake_minimum_required(VERSION 3.22)
project(model ${LANGUAGE})

if(SOURCE MATCHES "^pio_")
  find_package(MPI REQUIRED)
  find_package(millrace 0.1 REQUIRED COMPONENTS pio)
  set(library millrace::pio MPI::MPI_${LANGUAGE})
elseif(LANGUAGE STREQUAL "Fortran")
  find_package(millrace 0.1 REQUIRED COMPONENTS fortran)
  set(library millrace::fortran)
else()
  find_package(millrace 0.1 REQUIRED)
  set(library millrace::millrace)
endif()

add_executable(model ${SOURCE})
target_link_libraries(model PRIVATE ${library})
