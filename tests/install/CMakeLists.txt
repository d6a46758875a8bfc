# run.sh builds the model against an installation. This gives the linter its compile command.
add_library(installed_model OBJECT EXCLUDE_FROM_ALL model/model.cpp)
target_link_libraries(installed_model PRIVATE millrace MPI::MPI_CXX)

# The build's check of PnetCDF, on a header that names each release.
foreach(release 1.9.0 1.12.1 1.12.2)
  set(headers ${CMAKE_CURRENT_BINARY_DIR}/pnetcdf-${release})
  file(WRITE ${headers}/pnetcdf.h "#define PNETCDF_VERSION       \"${release}\"\n#define PNETCDF_VERSION_MAJOR 1\n")
  add_test(NAME install.pnetcdf-${release}
           COMMAND ${CMAKE_COMMAND} -DPnetCDF_HEADERS=${headers} -P ${PROJECT_SOURCE_DIR}/cmake/PnetCDFRelease.cmake)
endforeach()
set_tests_properties(install.pnetcdf-1.9.0 install.pnetcdf-1.12.1 PROPERTIES
  PASS_REGULAR_EXPRESSION "needs PnetCDF 1.12.2 or later")

if(MILLRACE_FORTRAN AND MPI_Fortran_FOUND AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
  add_test(NAME install.parallelio_directory COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_parallelio_directory
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment BINARY_DIR=${PROJECT_BINARY_DIR}/bin BUILD=${PROJECT_BINARY_DIR} CMAKE=${CMAKE_COMMAND}
      MPIEXEC=${MPIEXEC_EXECUTABLE} MPIFORT=${MPI_Fortran_COMPILER} PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launch)
  set_tests_properties(install.parallelio_directory PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endif()
