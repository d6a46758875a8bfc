// c_library.cpp defines the C library's functions that take a path or start a program, and calls the guard
// before each. The dynamic linker searches a program's own libraries before the C library, and those that
// they need after it. So that file is compiled into each library that a model links itself.
#pragma once

namespace millrace::client {

// Tries whether the program's calls really arrive here. They do not if this library was loaded late, or only
// because another needs it.
bool guard_receives_calls();

}  // namespace millrace::client
