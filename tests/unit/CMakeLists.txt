# The parts of the core that need no socket and no MPI, compiled a second time with sanitizers. Unoptimised and
# as one unit, that takes a fraction of their first compilation. The rest comes from the product's libraries.
set(pure
  proto/arena.cpp proto/calls.cpp proto/elements.cpp proto/link.cpp proto/names.cpp proto/selection.cpp
  proto/shape.cpp proto/shares.cpp proto/wire/decode.cpp proto/wire/encode.cpp proto/wire/requests.cpp
  proto/wire/schemas.cpp clientlib/src/maps.cpp server/jobs/budget.cpp server/rearrange/route.cpp
  server/rearrange/writers.cpp)
list(TRANSFORM pure PREPEND ${PROJECT_SOURCE_DIR}/)

add_library(unit_core STATIC ${pure})
set_target_properties(unit_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(unit_core PUBLIC ${PROJECT_SOURCE_DIR}/clientlib/include)
target_include_directories(unit_core SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/proto/generated)
target_link_libraries(unit_core PUBLIC millrace_proto PRIVATE PkgConfig::Utf8proc protobuf::libprotobuf-lite)
# In one unit, the private names of one file would shadow those of another.
target_compile_options(unit_core PRIVATE -w)

include(CheckLinkerFlag)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
check_linker_flag(CXX ${sanitizers} MILLRACE_HAS_SANITIZERS)
if(MILLRACE_HAS_SANITIZERS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_options(unit_core PRIVATE ${sanitizers} -fno-sanitize-recover=all -g1)
  target_compile_definitions(unit_core PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(unit_core INTERFACE ${sanitizers})
endif()

add_executable(unit_tests maps.cpp placement_test.cpp values_test.cpp wire_test.cpp)
target_link_libraries(unit_tests PRIVATE unit_core GTest::gtest_main)
add_test(NAME unit.properties COMMAND unit_tests)
set_tests_properties(unit.properties PROPERTIES TIMEOUT 120)
