if(NOT MILLRACE_PYTHON)
  return()
endif()

add_executable(streams_c model.c)
target_link_libraries(streams_c PRIVATE millrace::millrace)
set_target_properties(streams_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
if(MILLRACE_FORTRAN)
  add_executable(streams_fortran model.f90)
  target_link_libraries(streams_fortran PRIVATE millrace::fortran)
endif()

set(environment BINARY_DIR=${PROJECT_BINARY_DIR}/bin MPIEXEC=${MPIEXEC_EXECUTABLE} FORTRAN=${MILLRACE_FORTRAN}
    KILL_SHIM=$<TARGET_FILE:kill_shim>
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/launch:${PROJECT_SOURCE_DIR}/tests/pio)
foreach(suite statistics values calendars restarts campaigns random_campaigns mistakes languages file_rules regridding
              source_grids levels places descriptions)
  add_test(NAME streams.${suite} COMMAND ${Python_EXECUTABLE} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(streams.${suite} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment};${MILLRACE_PYTHON_PRELOAD}")
endforeach()
