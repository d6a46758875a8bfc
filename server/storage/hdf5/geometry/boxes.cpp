#include "server/storage/hdf5/geometry/boxes.hpp"

#include <algorithm>
#include <cstring>

namespace millrace::server::hdf5 {
namespace {

using proto::Shape;

// The number of leading dimensions that must be walked to visit `part` in runs that are contiguous in `box`.
std::size_t outer_dimensions(const Box& box, const Box& part) {
  std::size_t d = part.count.size();
  while (d > 0 && part.count[d - 1] == box.count[d - 1]) {
    --d;
  }
  return d == 0 ? 0 : d - 1;
}

}  // namespace

std::uint64_t offset_in(const Box& box, const Shape& point) {
  std::uint64_t offset = 0;
  for (std::size_t d = 0; d < point.size(); ++d) {
    offset = offset * box.count[d] + point[d] - box.start[d];
  }
  return offset;
}

proto::Range hull_in(const Box& box, const Box& part) {
  std::uint64_t last = 0;
  for (std::size_t d = 0; d < part.start.size(); ++d) {
    last = last * box.count[d] + part.start[d] + part.count[d] - 1 - box.start[d];
  }
  return {.begin = offset_in(box, part.start), .end = last + 1};
}

void BoxValues::copy_to(std::byte* target, std::uint64_t skipped, std::uint64_t count,
                        std::size_t element_bytes) const {
  if (pieces != nullptr) {
    pieces->assemble(first + skipped, count, target);
  } else {
    std::memcpy(target, data + skipped * element_bytes, count * element_bytes);
  }
}

void BoxValues::copy_from(const std::byte* values, std::uint64_t skipped, std::uint64_t count,
                          std::size_t element_bytes) const {
  if (pieces != nullptr) {
    pieces->distribute(first + skipped, count, values);
  } else {
    std::memcpy(data + skipped * element_bytes, values, count * element_bytes);
  }
}

std::vector<BoxValues> blocks_of(const ValueRun& value_run, const Shape& shape, bool has_records,
                                 std::size_t element_bytes) {
  std::vector<BoxValues> blocks;
  std::uint64_t done = 0;
  const auto record = std::span(shape).subspan(has_records ? 1 : 0);
  for (proto::Slab& slab : proto::slabs_of_range(record, value_run.first, value_run.count)) {
    if (has_records) {
      slab.start.insert(slab.start.begin(), value_run.record);
      slab.count.insert(slab.count.begin(), 1);
    }
    std::byte* const data = value_run.data != nullptr ? value_run.data + done * element_bytes : nullptr;
    blocks.push_back({.box = {.start = std::move(slab.start), .count = std::move(slab.count)},
                      .data = data,
                      .pieces = value_run.pieces,
                      .first = value_run.first - value_run.pieces_lag + done});
    done += blocks.back().box.elements();
  }
  return blocks;
}

proto::Slab slab_of(const Box& box) {
  return {.start = box.start, .count = box.count, .stride = Shape(box.start.size(), 1)};
}

Box bounds_of(const proto::Slab& slab) {
  Box bounds{.start = slab.start, .count = slab.count};
  for (std::size_t d = 0; d < bounds.count.size(); ++d) {
    bounds.count[d] = (slab.count[d] - 1) * slab.stride[d] + 1;
  }
  return bounds;
}

bool is_dense(const proto::Slab& slab) {
  return std::ranges::all_of(slab.stride, [](std::uint64_t stride) { return stride == 1; });
}

BoxValues block_of(const proto::Slab& slab, std::string_view values) {
  return {.box = {.start = slab.start, .count = slab.count},
          .data = reinterpret_cast<std::byte*>(const_cast<char*>(values.data()))};
}

Box intersection(const Box& a, const Box& b) {
  Box common = a;
  for (std::size_t d = 0; d < a.start.size(); ++d) {
    common.start[d] = std::max(a.start[d], b.start[d]);
    const std::uint64_t end = std::min(a.start[d] + a.count[d], b.start[d] + b.count[d]);
    common.count[d] = std::max(end, common.start[d]) - common.start[d];
  }
  return common;
}

Box whole(const Shape& shape) {
  return {.start = Shape(shape.size()), .count = shape};
}

void for_each_chunk(const Box& box, const Shape& chunks, const std::function<void(const Box&)>& visit) {
  Shape first = box.start;
  for (std::size_t d = 0; d < first.size(); ++d) {
    first[d] -= first[d] % chunks[d];
  }
  Box chunk{.start = first, .count = chunks};
  for (bool more = box.elements() > 0; more;) {
    visit(chunk);
    more = false;
    for (std::size_t d = first.size(); d-- > 0;) {
      chunk.start[d] += chunks[d];
      more = chunk.start[d] < box.start[d] + box.count[d];
      if (more) {
        break;
      }
      chunk.start[d] = first[d];
    }
  }
}

std::byte* contiguous_part(const BoxValues& block, const Box& part, std::size_t element_bytes) {
  const auto outer = std::span(part.count).first(outer_dimensions(block.box, part));
  return block.pieces == nullptr && proto::element_count(outer) == 1
             ? block.data + offset_in(block.box, part.start) * element_bytes
             : nullptr;
}

void copy_overlap(const BoxValues& from, const BoxValues& to, std::size_t element_bytes) {
  for_each_run(intersection(from.box, to.box), from.box, to.box,
               [&](std::uint64_t in_from, std::uint64_t in_to, std::uint64_t count) {
                 from.copy_to(to.data + in_to * element_bytes, in_from, count, element_bytes);
               });
}

void for_each_run(const Box& part, const Box& a, const Box& b, const RunVisitor& visit) {
  const std::size_t outer = std::max(outer_dimensions(a, part), outer_dimensions(b, part));
  const std::uint64_t run = proto::element_count(std::span(part.count).subspan(outer));
  Shape point = part.start;
  for (bool more = part.elements() > 0; more;) {
    visit(offset_in(a, point), offset_in(b, point), run);
    more = false;
    for (std::size_t d = outer; d-- > 0;) {
      ++point[d];
      more = point[d] < part.start[d] + part.count[d];
      if (more) {
        break;
      }
      point[d] = part.start[d];
    }
  }
}

}  // namespace millrace::server::hdf5
