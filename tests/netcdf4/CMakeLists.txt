# The system's own comes first: that is where packages of h5py and netCDF4 go.
find_program(MILLRACE_READERS_PYTHON python3 HINTS /usr/bin REQUIRED DOC "A Python that has h5py and netCDF4")

add_executable(netcdf4_storage_worker storage_worker.cpp)
target_link_libraries(netcdf4_storage_worker PRIVATE millrace_storage nlohmann_json::nlohmann_json)

set(environment
    "STORAGE_WORKER=$<TARGET_FILE:netcdf4_storage_worker>"
    "MPIEXEC=${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG}"
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none PYTHONDONTWRITEBYTECODE=1)

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REPLACE "test_" "netcdf4." name ${name})
  add_test(NAME ${name} COMMAND ${MILLRACE_READERS_PYTHON} ${script} -v)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300 PROCESSORS 2)
endforeach()
