# ParallelIO's Fortran calls take a file and a variable either as ids or as descriptors. The form with ids is written by
# hand. The forms that a generic interface lists and its source does not define are derived from that one:
#
#   NAME_of_file     takes a `file` in place of `ncid`
#   NAME_of_handle   also takes a `vardesc` in place of `varid`
#
# Both call NAME_by_id, or NAME if there is no such function, and declare their other arguments as it does.

# Sets `result` to the text of the function `name`, which is derived from one in `source`.
function(millrace_derive_overload source name result)
  string(REGEX REPLACE "_of_(file|handle)$" "" base ${name})
  if(source MATCHES "function ${base}_by_id\\(")
    string(APPEND base _by_id)
  endif()
  if(NOT source MATCHES "integer function ${base}\\(([^)]*)\\) result\\(status\\)(\n([^\n]*::[^\n]*\n)+)")
    message(FATAL_ERROR "${name} is not defined, and there is no integer function to derive it from.")
  endif()
  set(base_declarations "${CMAKE_MATCH_2}")
  string(REGEX MATCHALL "[a-z0-9_]+" base_arguments "${CMAKE_MATCH_1}")

  foreach(argument IN LISTS base_arguments)
    if(argument STREQUAL "ncid")
      list(APPEND taken file)
      list(APPEND passed file%fh)
      string(APPEND declarations "    type(file_desc_t), intent(in) :: file\n")
    elseif(argument STREQUAL "varid" AND name MATCHES "_of_handle$")
      list(APPEND taken vardesc)
      list(APPEND passed vardesc%varid)
      string(APPEND declarations "    type(var_desc_t), intent(in) :: vardesc\n")
    elseif(base_declarations MATCHES "\n([^\n]*) :: ([^\n]*, )?(${argument}(\\([^)]*\\))?)[,\n]")
      list(APPEND taken ${argument})
      list(APPEND passed ${argument})
      string(APPEND declarations "${CMAKE_MATCH_1} :: ${CMAKE_MATCH_3}\n")
    else()
      message(FATAL_ERROR "Cannot derive ${name}: ${base} has no one-line declaration of '${argument}'.")
    endif()
  endforeach()

  list(JOIN taken ", &\n      " taken)
  list(JOIN passed ", &\n      " passed)
  set(${result} "
  integer function ${name}(${taken}) result(status)
${declarations}    status = ${base}(${passed})
  end function
" PARENT_SCOPE)
endfunction()

# Writes STEM_overloads.inc, which the Fortran source at `path` includes after its own procedures.
function(millrace_overload_in_fortran target path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} source)
  string(REGEX MATCHALL "[a-z0-9_]+_of_(file|handle)" names "${source}")
  list(REMOVE_DUPLICATES names)
  set(overloads "! Generated from ${path} by cmake/FortranOverloads.cmake.\n")
  foreach(name IN LISTS names)
    if(NOT source MATCHES "function ${name}\\(")
      millrace_derive_overload("${source}" ${name} overload)
      string(APPEND overloads "${overload}")
    endif()
  endforeach()
  cmake_path(GET path STEM stem)
  file(CONFIGURE OUTPUT overloads/${stem}_overloads.inc CONTENT "${overloads}" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/overloads)
endfunction()
