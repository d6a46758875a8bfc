include(CheckLanguage)
include(${CMAKE_CURRENT_LIST_DIR}/FortranOverloads.cmake)

check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  set(has_fortran ON)
else()
  set(has_fortran OFF)
  unset(CMAKE_Fortran_COMPILER CACHE)  # so that one installed later is found
endif()
option(MILLRACE_FORTRAN "Build the Fortran modules" ${has_fortran})

if(MILLRACE_FORTRAN)
  if(NOT has_fortran)
    message(FATAL_ERROR "MILLRACE_FORTRAN needs a Fortran compiler: install gfortran, or name another in FC.")
  endif()
  enable_language(Fortran)
endif()

# Adds to `target` a module that declares what the C HEADERS do. FortranDeclarations.cmake has the rules.
function(millrace_declare_in_fortran target module)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "PREFIX;EXCEPT" HEADERS)
  set(script ${PROJECT_SOURCE_DIR}/cmake/FortranDeclarations.cmake)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${module}.f90)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} "-DHEADERS=${given_HEADERS}" -DPREFIX=${given_PREFIX}
            "-DEXCEPT=${given_EXCEPT}" -P ${script}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} DEPENDS ${script} ${given_HEADERS} VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
