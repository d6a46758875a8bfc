#include "clientlib/netcdf/serving/collective.hpp"

#include <cstring>
#include <utility>

#include "clientlib/core/internal.hpp"
#include "clientlib/netcdf/serving/pattern.hpp"
#include "proto/base/hashing.hpp"

namespace millrace::netcdf {
namespace {

using detail::Internal;

// A transfer costs as much as its bounding box.
constexpr std::uint64_t most_cells_per_element = 64;

Type stored_type(const Request& request) {
  return static_cast<Type>(request.variable->definition.type);
}

// Calls `action` with each part, and with the place of its values.
template <class Action>
void for_each_part_of(const Request& request, Action action) {
  const Type type = stored_type(request);
  auto* values = static_cast<std::byte*>(request.values);
  for (std::size_t i = 0; i < request.parts.size(); ++i) {
    const Part part = request.parts[i];
    action(part, Output(type, values, part.elements()));
    values += part.elements() * (type == Type::string ? sizeof(char*) : size_of(type));
  }
}

void put_strings(Variable& variable, const Part& part, const Output& values) {
  std::vector<std::string> strings;
  for (const char* const text : std::span(static_cast<const char* const*>(values.data), values.count)) {
    strings.emplace_back(text != nullptr ? text : "");
  }
  variable.put(strings, part.slab());
}

void send_puts(Job& job, const Request& request) {
  Variable& variable = request.variable->handle;
  for_each_part_of(request, [&](const Part& part, const Output& values) {
    if (values.type == Type::string) {
      job.writer().flush();
      put_strings(variable, part, values);
    } else {
      job.writer().put(variable, part, {values.type, values.data, values.count});
    }
  });
}

// A rank's own puts may lie anywhere, so they make all of their variable count as written.
std::vector<Pattern> patterns_of(Job& job, std::span<const Request> requests) {
  std::vector<Tally> tallies;
  std::map<std::pair<const void*, std::size_t>, std::vector<Tally>> by_parts;
  for (const Request& request : requests) {
    const std::size_t dimensions = request.variable->definition.dimensions.size();
    std::vector<Tally>& own = by_parts[{request.parts.identity(), dimensions}];
    if (own.empty()) {
      own = Pattern::tallies_of(request.parts, dimensions, job.connection().rank());
    }
    tallies.insert(tallies.end(), own.begin(), own.end());
    tallies.push_back({.largest = request.variable->has_own_puts ? 1U : 0U});
  }
  job.combine(tallies);
  std::vector<Pattern> patterns;
  std::span<const Tally> rest = tallies;
  for (const Request& request : requests) {
    patterns.emplace_back(rest, request.variable->definition.dimensions.size());
    request.variable->has_own_puts = rest.front().largest != 0;
    rest = rest.subspan(1);
  }
  return patterns;
}

bool fits_transfer(const Request& request, const Pattern& pattern) {
  return stored_type(request) != Type::string && !pattern.has_strides && !pattern.start.empty() &&
         pattern.box().elements() / most_cells_per_element <= pattern.elements;
}

// The map in which this rank holds `parts`. `variant` tells apart those of one pattern.
const Decomposition& map_for(Job& job, const Pattern& pattern, const Parts& parts, bool variant) {
  return job.writer().map(pattern.key + (variant ? 1 : 0), [&] {
    constexpr std::uint64_t most_warm_bytes = 1U << 20;
    std::vector<Box> boxes;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      Box& box = boxes.emplace_back(Box{.start = parts[i].start, .count = parts[i].count});
      std::ranges::transform(
          box.start, pattern.start, box.start.begin(),
          [](std::int64_t own, std::size_t first) { return own - static_cast<std::int64_t>(first); });
    }
    return Internal::decomposition(job.connection(), pattern.count, boxes,
                                   {.overlaps = true, .most_warm_bytes = most_warm_bytes});
  });
}

// A transfer stores the fill value in the cells that no rank names. That is right where nothing was written.
void put_pattern(Job& job, Mirror& mirror, const Request& request, const Pattern& pattern) {
  Mirror::MirroredVariable& variable = *request.variable;
  const bool is_unwritten = !variable.has_own_puts && pattern.start > variable.last_written;
  mirror.note_written(variable, pattern.box());
  const bool sends = !pattern.are_replicas || job.connection().rank() == pattern.first_rank;
  if (fits_transfer(request, pattern) && (pattern.is_tiling || is_unwritten)) {
    const Parts none;
    const Parts& parts = sends ? request.parts : none;
    variable.handle.write(map_for(job, pattern, parts, pattern.are_replicas),
                          {stored_type(request), request.values, parts.elements()}, pattern.box().slab());
    return;
  }
  if (sends) {
    send_puts(job, request);
    job.writer().flush();
  }
  Internal::end_puts(variable.handle, pattern.box().slab());
}

void get_pattern(Job& job, const Request& request, const Pattern& pattern) {
  const Variable& variable = request.variable->handle;
  const Output values(stored_type(request), request.values, request.parts.elements());
  const bool is_for_all = pattern.are_replicas && pattern.is_one_part && !pattern.has_strides &&
                          std::cmp_equal(pattern.ranks, job.connection().size());
  if (is_for_all && values.type != Type::string) {
    variable.get_all(values, pattern.box().slab());
  } else if (fits_transfer(request, pattern)) {
    variable.read(map_for(job, pattern, request.parts, false), values, pattern.box().slab());
  } else {
    get_alone(job, request);
  }
}

}  // namespace

