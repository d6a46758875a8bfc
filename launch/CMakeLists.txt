file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(millrace_launch STATIC ${sources})
target_include_directories(millrace_launch PUBLIC ${PROJECT_SOURCE_DIR}/clientlib/include)
target_link_libraries(millrace_launch
  PUBLIC millrace_proto
  PRIVATE CLI11::CLI11 PkgConfig::Toml nlohmann_json::nlohmann_json Threads::Threads)
set_source_files_properties(supervise/sidecar.cpp PROPERTIES COMPILE_DEFINITIONS MILLRACE_MPIEXEC="${MPIEXEC_EXECUTABLE}")
set_source_files_properties(cli/command.cpp PROPERTIES COMPILE_DEFINITIONS MILLRACE_VERSION="${PROJECT_VERSION}")

# These run once, on a few lines of text, and their libraries are slow to optimise.
set_source_files_properties(cli/command.cpp cli/settings_file.cpp tools/bench/report.cpp tools/plan/plan.cpp
                            PROPERTIES COMPILE_OPTIONS -O0)

target_link_libraries(millrace_launch PUBLIC millrace PRIVATE millrace_server millrace_doctor)
add_executable(millrace_command main.cpp)
set_target_properties(millrace_command PROPERTIES OUTPUT_NAME millrace)
target_link_libraries(millrace_command PRIVATE millrace_launch)
if(TARGET millrace_intercept)
  add_dependencies(millrace_command millrace_intercept)
endif()
install(TARGETS millrace_command)
