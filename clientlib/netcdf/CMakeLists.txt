# Only netCDF-C's headers are needed here. The library is the one that the model itself has loaded.
pkg_check_modules(NetcdfHeaders QUIET netcdf>=4.9.0)
find_path(MILLRACE_NETCDF_HEADERS netcdf_dispatch.h HINTS ${NetcdfHeaders_INCLUDE_DIRS})
if(NOT NetcdfHeaders_FOUND OR NOT MILLRACE_NETCDF_HEADERS)
  message(STATUS "Without netCDF-C 4.9 or later, `millrace run --intercept` is not built (Debian: libnetcdf-dev)")
  return()
endif()

add_library(millrace_interposed OBJECT
  interposing/netcdf_entries.cpp interposing/pnetcdf_entries.cpp interposing/pnetcdf_transfers.cpp)
target_include_directories(millrace_interposed PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/proto/include)
target_compile_options(millrace_interposed PRIVATE -O1 -fno-exceptions -fno-sanitize=all)

file(GLOB sources CONFIGURE_DEPENDS *.cpp serving/*.cpp netcdf_c/*.cpp pnetcdf/*.cpp)
add_library(millrace_netcdf SHARED ${sources} $<TARGET_OBJECTS:millrace_interposed>)
add_library(millrace::netcdf ALIAS millrace_netcdf)
target_include_directories(millrace_netcdf PRIVATE ${PROJECT_SOURCE_DIR} ${MILLRACE_NETCDF_HEADERS})
target_link_libraries(millrace_netcdf PRIVATE millrace millrace_guarded_calls ${CMAKE_DL_LIBS})
target_link_options(millrace_netcdf PRIVATE LINKER:-z,nodelete)
set_target_properties(millrace_netcdf PROPERTIES
  EXPORT_NAME netcdf VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
install(TARGETS millrace_netcdf EXPORT millrace)

# This one is loaded into every process of a launch, so it needs nothing but the C library.
add_library(millrace_intercept MODULE
  $<TARGET_OBJECTS:millrace_interposed> interposing/preload.cpp ../guard/c_library.cpp)
target_include_directories(millrace_intercept PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/proto/include)
target_compile_definitions(millrace_intercept PRIVATE MILLRACE_LAYER="$<TARGET_SONAME_FILE_NAME:millrace_netcdf>")
target_compile_options(millrace_intercept PRIVATE -fno-exceptions -fno-sanitize=all)
set(hidden ${CMAKE_CURRENT_SOURCE_DIR}/interposing/preload.map)
target_link_options(millrace_intercept PRIVATE -fno-sanitize=all LINKER:--as-needed LINKER:--version-script=${hidden})
target_link_libraries(millrace_intercept PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(millrace_intercept PROPERTIES UNITY_BUILD OFF LINK_DEPENDS ${hidden})
add_dependencies(millrace_intercept millrace_netcdf)
install(TARGETS millrace_intercept LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
