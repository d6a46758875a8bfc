millrace_add_messages(millrace_wire wire/calls.proto wire/envelope.proto wire/messages.proto
  wire/streams.proto wire/values.proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(millrace_proto STATIC ${sources})
target_include_directories(millrace_proto PUBLIC ${PROJECT_SOURCE_DIR} include)
target_link_libraries(millrace_proto
  PUBLIC millrace_wire PkgConfig::ZeroMQ Threads::Threads
  PRIVATE PkgConfig::Sodium PkgConfig::Utf8proc nlohmann_json::nlohmann_json)
set_source_files_properties(model/elements.cpp model/selection.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
