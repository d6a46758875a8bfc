file(GLOB sources CONFIGURE_DEPENDS system/*.cpp)
add_library(millrace_system STATIC ${sources})
target_link_libraries(millrace_system PUBLIC millrace_proto MPI::MPI_CXX PRIVATE spdlog::spdlog)

add_subdirectory(codec)
add_subdirectory(storage)
add_subdirectory(doctor)

file(GLOB sources CONFIGURE_DEPENDS
     *.cpp telemetry/*.cpp transport/*.cpp rearrange/*.cpp regrid/*.cpp steps/*.cpp
     steps/files/*.cpp jobs/*.cpp
     sequencer/*.cpp local/*.cpp forecast/*.cpp)
add_library(millrace_server STATIC ${sources})
target_link_libraries(millrace_server
  PUBLIC millrace_proto
  PRIVATE millrace_storage nlohmann_json::nlohmann_json PkgConfig::Toml)
# toml++ is slow to parse and to optimise, so the files that use it are one unit of their own.
file(GLOB sources CONFIGURE_DEPENDS streams/*.cpp)
add_library(millrace_stream_file OBJECT ${sources})
target_link_libraries(millrace_stream_file PRIVATE millrace_system PkgConfig::Toml)
target_compile_options(millrace_stream_file PRIVATE -O0)
target_link_libraries(millrace_server PRIVATE millrace_stream_file)
set_source_files_properties(regrid/weighted_sums.cpp regrid/amendments.cpp
                            PROPERTIES COMPILE_OPTIONS "${MILLRACE_SUM_OPTIONS}")
