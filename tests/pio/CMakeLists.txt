add_executable(pio_model_c model.c)
target_link_libraries(pio_model_c PRIVATE millrace::pio MPI::MPI_C)
add_executable(pio_scripted_model scripted_model.cpp)
target_link_libraries(pio_scripted_model PRIVATE millrace::pio MPI::MPI_C)
target_compile_definitions(pio_scripted_model PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
set(suites c call_patterns renaming successive_systems)

if(MILLRACE_FORTRAN AND MPI_Fortran_FOUND)
  add_executable(pio_model_fortran model.f90)
  target_link_libraries(pio_model_fortran PRIVATE millrace::pio MPI::MPI_Fortran)
  list(APPEND suites fortran)
endif()

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
foreach(suite IN LISTS suites)
  add_test(NAME pio.${suite} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(pio.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "BINARY_DIR=${PROJECT_BINARY_DIR}/bin;MPIEXEC=${MPIEXEC_EXECUTABLE};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launch")
endforeach()
