add_executable(pio_model_c model.c)
target_link_libraries(pio_model_c PRIVATE millrace::pio MPI::MPI_C)
add_executable(pio_scripted_model scripted_model.cpp)
target_link_libraries(pio_scripted_model PRIVATE millrace::pio MPI::MPI_C)
target_compile_definitions(pio_scripted_model PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
add_executable(pio_guarded_model_c guarded_model.c bare_calls.c)
target_link_libraries(pio_guarded_model_c PRIVATE millrace::pio MPI::MPI_C Threads::Threads)

# The same model in a library, so that the C library is loaded before Millrace's.
add_library(pio_model_library SHARED guarded_model.c)
target_link_libraries(pio_model_library PRIVATE millrace::pio MPI::MPI_C Threads::Threads)
add_executable(pio_unguarded_model bare_calls.c)
target_link_libraries(pio_unguarded_model PRIVATE pio_model_library)
set_target_properties(pio_guarded_model_c pio_model_library pio_unguarded_model PROPERTIES
  UNITY_BUILD OFF C_VISIBILITY_PRESET default ENABLE_EXPORTS ON)
add_dependencies(pio_guarded_model_c faulty_storage)

set(suites c call_patterns renaming successive_systems background killed_jobs)

if(MILLRACE_FORTRAN AND MPI_Fortran_FOUND)
  add_executable(pio_model_fortran model.f90)
  target_link_libraries(pio_model_fortran PRIVATE millrace::pio MPI::MPI_Fortran)
  add_executable(pio_guarded_model_fortran guarded_model.f90 bare_calls.c)
  target_link_libraries(pio_guarded_model_fortran PRIVATE millrace::pio MPI::MPI_Fortran)
  list(APPEND suites fortran background_fortran)
endif()

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
set(environment BINARY_DIR=${PROJECT_BINARY_DIR}/bin MPIEXEC=${MPIEXEC_EXECUTABLE}
    PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/launch FAULTY_STORAGE=$<TARGET_FILE:faulty_storage>)
foreach(suite IN LISTS suites)
  add_test(NAME pio.${suite} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(pio.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()
