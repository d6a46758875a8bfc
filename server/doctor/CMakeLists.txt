add_library(millrace_doctor STATIC doctor.cpp writes.cpp)
target_link_libraries(millrace_doctor PRIVATE millrace_storage)
