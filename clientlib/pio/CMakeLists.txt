# The headers and modules have a directory of their own, so that they never shadow a real ParallelIO.
set(interface_directory ${PROJECT_BINARY_DIR}/include/millrace-pio)
foreach(header pio.h pio_constants.h pio_meta.h)
  configure_file(include/${header} ${interface_directory}/${header} COPYONLY)
endforeach()

add_library(millrace_pio SHARED
  src/arrays.cpp src/closing.cpp src/communicator.cpp src/components.cpp src/decompositions.cpp src/definitions.cpp
  src/failure.cpp src/files.cpp src/job.cpp src/map_files.cpp src/systems.cpp src/tables.cpp src/values.cpp)
add_library(millrace::pio ALIAS millrace_pio)
target_include_directories(millrace_pio PUBLIC
  $<BUILD_INTERFACE:${interface_directory}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/millrace-pio>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(millrace_pio PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
# A model brings its own MPI, through the compiler wrapper or FindMPI.
target_link_libraries(millrace_pio PRIVATE millrace millrace_guarded_calls MPI::MPI_C ${CMAKE_DL_LIBS})
set_target_properties(millrace_pio PROPERTIES
  EXPORT_NAME pio VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)

if(MILLRACE_FORTRAN)
  file(GLOB modules CONFIGURE_DEPENDS fortran/*.f90 fortran/*.F90)
  target_sources(millrace_pio PRIVATE fortran/bridge.cpp ${modules})
  # Fortran can hold no MPI_Comm, and cannot tell two names apart by their case.
  millrace_declare_in_fortran(millrace_pio millrace_pio_c_functions
    HEADERS include/pio.h fortran/bridge.hpp EXCEPT "MPI_Comm|PIOc_set_iosystem_error_handling")
  foreach(source millrace_pio_dimensions.f90 millrace_pio_storage.f90 millrace_pio_variables.f90 transfers.inc)
    millrace_overload_in_fortran(millrace_pio fortran/${source})
  endforeach()
  set_target_properties(millrace_pio PROPERTIES Fortran_MODULE_DIRECTORY ${interface_directory})
  if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
    # The signatures are ParallelIO's, and some of their arguments mean nothing here.
    set(flags -std=f2018 -frecursive -Wall -Wno-unused-dummy-argument $<$<BOOL:${MILLRACE_WERROR}>:-Werror>)
    target_compile_options(millrace_pio PRIVATE "$<$<COMPILE_LANGUAGE:Fortran>:${flags}>")
  endif()
endif()

file(RELATIVE_PATH way_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(millrace-pio.pc.in millrace-pio.pc @ONLY)
install(TARGETS millrace_pio EXPORT millrace)
install(DIRECTORY ${interface_directory} TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/millrace-pio.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
if(NOT SKBUILD)  # a wheel can hold no link
  add_subdirectory(package)
endif()
