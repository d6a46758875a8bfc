# The parts of the core that need no socket and no MPI, compiled a second time with sanitizers. Unoptimised and
# as one unit, that takes a fraction of their first compilation. The rest comes from the product's libraries.
set(pure
  proto/base/arena.cpp proto/base/byte_order.cpp proto/resident/spans.cpp proto/wire/calls.cpp proto/model/elements.cpp proto/net/reliable_link.cpp proto/model/names.cpp proto/model/selection.cpp
  proto/model/shape.cpp proto/model/shares.cpp proto/wire/checks.cpp proto/wire/codec.cpp
  proto/wire/streams.cpp proto/wire/values.cpp
  proto/wire/messages.cpp clientlib/core/maps.cpp clientlib/core/connection/open_reads.cpp clientlib/core/connection/outbox.cpp
  clientlib/core/connection/piece_queue.cpp clientlib/core/connection/staging.cpp clientlib/core/reading/read_cache.cpp
  clientlib/core/reading/read_order.cpp server/aggregator.cpp server/sequencer/access_merging.cpp
  server/jobs/access_queue.cpp server/transport/aggregator_tree.cpp server/jobs/block_table.cpp server/sequencer/budget.cpp
  server/jobs/call_log.cpp server/jobs/job.cpp server/jobs/rank_link.cpp server/sequencer/schedule.cpp
  server/sequencer/sequencer.cpp server/rearrange/block.cpp server/rearrange/overlaps.cpp server/rearrange/route.cpp
  server/rearrange/writers.cpp server/jobs/close_log.cpp server/jobs/pending_closes.cpp server/sequencer/close_order.cpp
  server/steps/shared_flushes.cpp server/aggregator_local.cpp server/local/local_jobs.cpp
  server/telemetry/job_history.cpp server/transport/connection_table.cpp)
list(TRANSFORM pure PREPEND ${PROJECT_SOURCE_DIR}/)

add_library(unit_core STATIC ${pure})
set_target_properties(unit_core PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(unit_core PUBLIC ${PROJECT_SOURCE_DIR}/clientlib/include)
target_link_libraries(unit_core PUBLIC millrace_proto PRIVATE PkgConfig::Utf8proc)
# The product's library holds these parts too, in one object with the rest. The first definition is taken.
target_link_options(unit_core INTERFACE LINKER:--allow-multiple-definition)

include(CheckLinkerFlag)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
check_linker_flag(CXX ${sanitizers} MILLRACE_HAS_SANITIZERS)
if(MILLRACE_HAS_SANITIZERS AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_compile_options(unit_core PRIVATE ${sanitizers} -fno-sanitize-recover=all -g1)
  target_compile_definitions(unit_core PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(unit_core INTERFACE ${sanitizers})
endif()

add_library(unit_maps OBJECT maps.cpp)
target_link_libraries(unit_maps PUBLIC millrace_proto)

add_executable(unit_tests fingerprints_test.cpp flushes_test.cpp placement_test.cpp reading_test.cpp scale_test.cpp
  spans_test.cpp values_test.cpp wire_test.cpp ${PROJECT_SOURCE_DIR}/server/storage/hdf5/geometry/wire_catalog.cpp)
target_link_libraries(unit_tests PRIVATE unit_maps unit_core millrace_storage_messages GTest::gtest_main)
add_test(NAME unit.properties COMMAND unit_tests)

file(GLOB actors CONFIGURE_DEPENDS simulation/*.cpp)
add_library(simulation_actors OBJECT ${actors})
target_include_directories(simulation_actors PRIVATE ${PROJECT_SOURCE_DIR}/clientlib/include)
target_link_libraries(simulation_actors PUBLIC millrace_proto)
target_compile_options(simulation_actors PRIVATE -O1)  # five times as many seeds a second

add_executable(simulation)
target_link_libraries(simulation PRIVATE simulation_actors unit_maps millrace_client millrace_server)
add_test(NAME unit.simulation COMMAND simulation)

add_executable(simulation_sanitized)
target_link_libraries(simulation_sanitized PRIVATE simulation_actors unit_maps unit_core)
add_test(NAME unit.simulation_sanitized COMMAND simulation_sanitized 100 1000)

add_executable(scale scale/main.cpp scale/meter.cpp scale/model_rank.cpp scale/own_files.cpp scale/steps.cpp
  simulation/node.cpp)
target_link_libraries(scale PRIVATE unit_maps millrace_client millrace_server millrace_system)
target_compile_options(scale PRIVATE -O1)
add_test(NAME unit.scale COMMAND scale 30 90)

set_tests_properties(unit.scale unit.properties unit.simulation unit.simulation_sanitized PROPERTIES TIMEOUT 300)
