pkg_check_modules(NetcdfC REQUIRED IMPORTED_TARGET netcdf)

# The server's library would bring a second HDF5 into a process that has netCDF-C's.
add_library(millrace_harness STATIC harness/process.cpp harness/ranks.cpp harness/server.cpp
                                    ${PROJECT_SOURCE_DIR}/server/admin.cpp)
target_include_directories(millrace_harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(millrace_harness PUBLIC millrace millrace_proto Threads::Threads nlohmann_json::nlohmann_json)
target_compile_definitions(millrace_harness
  PUBLIC MILLRACE_COMMAND="$<TARGET_FILE:millrace_command>"
  PRIVATE MPIEXEC="${MPIEXEC_EXECUTABLE}")
add_dependencies(millrace_harness millrace_command)

add_library(millrace_judge STATIC harness/judge.cpp)
target_link_libraries(millrace_judge PUBLIC millrace_harness PkgConfig::NetcdfC GTest::gtest)

add_executable(integration_tests accesses_test.cpp batches_test.cpp examples_test.cpp files_test.cpp jobs_test.cpp maps_test.cpp property_test.cpp
                                 outside_changes_test.cpp read_ahead_test.cpp reopening_test.cpp resident_files_test.cpp scenario.cpp shared_staging_test.cpp values_test.cpp)
target_link_libraries(integration_tests PRIVATE millrace_judge GTest::gtest_main)
target_compile_definitions(integration_tests PRIVATE EXAMPLES="$<TARGET_FILE_DIR:shallow_water>"
                                                     SITE_SHIM="$<TARGET_FILE:site_shim>")
add_dependencies(integration_tests minimal shallow_water site_shim)

# Tests share servers within a process, so ctest runs a few groups of them. The last is whatever is left.
set(maps "Maps.*:Balance.*:LargeIndices.*")
set(files "Files.*:Libraries.*:Definitions.*")
set(property "Property.*")
set(rest "-${maps}:${files}:${property}")
foreach(group maps files property rest)
  add_test(NAME integration.${group} COMMAND integration_tests --gtest_filter=${${group}})
  set_tests_properties(integration.${group} PROPERTIES TIMEOUT 600)
endforeach()
