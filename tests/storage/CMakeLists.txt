# Linked ahead of the C library, it has the effect of LD_PRELOAD.
add_library(storage_fault_shim SHARED fault_shim.cpp)
target_link_libraries(storage_fault_shim PRIVATE ${CMAKE_DL_LIBS})

add_executable(storage_tests fixture.cpp calls_test.cpp contents_test.cpp paths_test.cpp)
target_link_libraries(storage_tests PRIVATE millrace_storage storage_fault_shim GTest::gtest)

set(any_machine OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_hwloc_base_binding_policy=none
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo)

# Further arguments are environment variables.
function(add_storage_test name ranks filter)
  add_test(NAME storage.${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
           $<TARGET_FILE:storage_tests> --gtest_filter=${filter})
  set_tests_properties(storage.${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${any_machine};${ARGN}"
                       PASS_REGULAR_EXPRESSION "Every rank passed" FAIL_REGULAR_EXPRESSION "Sanitizer")
endfunction()

# A choice that takes every case through each library. Without a filter, the program runs every combination.
add_storage_test(contract_1 1 "*-*/cdf2:*Stores*/cdf1:*Opening*/cdf1:*Sweep.Appending*:*EveryByte*/cdf1")
add_storage_test(contract_3 3 "Contract/*-*Sweep*:*EveryByte*/cdf2:*EveryByte*/cdf5")
add_storage_test(sweep_3 3 "*Sweep*")
add_storage_test(ompio_3 3 "*Stores*/cdf5:*Stores*/netcdf4:*Faults*:*OddCharacters*:*Sweep.Creating*-*Random*"
                 OMPI_MCA_io=ompio)
