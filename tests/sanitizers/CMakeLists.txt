# A test discards its server's log, and many expect that server to fail. So the presets send every process's
# reports to one directory, and ctest fails unless it stays empty.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CTestCustom.cmake @ONLY CONTENT [[
set(CTEST_CUSTOM_PRE_TEST "\"@CMAKE_CURRENT_SOURCE_DIR@/reports.sh\" clear \"@PROJECT_BINARY_DIR@/reports\"")
set(CTEST_CUSTOM_POST_TEST "\"@CMAKE_CURRENT_SOURCE_DIR@/reports.sh\" check \"@PROJECT_BINARY_DIR@/reports\"")
]])
endif()
