# Linked ahead of the C library, it has the effect of LD_PRELOAD.
add_library(storage_fault_shim SHARED fault_shim.cpp)
target_link_libraries(storage_fault_shim PRIVATE ${CMAKE_DL_LIBS})

add_executable(storage_tests main.cpp fixture.cpp calls_test.cpp faults_test.cpp opening_test.cpp parts_test.cpp
               paths_test.cpp values_test.cpp)
target_link_libraries(storage_tests PRIVATE millrace_storage storage_fault_shim GTest::gtest)

add_executable(storage_speed EXCLUDE_FROM_ALL speed.cpp)
target_link_libraries(storage_speed PRIVATE millrace_storage)

set(any_machine OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo)

# Further arguments are environment variables.
function(add_storage_test name ranks filter)
  add_test(NAME storage.${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
           $<TARGET_FILE:storage_tests> --gtest_filter=${filter})
  set_tests_properties(storage.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${any_machine};${ARGN}"
                       PASS_REGULAR_EXPRESSION "Every rank passed" FAIL_REGULAR_EXPRESSION "Sanitizer")
endfunction()

add_storage_test(contract_1 1 "-*Sweep*")
add_storage_test(contract_3 3 "Contract/*-*Sweep*")
add_storage_test(sweep_1 1 "*Sweep*")
add_storage_test(sweep_3 3 "*Sweep*")
add_storage_test(ompio_3 3 "*Stores*/cdf5:*Stores*/netcdf4:*Faults*:*OddCharacters*" OMPI_MCA_io=ompio)
add_storage_test(ompio_sweep_1 1 "*Sweep*/cdf5" OMPI_MCA_io=ompio)
