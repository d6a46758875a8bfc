# Refuses the PnetCDF in PnetCDF_HEADERS if it is too old for the server.
file(STRINGS ${PnetCDF_HEADERS}/pnetcdf.h release REGEX "^#define[ \t]+PNETCDF_VERSION[ \t]")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)+" release "${release}")
if(NOT release VERSION_GREATER_EQUAL 1.12.2)
  message(FATAL_ERROR "The server needs PnetCDF 1.12.2 or later, and ${PnetCDF_HEADERS} has '${release}'. "
    "Millrace hands PnetCDF each new file through a symbolic link, which earlier releases try to delete. "
    "Name a later release in CMAKE_PREFIX_PATH, and configure in a fresh directory.")
endif()
