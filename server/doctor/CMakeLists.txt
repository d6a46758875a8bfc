add_library(millrace_doctor STATIC doctor.cpp caches.cpp)
target_link_libraries(millrace_doctor PRIVATE millrace_server millrace_storage)
