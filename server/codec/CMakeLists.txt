add_library(millrace_codec STATIC bit_round.cpp chunk_codec.cpp deflate.cpp likely_saving.cpp shuffle.cpp zstd.cpp)
target_link_libraries(millrace_codec PUBLIC millrace_proto Threads::Threads
                                     PRIVATE PkgConfig::Libdeflate PkgConfig::Zstd)
if(Isal_FOUND)
  target_link_libraries(millrace_codec PRIVATE PkgConfig::Isal)
  target_compile_definitions(millrace_codec PRIVATE MILLRACE_ISAL)
endif()
set_source_files_properties(bit_round.cpp likely_saving.cpp shuffle.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
