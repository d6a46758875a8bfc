set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/envelope.pb.cc ${generated}/envelope.pb.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I ${CMAKE_CURRENT_SOURCE_DIR}/wire envelope.proto
  DEPENDS wire/envelope.proto)
set_source_files_properties(${generated}/envelope.pb.cc PROPERTIES COMPILE_OPTIONS -w)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(millrace_proto STATIC ${sources} ${generated}/envelope.pb.cc)
target_include_directories(millrace_proto PUBLIC ${PROJECT_SOURCE_DIR} include)
target_include_directories(millrace_proto SYSTEM PRIVATE ${generated})
target_link_libraries(millrace_proto
  PUBLIC PkgConfig::ZeroMQ Threads::Threads
  PRIVATE PkgConfig::Sodium PkgConfig::Utf8proc protobuf::libprotobuf-lite nlohmann_json::nlohmann_json)
set_source_files_properties(model/elements.cpp model/selection.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
