add_executable(fault_test_rank rank.cpp)
target_link_libraries(fault_test_rank PRIVATE millrace_harness)

# It is preloaded into mpirun too, which has no sanitizer's runtime.
add_library(faulty_storage MODULE faulty_storage.cpp)
target_link_libraries(faulty_storage PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(faulty_storage PRIVATE -fno-sanitize=all)
target_link_options(faulty_storage PRIVATE -fno-sanitize=all)

add_executable(fault_tests admission_test.cpp processes_test.cpp relay.cpp service_test.cpp storage_test.cpp sweep_test.cpp
  ${PROJECT_SOURCE_DIR}/server/transport/admissions.cpp ${PROJECT_SOURCE_DIR}/server/transport/listener.cpp)
target_link_libraries(fault_tests PRIVATE millrace_judge GTest::gtest_main)
target_compile_definitions(fault_tests PRIVATE
  TEST_RANK="$<TARGET_FILE:fault_test_rank>" FAULTY_STORAGE="$<TARGET_FILE:faulty_storage>")
add_dependencies(fault_tests fault_test_rank faulty_storage)

add_test(NAME faults.processes COMMAND fault_tests --gtest_filter=-Admission.*:Service.*:Storage.*:Sweep.*)
add_test(NAME faults.service COMMAND fault_tests --gtest_filter=Admission.*:Service.*)
add_test(NAME faults.storage COMMAND fault_tests --gtest_filter=Storage.*)
add_test(NAME faults.sweep COMMAND fault_tests --gtest_filter=Sweep.*)
set_tests_properties(faults.processes faults.service faults.storage faults.sweep PROPERTIES TIMEOUT 600)
