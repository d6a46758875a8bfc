file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(millrace_storage STATIC ${sources})
target_link_libraries(millrace_storage PUBLIC millrace_team PRIVATE millrace_codec PnetCDF::PnetCDF HDF5::HDF5 spdlog::spdlog
                      ${CMAKE_DL_LIBS})
