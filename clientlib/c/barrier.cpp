#include "clientlib/c/barrier.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "proto/base/limits.hpp"
#include "proto/base/printable.hpp"

namespace millrace::c {
namespace {

static_assert(MILLRACE_MAX_DIMENSIONS == proto::limits::variable_dimensions);
static_assert(MILLRACE_ERROR_CONNECTION == static_cast<int>(ErrorCode::connection));
static_assert(MILLRACE_STRING == static_cast<int>(Type::string));

constexpr std::size_t largest_struct = 4096;

// An array, because exit() would destroy a std::string before the model's exit handlers have run.
thread_local std::array<char, 4 * proto::limits::path_bytes> latest_message;

// Models print the message as it is, and so does the Fortran module.
millrace_status keep(millrace_status status, const char* call, const char* cause) noexcept {
  try {
    std::snprintf(latest_message.data(), latest_message.size(), "%s: %s", call,
                  proto::printable(cause).c_str());
  } catch (const std::bad_alloc&) {
    std::snprintf(latest_message.data(), latest_message.size(), "%s: out of memory", call);
  }
  return status;
}

std::size_t struct_size_of(const void* sized) {
  const std::size_t size = *static_cast<const std::size_t*>(sized);
  if (size <= sizeof size || size > largest_struct) {
    fail(ErrorCode::invalid, "struct_size is ", size, ": set it to the sizeof its struct");
  }
  return size;
}

void* allocate(std::size_t bytes) {
  void* block = std::malloc(bytes);
  if (block == nullptr) {
    throw std::bad_alloc();
  }
  return block;
}

}  // namespace

millrace_status report(const char* call) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return keep(static_cast<millrace_status>(error.code()), call, error.what());
  } catch (const Interruption&) {
    return keep(MILLRACE_ERROR_INTERRUPTED, call, "while_waiting asked to stop");
  } catch (const std::bad_alloc&) {
    return keep(MILLRACE_ERROR_MEMORY, call, "out of memory");
  } catch (const std::length_error&) {
    return keep(MILLRACE_ERROR_MEMORY, call, "a count is beyond what memory can hold");
  } catch (const std::exception& error) {
    return keep(MILLRACE_ERROR_SYSTEM, call, error.what());
  } catch (...) {
    return keep(MILLRACE_ERROR_SYSTEM, call, "an exception of an unknown kind");
  }
}

void require(const void* pointer, const char* what) {
  if (pointer == nullptr) {
    fail(ErrorCode::invalid, "the argument '", what, "' is NULL");
  }
}

void copy_options(const void* options, void* known, std::size_t known_size) {
  if (options == nullptr) {
    return;
  }
  const std::string_view bytes(static_cast<const char*>(options), struct_size_of(options));
  if (bytes.find_first_not_of('\0', known_size) != std::string_view::npos) {
    fail(ErrorCode::unsupported, "an option is set that this release of the library does not have");
  }
  bytes.copy(static_cast<char*>(known), known_size);
}

void copy_info(const void* known, std::size_t known_size, void* info) {
  const std::size_t size = struct_size_of(given(info, "info"));
  std::memset(info, 0, size);
  std::memcpy(info, known, std::min(size, known_size));
  std::memcpy(info, &size, sizeof size);
}

int position_of(int constant, int first, int last, const char* what) {
  if (constant < first || constant > last) {
    fail(ErrorCode::invalid, constant, " is not a ", what);
  }
  return constant - first;
}

Type type_from(millrace_type type) {
  return static_cast<Type>(MILLRACE_INT8 + position_of(type, MILLRACE_INT8, MILLRACE_STRING, "type"));
}

std::size_t dimensions_from(int ndims) {
  if (ndims < 0 || ndims > MILLRACE_MAX_DIMENSIONS) {
    fail(ErrorCode::invalid, "there cannot be ", ndims, " dimensions: the limit is ",
         MILLRACE_MAX_DIMENSIONS);
  }
  return static_cast<std::size_t>(ndims);
}

Extents extents_from(const int64_t* values, int ndims) {
  return values == nullptr ? Extents() : Extents(std::span(values, dimensions_from(ndims)));
}

void copy_extents(const Extents& extents, int64_t (&room)[MILLRACE_MAX_DIMENSIONS]) {
  std::copy_n(extents.begin(), dimensions_from(static_cast<int>(extents.size())), room);
}

const char* or_empty(const char* text) {
  return text == nullptr ? "" : text;
}

std::map<std::string, std::string> pairs_from(const char* const* list, const char* what) {
  std::map<std::string, std::string> pairs;
  for (; list != nullptr && *list != nullptr; ++list) {
    const std::string pair = *list;
    const std::size_t sign = pair.find('=');
    if (sign == 0 || sign == std::string::npos) {
      fail(ErrorCode::invalid, "the ", what, " '", pair, "' is not of the form key=value");
    }
    pairs[pair.substr(0, sign)] = pair.substr(sign + 1);
  }
  return pairs;
}

Input input_from(millrace_type type, const void* values, std::size_t count) {
  if (type == MILLRACE_STRING) {
    fail(ErrorCode::invalid, "strings have no decomposition, and are read by the calls that name them");
  }
  return {type_from(type), count == 0 ? values : given(values, "values"), count};
}

Output output_from(millrace_type type, void* values, std::size_t count) {
  return {input_from(type, values, count).type, values, count};
}

std::vector<std::string> strings_from(const void* values, std::size_t count) {
  std::vector<std::string> strings;
  for (const char* text : array_from(static_cast<const char* const*>(values), count, "values")) {
    if (text == nullptr) {
      fail(ErrorCode::invalid, "string ", strings.size(), " is NULL");
    }
    strings.emplace_back(text);
  }
  return strings;
}

Value value_from(millrace_type type, const void* values, std::size_t count) {
  return type == MILLRACE_STRING ? Value(strings_from(values, count))
                                 : Value(input_from(type, values, count));
}

char* allocated_text(const std::string& text) {
  return static_cast<char*>(std::memcpy(allocate(text.size() + 1), text.c_str(), text.size() + 1));
}

void deliver_strings(const std::vector<std::string>& strings, char**& list, std::size_t* count) {
  std::size_t bytes = sizeof(char*);
  for (const std::string& text : strings) {
    bytes += sizeof(char*) + text.size() + 1;
  }
  list = static_cast<char**>(allocate(bytes));
  char** entry = list;
  char* next = reinterpret_cast<char*>(list + strings.size() + 1);
  for (const std::string& text : strings) {
    *entry++ = next;
    next = std::copy_n(text.c_str(), text.size() + 1, next);
  }
  *entry = nullptr;
  store_result(count, strings.size());
}

}  // namespace millrace::c

const char* millrace_error_message(void) {
  return millrace::c::latest_message.data();
}
