# Run by hand: it takes a minute, and its figures depend on the machine.
add_executable(footprint footprint.cpp)
target_link_libraries(footprint PRIVATE millrace_harness)
