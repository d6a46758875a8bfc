// The boundary of the C interface: checks and converts arguments, and turns exceptions into statuses.
#pragma once

#include <millrace.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "millrace/millrace.hpp"
#include "proto/base/errors.hpp"

namespace millrace::c {

using proto::fail;

// Thrown out of a wait that the caller's while_waiting wants to end.
struct Interruption {};

// Turns the exception that is being handled into a status, and keeps its message for this thread.
millrace_status report(const char* call) noexcept;

template <class Body>
millrace_status guarded(Body body, const char* call = __builtin_FUNCTION()) noexcept {
  try {
    body();
    return MILLRACE_OK;
  } catch (...) {
    return report(call);
  }
}

void require(const void* pointer, const char* what);

template <class T>
T* given(T* pointer, const char* what) {
  require(pointer, what);
  return pointer;
}

template <class T>
std::span<T> array_from(T* first, std::size_t count, const char* what) {
  return {count == 0 ? first : given(first, what), count};
}

// Stores an optional result, unless the caller passed NULL for it.
template <class T>
void store_result(T* place, const T& value) {
  if (place != nullptr) {
    *place = value;
  }
}

// The caller may have been compiled with a shorter form of a struct, or with a longer one.
void copy_options(const void* options, void* known, std::size_t known_size);
void copy_info(const void* known, std::size_t known_size, void* info);

template <class Options>
Options options_from(const Options* options) {
  Options known{};
  copy_options(options, &known, sizeof known);
  return known;
}

template <class Info>
void deliver(const Info& known, Info* info) {
  copy_info(&known, sizeof known, info);
}

// Returns `constant - first`. Throws unless the constant lies from `first` to `last`.
int position_of(int constant, int first, int last, const char* what);
Type type_from(millrace_type type);

std::size_t dimensions_from(int ndims);
Extents extents_from(const int64_t* values, int ndims);  // empty if `values` is null
void copy_extents(const Extents& extents, int64_t (&room)[MILLRACE_MAX_DIMENSIONS]);

const char* or_empty(const char* text);

// Reads a list of "key=value" that ends with NULL, or is NULL. `what` is what one of them is called.
std::map<std::string, std::string> pairs_from(const char* const* list, const char* what);

Input input_from(millrace_type type, const void* values, std::size_t count);
Output output_from(millrace_type type, void* values, std::size_t count);
std::vector<std::string> strings_from(const void* values, std::size_t count);
Value value_from(millrace_type type, const void* values, std::size_t count);

// Each of these returns its result in one block from malloc().
char* allocated_text(const std::string& text);
void deliver_strings(const std::vector<std::string>& strings, char**& list, std::size_t* count);

}  // namespace millrace::c
