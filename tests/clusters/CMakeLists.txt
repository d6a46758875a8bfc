# What differs between one machine and a cluster: caches, launchers and storage targets.
add_library(site_shim MODULE site_shim.c)
target_link_libraries(site_shim PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(site_shim PROPERTIES C_VISIBILITY_PRESET default)

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
set(environment BINARY_DIR=${PROJECT_BINARY_DIR}/bin SITE_SHIM=$<TARGET_FILE:site_shim> MPIEXEC=${MPIEXEC_EXECUTABLE}
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/launch)
set(unittest ${MILLRACE_TEST_PYTHON} -B -m unittest -v)

function(add_cluster_test name)
  add_test(NAME clusters.${name} COMMAND ${ARGN} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(clusters.${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()

# Their models are written in Python, whose interpreter has no sanitizer's runtime.
if(MILLRACE_PYTHON AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_cluster_test(launchers ${unittest} test_launchers)
  add_cluster_test(sites ${unittest} test_sites)
  foreach(kind glusterfs moosefs)
    add_cluster_test(${kind} ${CMAKE_CURRENT_SOURCE_DIR}/on_file_system.py ${kind} ${CMAKE_CURRENT_SOURCE_DIR}/suites.sh short)
  endforeach()
endif()
