find_package(GTest REQUIRED)
include(GoogleTest)

# Tests are long and run briefly: optimising them costs more than it saves.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()
