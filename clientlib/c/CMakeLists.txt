target_sources(millrace PRIVATE barrier.cpp connections.cpp contents.cpp handles.cpp streams.cpp)
target_include_directories(millrace PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
install(DIRECTORY include/ TYPE INCLUDE)
