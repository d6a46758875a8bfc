#include "server/storage/slabs.hpp"

#include <algorithm>
#include <cstring>

#include "server/storage/ledger.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t widest_narrow_step = 4096;
constexpr std::uint64_t bytes_of_rows = 512U << 10;  // they stay in the processor's cache

template <std::size_t width>
void copy_elements(const char* from, std::size_t from_step, char* to, std::size_t to_step,
                   std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step, from + i * from_step, width);
  }
}

auto copier_for(std::size_t element_bytes) {
  return element_bytes == 1   ? copy_elements<1>
         : element_bytes == 2 ? copy_elements<2>
         : element_bytes == 4 ? copy_elements<4>
                              : copy_elements<8>;
}

// Visits the slab in parts: the rows with their gaps, and how many elements of each row are the slab's.
void for_each_rows(const proto::Slab& slab, std::size_t element_bytes,
                   const std::function<void(const proto::Slab& rows, std::uint64_t count)>& visit) {
  const std::uint64_t elements = proto::element_count(slab.count);
  std::uint64_t step = bytes_of_rows / (slab.stride.back() * element_bytes);
  step -= step > slab.count.back() ? step % slab.count.back() : 0;
  for (std::uint64_t first = 0; first < elements; first += step) {
    for (proto::Slab& rows : proto::part_of_slab(slab, first, std::min(step, elements - first))) {
      const std::uint64_t count = rows.count.back();
      rows.count.back() = (count - 1) * slab.stride.back() + 1;
      rows.stride.back() = 1;
      visit(rows, count);
    }
  }
}

}  // namespace

bool has_narrow_gaps(const proto::Schema& schema, proto::VariableId variable, const proto::Slab& slab) {
  const Type type = schema[variable].type;
  const std::size_t outer = schema.has_records(variable) ? 1 : 0;  // records lie far apart
  return type != Type::string && slab.count.size() > outer && slab.count.back() > 1 &&
         slab.stride.back() > 1 && slab.stride.back() <= widest_narrow_step / size_of(type);
}

std::string get_by_rows(const proto::Slab& slab, std::size_t element_bytes, const SlabReader& read) {
  std::string values(proto::element_count(slab.count) * element_bytes, '\0');
  char* next = values.data();
  for_each_rows(slab, element_bytes, [&](const proto::Slab& rows, std::uint64_t count) {
    const std::string found = read(rows);
    for (std::size_t row = 0; row < found.size(); row += rows.count.back() * element_bytes) {
      copier_for(element_bytes)(&found[row], slab.stride.back() * element_bytes, next, element_bytes, count);
      next += count * element_bytes;
    }
  });
  return values;
}

void put_by_rows(const proto::Slab& slab, std::size_t element_bytes, std::string_view values,
                 const SlabReader& read, const SlabWriter& write) {
  const char* next = values.data();
  for_each_rows(slab, element_bytes, [&](const proto::Slab& rows, std::uint64_t count) {
    std::string found = read(rows);
    for (std::size_t row = 0; row < found.size(); row += rows.count.back() * element_bytes) {
      copier_for(element_bytes)(next, element_bytes, &found[row], slab.stride.back() * element_bytes, count);
      next += count * element_bytes;
    }
    write(rows, found);
  });
}

void for_each_extents(const proto::Schema& schema, proto::VariableId variable, const proto::Slab& slab,
                      std::byte* values, const std::function<void(std::span<const Extent>)>& visit) {
  constexpr std::uint64_t most_extents = 1U << 16;
  const proto::Shape shape = schema.shape(variable);
  const std::uint64_t record_elements = proto::element_count(schema.record_shape(variable));
  const std::size_t width = size_of(schema[variable].type);
  std::vector<Extent> extents;
  for_each_run(shape, slab, [&](proto::Range run) {
    while (!run.empty()) {
      if (extents.size() == most_extents) {
        visit(std::exchange(extents, {}));
      }
      const std::uint64_t first = run.begin % record_elements;
      const std::uint64_t count = std::min(run.size(), record_elements - first);
      extents.push_back({.variable = variable,
                         .record = run.begin / record_elements,
                         .first = first,
                         .count = count,
                         .data = values});
      values += count * width;
      run.begin += count;
    }
  });
  visit(extents);
}

}  // namespace millrace::server
