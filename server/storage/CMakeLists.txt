millrace_add_messages(millrace_storage_messages hdf5/hdf5.proto journal/journal.proto)
target_link_libraries(millrace_storage_messages PUBLIC millrace_wire)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(millrace_storage STATIC ${sources})
target_link_libraries(millrace_storage
  PUBLIC millrace_system
  PRIVATE millrace_codec millrace_storage_messages PnetCDF::PnetCDF HDF5::HDF5 PkgConfig::Libdeflate ${CMAKE_DL_LIBS})
