# `cpack` in the build directory makes a Debian package of what was built.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Millrace project" CACHE STRING "The maintainer of the Debian package")
set(CPACK_PACKAGE_DESCRIPTION "Millrace takes a model's decomposed arrays and writes them as ordinary netCDF files.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)

# What the libraries' own dependencies do not bring.
set(depends "")
if(MILLRACE_SERVER)
  list(APPEND depends "openmpi-bin | mpich")
endif()
if(TARGET millrace_python)
  list(APPEND depends python3 python3-numpy)
  set(CPACK_MILLRACE_PYTHONDIR ${MILLRACE_INSTALL_PYTHONDIR})
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/DebianPython.cmake)
endif()
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

include(CPack)
