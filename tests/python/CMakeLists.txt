if(NOT MILLRACE_PYTHON)
  return()
endif()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python MPIEXEC=${MPIEXEC_EXECUTABLE})
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  # ASan must be in the interpreter from its start, and finds the C++ library's `throw` only then.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment LD_PRELOAD=${runtime}:libstdc++.so.6)
endif()

foreach(suite values jobs read_ahead released)
  add_test(NAME python.${suite} COMMAND ${Python_EXECUTABLE} -B -W error:::millrace -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(python.${suite} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()
