set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/journal.pb.cc ${generated}/journal.pb.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I ${CMAKE_CURRENT_SOURCE_DIR}/journal journal.proto
  DEPENDS journal/journal.proto)
set_source_files_properties(${generated}/journal.pb.cc PROPERTIES COMPILE_OPTIONS -w)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(millrace_storage STATIC ${sources} ${generated}/journal.pb.cc)
target_include_directories(millrace_storage SYSTEM PRIVATE ${generated})
target_link_libraries(millrace_storage
  PUBLIC millrace_system
  PRIVATE millrace_codec PnetCDF::PnetCDF HDF5::HDF5 PkgConfig::Libdeflate protobuf::libprotobuf-lite ${CMAKE_DL_LIBS})
