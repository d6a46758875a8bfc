# find_package(PIO) gives ParallelIO's targets, PIO::PIO_C and PIO::PIO_Fortran, served by Millrace.
get_filename_component(millrace_pio_place ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)

function(millrace_import_pio component library)
  if(EXISTS ${library} AND NOT TARGET PIO::PIO_${component})
    add_library(PIO::PIO_${component} SHARED IMPORTED)
    set_target_properties(PIO::PIO_${component} PROPERTIES
      IMPORTED_LOCATION ${library} INTERFACE_INCLUDE_DIRECTORIES ${millrace_pio_place}/include)
  endif()
endfunction()
millrace_import_pio(C ${millrace_pio_place}/lib/libpioc.so)
millrace_import_pio(Fortran ${millrace_pio_place}/lib/libpiof.so)

foreach(millrace_component IN LISTS PIO_FIND_COMPONENTS)
  if(TARGET PIO::PIO_${millrace_component})
    set(PIO_${millrace_component}_FOUND TRUE)
  elseif(PIO_FIND_REQUIRED_${millrace_component})
    set(PIO_FOUND FALSE)
    set(PIO_NOT_FOUND_MESSAGE "Millrace's ParallelIO has no component '${millrace_component}'.")
  endif()
endforeach()
