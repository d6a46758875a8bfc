if(NOT MILLRACE_PYTHON)
  return()
endif()

foreach(suite values jobs)
  add_test(NAME python.${suite} COMMAND ${Python_EXECUTABLE} -B -W error:::millrace -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${suite} PROPERTIES
    TIMEOUT 300 ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;MPIEXEC=${MPIEXEC_EXECUTABLE}")
endforeach()
