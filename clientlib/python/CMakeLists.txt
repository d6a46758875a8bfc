# The package is assembled in <build>/python. It is for the system's Python unless Python_EXECUTABLE names another.
option(MILLRACE_PYTHON "Build the Python package" ${PROJECT_IS_TOP_LEVEL})
if(NOT MILLRACE_PYTHON)
  return()
endif()

find_program(Python_EXECUTABLE python3 HINTS /usr/bin)
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(pybind11 2.10 CONFIG QUIET)
endif()
if(NOT pybind11_FOUND)
  message(FATAL_ERROR "The Python package needs Python's headers and pybind11 (Debian: python3-dev, pybind11-dev). "
                      "-DMILLRACE_PYTHON=OFF leaves it out.")
endif()

set(package ${PROJECT_BINARY_DIR}/python/millrace)

# The module holds its own copy of the client library, so that it works wherever the package is put.
Python_add_library(millrace_python MODULE WITH_SOABI native.cpp)
target_link_libraries(millrace_python PRIVATE millrace_client millrace_streams pybind11::headers)
target_compile_options(millrace_python PRIVATE -O0)  # it only passes arguments on, and is slow to optimise
target_link_options(millrace_python PRIVATE LINKER:--exclude-libs,ALL)
set_source_files_properties(native.cpp PROPERTIES COMPILE_DEFINITIONS MILLRACE_PYTHON_VERSION="${PROJECT_VERSION}")
set_target_properties(millrace_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB modules CONFIGURE_DEPENDS millrace/*.py millrace/*.pyi millrace/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)  # where local_server() looks first

if(SKBUILD)
  set(destination .)  # a wheel's prefix is the package itself
  if(MILLRACE_SERVER)
    add_dependencies(millrace_python millrace_command)
    install(PROGRAMS $<TARGET_FILE:millrace_command> DESTINATION bin COMPONENT python)
    install(FILES $<TARGET_FILE:millrace> RENAME $<TARGET_SONAME_FILE_NAME:millrace> DESTINATION lib COMPONENT python)
  endif()
else()
  set(MILLRACE_INSTALL_PYTHONDIR lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages
      CACHE STRING "Where the Python package is installed, relative to the prefix")
  set(destination ${MILLRACE_INSTALL_PYTHONDIR}/millrace)
endif()
install(TARGETS millrace_python DESTINATION ${destination} COMPONENT python)
install(FILES ${modules} DESTINATION ${destination} COMPONENT python)
