add_library(millrace_team STATIC team.cpp)
target_link_libraries(millrace_team PUBLIC millrace_proto MPI::MPI_CXX)

add_subdirectory(storage)
