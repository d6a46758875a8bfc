# Each library installs itself into the export set `millrace`. This file tells other builds where they are.
# Every path is relative, so an installation may be moved.
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/millrace)
install(EXPORT millrace NAMESPACE millrace:: FILE millrace-targets.cmake DESTINATION ${package_directory})
write_basic_package_version_file(millrace-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/millrace-config.cmake ${PROJECT_BINARY_DIR}/millrace-config-version.cmake
        DESTINATION ${package_directory})

file(RELATIVE_PATH way_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH way_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

configure_file(cmake/millrace.pc.in millrace.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/millrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
if(MILLRACE_FORTRAN)
  configure_file(cmake/millrace-fortran.pc.in millrace-fortran.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/millrace-fortran.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(MILLRACE_SERVER)
  set_property(TARGET millrace_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/${way_to_libraries})
endif()

install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY clientlib/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/clientlib PATTERN CMakeLists.txt EXCLUDE)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()
