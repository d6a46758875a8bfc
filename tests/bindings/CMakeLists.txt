add_executable(c_client client.c)
target_link_libraries(c_client PRIVATE millrace::millrace)
set_target_properties(c_client PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_client PRIVATE -O0 -pedantic)
set(suites c declarations)

if(MILLRACE_FORTRAN)
  add_executable(fortran_client client.f90)
  target_link_libraries(fortran_client PRIVATE millrace::fortran MPI::MPI_Fortran)
  target_compile_options(fortran_client PRIVATE -O0)
  list(APPEND suites fortran)
endif()

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
foreach(suite IN LISTS suites)
  add_test(NAME bindings.${suite} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(bindings.${suite} PROPERTIES
    TIMEOUT 300
    ENVIRONMENT "CMAKE=${CMAKE_COMMAND};BINARY_DIR=${PROJECT_BINARY_DIR}/bin;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launch")
endforeach()
