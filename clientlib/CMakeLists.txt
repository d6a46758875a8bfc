file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp)
add_library(millrace_client OBJECT ${sources})
target_include_directories(millrace_client PUBLIC include)
target_link_libraries(millrace_client PUBLIC millrace_proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS streams/*.cpp)
add_library(millrace_streams OBJECT ${sources})
target_link_libraries(millrace_streams PUBLIC millrace_client)
target_compile_definitions(millrace_streams PRIVATE MILLRACE_RELEASE="${PROJECT_VERSION}")
set_source_files_properties(streams/accumulator.cpp streams/levels/columns.cpp streams/levels/interpolation.cpp
  streams/levels/remapping.cpp PROPERTIES COMPILE_OPTIONS "${MILLRACE_SUM_OPTIONS}")

add_library(millrace_guard OBJECT guard/background.cpp guard/exempt_paths.cpp guard/guard.cpp guard/known_server.cpp)
target_link_libraries(millrace_guard PUBLIC millrace_client)

# Each library that replaces another's interface holds this part itself: see guard/c_library.hpp.
add_library(millrace_guarded_calls OBJECT guard/c_library.cpp)
target_include_directories(millrace_guarded_calls PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/proto/include)

add_library(millrace SHARED)
add_library(millrace::millrace ALIAS millrace)
target_link_libraries(millrace PRIVATE millrace_client millrace_guard millrace_streams)
target_include_directories(millrace PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(millrace PUBLIC cxx_std_20)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# It is never unloaded, because it has a handler that runs at exit.
target_link_options(millrace PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:--version-script=${exports})
set_target_properties(millrace PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
install(TARGETS millrace EXPORT millrace)
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/proto/include/ TYPE INCLUDE)

add_subdirectory(c)
if(MILLRACE_FORTRAN)
  add_subdirectory(fortran)
endif()
if(TARGET MPI::MPI_C)
  add_subdirectory(pio)
endif()
add_subdirectory(netcdf)
add_subdirectory(examples)
add_subdirectory(python)
