// Lists the members of a structure that are serialised, in their order. proto/wire/serialisation.hpp encodes
// and decodes every structure that has such a list.
#pragma once

#include <tuple>

#define MILLRACE_FIELDS(...)      \
  auto fields() {                 \
    return std::tie(__VA_ARGS__); \
  }                               \
  auto fields() const {           \
    return std::tie(__VA_ARGS__); \
  }
