file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(millrace_client OBJECT ${sources})
target_include_directories(millrace_client PUBLIC include)
target_link_libraries(millrace_client PUBLIC millrace_proto)

add_library(millrace SHARED)
add_library(millrace::millrace ALIAS millrace)
target_link_libraries(millrace PRIVATE millrace_client)
target_include_directories(millrace PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(millrace PUBLIC cxx_std_20)
target_link_options(millrace PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(millrace PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS millrace EXPORT millrace)
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/proto/include/ TYPE INCLUDE)

add_subdirectory(examples)