void put_together(Job& job, Mirror& mirror, std::span<const Request> requests) {
  job.writer().flush();
  const std::vector<Pattern> patterns = patterns_of(job, requests);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (patterns[i].ranks > 0) {
      put_pattern(job, mirror, requests[i], patterns[i]);
    }
  }
}

void get_together(Job& job, std::span<const Request> requests) {
  job.writer().flush();
  const std::vector<Pattern> patterns = patterns_of(job, requests);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (patterns[i].ranks > 0) {
      get_pattern(job, requests[i], patterns[i]);
    }
  }
}

// Where nothing was written, one cell is enough to add the record.
void fill_together(Job& job, Mirror& mirror, Mirror::MirroredVariable& variable, std::size_t record) {
  job.writer().flush();
  const Extents shape = variable.handle.shape();
  Pattern nothing;
  nothing.start.resize(shape.size());
  nothing.start.front() = record;
  nothing.count.assign(shape.size(), 1);
  variable.has_own_puts = job.any(variable.has_own_puts);
  if (variable.has_own_puts || nothing.start <= variable.last_written) {
    std::copy(shape.begin() + 1, shape.end(), nothing.count.begin() + 1);
  }
  nothing.key = proto::hash_of_bytes(
      {reinterpret_cast<const char*>(nothing.count.data()), std::span(nothing.count).size_bytes()});
  mirror.lengthen_for(variable, nothing.box());
  variable.handle.write(map_for(job, nothing, {}, false), {variable.handle.type(), nullptr, 0},
                        nothing.box().slab());
}

void put_alone(Job& job, Mirror& mirror, const Request& request) {
  require_closes_succeeded();
  for (std::size_t i = 0; i < request.parts.size(); ++i) {
    mirror.lengthen_for(*request.variable, request.parts[i]);
  }
  request.variable->has_own_puts = true;
  send_puts(job, request);
}

void await_own_puts(Job& job) {
  if (job.has_several_ranks()) {
    job.writer().flush();
    Internal::await_puts(job.connection());
  }
}

void get_alone(Job& job, const Request& request) {
  job.writer().flush();
  const Variable& variable = request.variable->handle;
  for_each_part_of(request, [&](const Part& part, const Output& values) {
    if (values.type == Type::string) {
      std::ranges::transform(variable.get_strings(part.slab()), static_cast<char**>(values.data),
                             [](const std::string& text) { return strdup(text.c_str()); });
    } else {
      variable.get(values, part.slab());
    }
  });
}

}  // namespace millrace::netcdf
