add_library(millrace_team STATIC system/fork_server.cpp system/mpi_start.cpp team.cpp telemetry/timeline.cpp)
target_link_libraries(millrace_team PUBLIC millrace_proto MPI::MPI_CXX)

add_subdirectory(codec)
add_subdirectory(storage)
add_subdirectory(doctor)

file(GLOB sources CONFIGURE_DEPENDS jobs/*.cpp rearrange/*.cpp steps/*.cpp telemetry/*.cpp transport/*.cpp)
list(FILTER sources EXCLUDE REGEX "/timeline\\.cpp$")
add_library(millrace_server STATIC admin.cpp aggregator.cpp network_loop.cpp serve.cpp ${sources})
target_link_libraries(millrace_server
  PUBLIC millrace_proto
  PRIVATE millrace_storage spdlog::spdlog nlohmann_json::nlohmann_json)
