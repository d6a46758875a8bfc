# Built only on request, and linked only under the `fuzz` preset. Other builds still give them compile commands.
function(add_fuzzer name)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp ${ARGN})
    target_compile_options(fuzz_${name} PRIVATE -O1)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  endif()
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/clientlib/include)
  target_link_libraries(fuzz_${name} PRIVATE millrace_proto)
endfunction()

add_fuzzer(messages)
add_fuzzer(text_map launch/tools/maps/map.cpp launch/tools/maps/text_form.cpp)
add_fuzzer(netcdf_map launch/tools/maps/map.cpp launch/tools/maps/netcdf_forms.cpp clientlib/core/values.cpp)
# The writer of these files is never called, and the client library that it needs is left out.
target_link_options(fuzz_netcdf_map PRIVATE LINKER:--unresolved-symbols=ignore-in-object-files)
