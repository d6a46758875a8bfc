find_package(GTest REQUIRED)
include(GoogleTest)

# Tests are long and run briefly: optimising them costs more than it saves.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  # ASan must be in a Python interpreter from its start, and finds the C++ library's `throw` only then.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(MILLRACE_PYTHON_PRELOAD LD_PRELOAD=${runtime}:libstdc++.so.6)
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()
