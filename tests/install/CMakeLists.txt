# run.sh builds the model against an installation. This gives the linter its compile command.
add_library(installed_model OBJECT EXCLUDE_FROM_ALL model/model.cpp)
target_link_libraries(installed_model PRIVATE millrace MPI::MPI_CXX)
