# Static, so that only a program that passes a communicator needs MPI. Like its modules, it serves one compiler.
add_library(millrace_fortran STATIC
  attributes.f90 buffers.f90 communicators.f90 connections.f90 constants.f90 conventions.f90 decompositions.f90
  files.f90 joining.f90 millrace.f90 streams.f90 transfers.f90 variables.f90)
millrace_declare_in_fortran(millrace_fortran millrace_c_functions PREFIX c_ HEADERS ../c/include/millrace.h)
add_library(millrace::fortran ALIAS millrace_fortran)
target_link_libraries(millrace_fortran PUBLIC millrace)
target_include_directories(millrace_fortran PRIVATE arguments ${CMAKE_CURRENT_BINARY_DIR}/kinds)

# Writes the include file `name`, which repeats kinds/`name`.in for each kind that follows. buffers.f90 says why each
# kind has procedures of its own. In the template, @kind@ is such as real32, and @type@ is then real(real32).
function(repeat_for_kinds name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kinds/${name}.in)
  file(READ kinds/${name}.in template)
  set(copies "")
  foreach(kind IN LISTS ARGN)
    string(REGEX REPLACE "^int.*" "integer(${kind})" type ${kind})
    string(REGEX REPLACE "^real.*" "real(${kind})" type ${type})
    string(CONFIGURE "${template}\n" copy @ONLY)
    string(APPEND copies "${copy}")
  endforeach()
  file(CONFIGURE OUTPUT kinds/${name} CONTENT "${copies}" @ONLY)
endfunction()

set(numbers int8 int16 int32 int64 real32 real64)
repeat_for_kinds(attribute_numbers.inc ${numbers})
repeat_for_kinds(decompositions.inc int32 int64)
repeat_for_kinds(numbers.inc ${numbers})
repeat_for_kinds(stream_numbers.inc int32 real32 real64)
repeat_for_kinds(variable_generics.inc ${numbers} text)

set(modules ${CMAKE_CURRENT_BINARY_DIR}/modules)
set(installed_modules ${CMAKE_INSTALL_INCLUDEDIR}/millrace/fortran)
set_target_properties(millrace_fortran PROPERTIES EXPORT_NAME fortran Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(millrace_fortran PUBLIC
  $<BUILD_INTERFACE:${modules}> $<INSTALL_INTERFACE:${installed_modules}>)

if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  # gfortran counts assumed rank, which TS 29113 adds to Fortran 2008, under 2018. Several threads may each have a
  # connection, so no local variable may be static. Unoptimised, it takes an unallocated array's bounds for used.
  target_compile_options(millrace_fortran PRIVATE
    -std=f2018 -frecursive -Wall -Wno-maybe-uninitialized $<$<BOOL:${MILLRACE_WERROR}>:-Werror>)
endif()

install(TARGETS millrace_fortran EXPORT millrace)
install(DIRECTORY ${modules}/ DESTINATION ${installed_modules})
