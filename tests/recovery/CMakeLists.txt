# Killed aggregators, damaged input and odd files.
add_library(kill_shim MODULE kill_shim.c)
target_link_libraries(kill_shim PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(kill_shim PRIVATE -fno-sanitize=all)  # it is preloaded into mpiexec too
target_link_options(kill_shim PRIVATE -fno-sanitize=all)
set_target_properties(kill_shim PROPERTIES C_VISIBILITY_PRESET default)

find_program(MILLRACE_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)
set(environment
    BINARY_DIR=${PROJECT_BINARY_DIR}/bin KILL_SHIM=$<TARGET_FILE:kill_shim> STORAGE_WORKER=$<TARGET_FILE:netcdf4_storage_worker>
    SITE_SHIM=$<TARGET_FILE:site_shim> "MPIEXEC=${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG}"
    PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/tests/launch:${PROJECT_SOURCE_DIR}/tests/netcdf4:${PROJECT_SOURCE_DIR}/tests/clusters
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_odls_base_sigkill_timeout=0)

set(suites kills)
# Their models are written in Python, whose interpreter has no sanitizer's runtime.
if(MILLRACE_PYTHON AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  list(APPEND suites journal damage odd_files unfinished access readers)
endif()
foreach(suite IN LISTS suites)
  add_test(NAME recovery.${suite} COMMAND ${MILLRACE_TEST_PYTHON} -B -m unittest -v test_${suite}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(recovery.${suite} PROPERTIES TIMEOUT 3600 ENVIRONMENT "${environment}")
endforeach()
