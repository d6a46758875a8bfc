add_executable(launch_test settings_test.cpp maps_test.cpp telemetry_test.cpp)
target_link_libraries(launch_test PRIVATE millrace_launch millrace_server GTest::gtest_main)
add_test(NAME launch.parts COMMAND launch_test)
set_tests_properties(launch.parts PROPERTIES TIMEOUT 60)

# The command as a user meets it. netCDF-C, through the system's Python, judges the files.
find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
foreach(suite run batch bench copy overwriting decomp plan doctor e3sm ncarg names)
  add_test(NAME launch.${suite} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(launch.${suite} PROPERTIES TIMEOUT 900 ENVIRONMENT BINARY_DIR=${PROJECT_BINARY_DIR}/bin)
endforeach()

add_test(NAME launch.networks COMMAND ${MILLRACE_TEST_PYTHON} -B test_networks.py
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(launch.networks PROPERTIES
  TIMEOUT 900 SKIP_RETURN_CODE 77 ENVIRONMENT BINARY_DIR=${PROJECT_BINARY_DIR}/bin)

# The page is for Debian's own Python and MPI.
if(Python_EXECUTABLE STREQUAL /usr/bin/python3 AND MPIEXEC_EXECUTABLE MATCHES ^/usr/bin/ AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  add_test(NAME launch.getting_started COMMAND ${Python_EXECUTABLE} -B -m unittest -v test_getting_started
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(launch.getting_started PROPERTIES TIMEOUT 600 ENVIRONMENT BINARY_DIR=${PROJECT_BINARY_DIR}/bin)
endif()

# Its models are written in Python.
if(MILLRACE_PYTHON)
  add_test(NAME launch.monitoring COMMAND ${Python_EXECUTABLE} -B -m unittest -v test_monitoring
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(launch.monitoring PROPERTIES
    TIMEOUT 900 ENVIRONMENT "BINARY_DIR=${PROJECT_BINARY_DIR}/bin;PYTHONPATH=${PROJECT_BINARY_DIR}/python")
endif()
