# Writes a Fortran module that declares the structs and functions of C headers, and fails on any that it cannot translate.
#   cmake -DOUTPUT=MODULE.f90 -DHEADERS=FILE;... [-DPREFIX=c_] [-DEXCEPT=REGEX] -P FortranDeclarations.cmake
# Declarations that match EXCEPT are left out, as are enumerations and what macros declare.
#
#   In C                           In Fortran
#   millrace_name, MILLRACE_NAME   the same, or with PREFIX in place of millrace_
#   a struct of one id or handle   c_handle
#   any other struct               a type that starts as zeros, with a c_ptr for each pointer
#   T x                            a value
#   T* x                           one T; NULL if it is absent
#   T x[], char* x                 an array; NULL if it is absent
#   void* x, T* const* x           a c_ptr, as a value
#   T** x                          a c_ptr that the function sets
cmake_minimum_required(VERSION 3.22)

set(identifier "[A-Za-z_][A-Za-z0-9_]*")

# Records Fortran's `type` for each C type that follows.
macro(translate_as type)
  foreach(c_type ${ARGN})
    string(MAKE_C_IDENTIFIER "${c_type}" key)
    set(type_of_${key} "${type}")
  endforeach()
endmacro()

translate_as("character(kind=c_char)" char)
translate_as("logical(c_bool)" bool)
translate_as("integer(c_int)" int "unsigned int" MPI_Fint)
translate_as("integer(c_long)" long)
translate_as("integer(c_long_long)" PIO_Offset)
translate_as("integer(c_int64_t)" int64_t uint64_t)
translate_as("integer(c_size_t)" size_t)
translate_as("real(c_float)" float)
translate_as("real(c_double)" double)
translate_as(void void)

function(refuse reason)
  message(FATAL_ERROR "${header}: cannot translate this to Fortran, because ${reason}:\n  ${declaration}")
endfunction()

function(fortran_name c_name result)
  if(PREFIX AND c_name MATCHES "^(millrace|MILLRACE)_(.*)")
    set(c_name ${PREFIX}${CMAKE_MATCH_2})
  endif()
  set(${result} ${c_name} PARENT_SCOPE)
endfunction()

# Splits "const T* name[N]" into `const`, `type` (Fortran's), `stars`, `name` and `brackets`.
function(split declarator)
  string(STRIP "${declarator}" declarator)
  if(NOT declarator MATCHES "^(const )?([A-Za-z0-9_ ]+)(\\*+|\\* const\\*)? (${identifier})(\\[[A-Z0-9_]*\\])?$")
    refuse("'${declarator}' is not a type and a name")
  endif()
  string(MAKE_C_IDENTIFIER "${CMAKE_MATCH_2}" key)
  if(NOT DEFINED type_of_${key})
    refuse("the type '${CMAKE_MATCH_2}' is not known")
  endif()
  set(const "${CMAKE_MATCH_1}" PARENT_SCOPE)
  set(type "${type_of_${key}}" PARENT_SCOPE)
  set(stars "${CMAKE_MATCH_3}" PARENT_SCOPE)
  set(name "${CMAKE_MATCH_4}" PARENT_SCOPE)
  set(brackets "${CMAKE_MATCH_5}" PARENT_SCOPE)
endfunction()

function(translate_member member result)
  if(member MATCHES "\\(\\*(${identifier})\\)\\(.*\\)$")
    set(${result} "type(c_funptr) :: ${CMAKE_MATCH_1} = c_null_funptr" PARENT_SCOPE)
    return()
  endif()
  split("${member}")
  if(brackets MATCHES "\\[(.*)\\]")
    fortran_name("${CMAKE_MATCH_1}" length)
    string(APPEND name "(${length})")
  endif()
  if(stars)
    set(${result} "type(c_ptr) :: ${name} = c_null_ptr" PARENT_SCOPE)
  elseif(type MATCHES "^character")
    set(${result} "${type} :: ${name} = c_null_char" PARENT_SCOPE)
  elseif(type MATCHES "^logical")
    set(${result} "${type} :: ${name} = .false." PARENT_SCOPE)
  elseif(type MATCHES "^type")
    set(${result} "${type} :: ${name}" PARENT_SCOPE)
  else()
    set(${result} "${type} :: ${name} = 0" PARENT_SCOPE)
  endif()
endfunction()

function(translate_struct c_name members)
  fortran_name(${c_name} struct)
  string(APPEND types "\n  type, bind(c) :: ${struct}\n")
  foreach(member IN LISTS members)
    translate_member("${member}" line)
    string(APPEND types "    ${line}\n")
  endforeach()
  if(NOT members MATCHES ";" AND line MATCHES "^(type\\(c_handle\\) :: [a-z_]+|integer\\(c_int64_t\\) :: id = 0)$")
    set(type_of_${c_name} "type(c_handle)" PARENT_SCOPE)
  else()
    set(type_of_${c_name} "type(${struct})" PARENT_SCOPE)
    set(types "${types}  end type\n" PARENT_SCOPE)
  endif()
