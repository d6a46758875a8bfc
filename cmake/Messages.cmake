# Makes a static library of the code that protoc generates from .proto files. Their imports and their headers are
# named from the top of the source tree: "proto/wire/values.proto", "proto/wire/values.pb.h".
function(millrace_add_messages library)
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_library(${library} STATIC)
  foreach(file IN LISTS ARGN)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    string(REGEX REPLACE "proto$" "pb" stem ${generated}/${path})
    # Before release 3.15, `optional` needs the flag.
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
      COMMAND protobuf::protoc --experimental_allow_proto3_optional --cpp_out=${generated} ${path})
    target_sources(${library} PRIVATE ${stem}.cc)
  endforeach()
  set_target_properties(${library} PROPERTIES UNITY_BUILD OFF)
  target_compile_options(${library} PRIVATE -w -O1)
  target_include_directories(${library} SYSTEM PUBLIC ${generated})
  target_link_libraries(${library} PUBLIC protobuf::libprotobuf-lite)
endfunction()
