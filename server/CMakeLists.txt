file(GLOB sources CONFIGURE_DEPENDS system/*.cpp)
add_library(millrace_system STATIC ${sources})
target_link_libraries(millrace_system PUBLIC millrace_proto MPI::MPI_CXX PRIVATE spdlog::spdlog)

add_subdirectory(codec)
add_subdirectory(storage)
add_subdirectory(doctor)

file(GLOB sources CONFIGURE_DEPENDS
     *.cpp telemetry/*.cpp transport/*.cpp rearrange/*.cpp regrid/*.cpp streams/*.cpp steps/*.cpp
     steps/files/*.cpp jobs/*.cpp
     sequencer/*.cpp local/*.cpp forecast/*.cpp)
add_library(millrace_server STATIC ${sources})
target_link_libraries(millrace_server
  PUBLIC millrace_proto
  PRIVATE millrace_storage nlohmann_json::nlohmann_json PkgConfig::Toml)
set_source_files_properties(streams/stream_file.cpp PROPERTIES COMPILE_OPTIONS -O0)  # toml++ is slow to optimise
set_source_files_properties(regrid/weighted_sums.cpp regrid/amendments.cpp
                            PROPERTIES COMPILE_OPTIONS "${MILLRACE_SUM_OPTIONS}")
