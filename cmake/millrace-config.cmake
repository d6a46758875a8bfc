# find_package(millrace) gives millrace::millrace, for C and C++. A component is another of the targets.
include(${CMAKE_CURRENT_LIST_DIR}/millrace-targets.cmake)

foreach(millrace_component IN LISTS millrace_FIND_COMPONENTS)
  if(TARGET millrace::${millrace_component})
    set(millrace_${millrace_component}_FOUND TRUE)
  elseif(millrace_FIND_REQUIRED_${millrace_component})
    set(millrace_FOUND FALSE)
    set(millrace_NOT_FOUND_MESSAGE "This Millrace was built without the component '${millrace_component}'.")
  endif()
endforeach()
