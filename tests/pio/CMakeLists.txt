add_executable(pio_model_c model.c)
target_link_libraries(pio_model_c PRIVATE millrace::pio MPI::MPI_C)
set(languages c)

if(MILLRACE_FORTRAN AND MPI_Fortran_FOUND)
  add_executable(pio_model_fortran model.f90)
  target_link_libraries(pio_model_fortran PRIVATE millrace::pio MPI::MPI_Fortran)
  list(APPEND languages fortran)
endif()

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
foreach(language IN LISTS languages)
  add_test(NAME pio.${language} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${language}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(pio.${language} PROPERTIES TIMEOUT 300 ENVIRONMENT
    "BINARY_DIR=${PROJECT_BINARY_DIR}/bin;MPIEXEC=${MPIEXEC_EXECUTABLE};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launch")
endforeach()
