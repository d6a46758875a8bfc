# Each library installs itself into the export set `millrace`. This file tells other builds where they are.
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/millrace)
install(EXPORT millrace NAMESPACE millrace:: FILE millrace-targets.cmake DESTINATION ${package_directory})
