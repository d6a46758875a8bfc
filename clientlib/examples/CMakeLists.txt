add_executable(minimal minimal.cpp)
target_link_libraries(minimal PRIVATE millrace)

add_executable(monthly_means monthly_means/model.cpp)
target_link_libraries(monthly_means PRIVATE millrace)

if(MPI_CXX_FOUND)
  add_executable(shallow_water shallow_water/main.cpp shallow_water/ocean.cpp shallow_water/output.cpp)
  target_link_libraries(shallow_water PRIVATE millrace MPI::MPI_CXX)
  # A cell's value must not depend on whether it falls in a loop's vector body or in its remainder.
  target_compile_options(shallow_water PRIVATE -ffp-contract=off)
endif()

if(MPI_C_FOUND)
  add_executable(minimal_c minimal.c)
  target_link_libraries(minimal_c PRIVATE millrace::millrace MPI::MPI_C)
endif()

pkg_check_modules(NetcdfC QUIET IMPORTED_TARGET netcdf)
if(MPI_C_FOUND AND NetcdfC_FOUND)
  add_executable(netcdf_model netcdf_model.c)
  target_link_libraries(netcdf_model PRIVATE PkgConfig::NetcdfC MPI::MPI_C m)
endif()

if(MILLRACE_FORTRAN AND MPI_Fortran_HAVE_F08_MODULE)
  add_executable(minimal_fortran minimal.f90)
  target_link_libraries(minimal_fortran PRIVATE millrace::fortran MPI::MPI_Fortran)
endif()
