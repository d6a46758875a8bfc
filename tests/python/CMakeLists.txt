if(NOT MILLRACE_PYTHON)
  return()
endif()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python MPIEXEC=${MPIEXEC_EXECUTABLE} ${MILLRACE_PYTHON_PRELOAD})

foreach(suite values limits jobs read_ahead regions released)
  add_test(NAME python.${suite} COMMAND ${Python_EXECUTABLE} -B -W error:::millrace -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()