endfunction()

# Also sets `name`.
function(translate_parameter parameter result)
  split("${parameter}")
  set(name ${name} PARENT_SCOPE)
  if(const)
    set(intent ", intent(in)")
  endif()
  if(stars AND brackets)
    refuse("'${name}' is an array of pointers, which must be written 'T* const* ${name}'")
  elseif(stars STREQUAL "* const*" OR "${type}${stars}" STREQUAL "void*")
    set(${result} "type(c_ptr), value :: ${name}" PARENT_SCOPE)
  elseif(stars MATCHES "\\*\\*")
    set(${result} "type(c_ptr) :: ${name}" PARENT_SCOPE)
  elseif(brackets OR (stars AND type MATCHES "^character"))
    set(${result} "${type}${intent}, optional :: ${name}(*)" PARENT_SCOPE)
  elseif(stars)
    set(${result} "${type}${intent}, optional :: ${name}" PARENT_SCOPE)
  else()
    set(${result} "${type}, value :: ${name}" PARENT_SCOPE)
  endif()
endfunction()

function(translate_function declarator parameters)
  string(REPLACE "," ";" parameters "${parameters}")
  list(REMOVE_ITEM parameters void)
  foreach(parameter IN LISTS parameters)
    translate_parameter("${parameter}" line)
    list(APPEND names "&\n        ${name}")
    string(APPEND lines "      ${line}\n")
  endforeach()
  list(JOIN names ", " names)
  split("${declarator}")
  fortran_name(${name} procedure)
  if(stars)
    set(kind "type(c_ptr) function")
  elseif(type STREQUAL "void")
    set(kind subroutine)
  else()
    set(kind "${type} function")
  endif()
  string(REGEX MATCH "[a-z]+$" end "${kind}")
  string(APPEND procedures "\n    ${kind} ${procedure}(${names}) &\n        bind(c, name=\"${name}\")\n")
  set(procedures "${procedures}      import\n${lines}    end ${end}\n" PARENT_SCOPE)
endfunction()

foreach(header IN LISTS HEADERS)
  file(READ ${header} text)
  string(REGEX REPLACE "//[^\n]*|/\\*([^*]|\\*+[^*/])*\\*+/|\\\\\n" "" text "${text}")

  string(REGEX MATCHALL "#define ${identifier} +([0-9]+|INT64_MIN) *\n" definitions "${text}")
  foreach(definition IN LISTS definitions)
    string(REGEX MATCH "(${identifier}) +([^ \n]+) *\n" definition "${definition}")
    string(REPLACE INT64_MIN "ibset(0_c_int64_t, 63)" number ${CMAKE_MATCH_2})
    fortran_name(${CMAKE_MATCH_1} name)
    string(APPEND constants "  integer(c_int64_t), parameter :: ${name} = ${number}\n")
  endforeach()

  # What remains after this is declarations, each with its semicolon.
  string(REGEX REPLACE "#[^\n]*|\n[A-Z_]+\\([A-Z_]+\\)|extern \"C\" {" "" text "${text}")
  string(REGEX REPLACE "\n} *\n" "\n" text "${text}")
  string(REGEX REPLACE "[ \n]+" " " text "${text}")

  while(text MATCHES "^ ?(([^;{]|{[^}]*})+);")
    set(declaration "${CMAKE_MATCH_1}")
    string(LENGTH "${CMAKE_MATCH_0}" length)
    string(SUBSTRING "${text}" ${length} -1 text)
    if(declaration MATCHES "^enum " OR (EXCEPT AND declaration MATCHES "${EXCEPT}"))
      continue()
    elseif(declaration MATCHES "^typedef struct ${identifier} {(.*); } (${identifier})$")
      translate_struct(${CMAKE_MATCH_2} "${CMAKE_MATCH_1}")
    elseif(declaration MATCHES "^typedef ([A-Za-z0-9_ ]+)$")
      split("${CMAKE_MATCH_1}")
      translate_as("${type}" ${name})
    elseif(declaration MATCHES "^([^(){}]+)\\(([^(){}]*)\\)$")
      translate_function("${CMAKE_MATCH_1}" "${CMAKE_MATCH_2}")
    else()
      refuse("it is not a plain function, struct or typedef")
    endif()
  endwhile()
  string(STRIP "${text}" declaration)
  if(NOT declaration STREQUAL "")
    refuse("it does not end with a semicolon")
  endif()
endforeach()

cmake_path(GET OUTPUT STEM module)
file(WRITE ${OUTPUT} "! Generated from C headers by cmake/FortranDeclarations.cmake.
module ${module}
  use, intrinsic :: iso_c_binding
  implicit none

${constants}
  type, bind(c) :: c_handle
    integer(c_int64_t) :: id = 0
  end type
${types}
  interface${procedures}  end interface
end module
")
