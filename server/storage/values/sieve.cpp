#include "server/storage/values/sieve.hpp"

#include <algorithm>
#include <cstring>

#include "proto/base/errors.hpp"
#include "proto/model/region.hpp"

namespace millrace::server {
namespace {

constexpr std::uint64_t widest_sieved_step = 1024;  // copying this many bytes costs less than a system call
constexpr std::uint64_t sieve_bytes = 512U << 10;   // this many bytes stay in the processor's cache

template <std::size_t width>
void copy_elements(const char* from, std::size_t from_step, char* to, std::size_t to_step,
                   std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step, from + i * from_step, width);
  }
}

auto copier_for(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return copy_elements<1>;
    case 2:
      return copy_elements<2>;
    case 4:
      return copy_elements<4>;
    default:
      return copy_elements<8>;
  }
}

proto::Slab dimensions_of(const proto::Slab& slab, std::size_t begin, std::size_t end) {
  const auto part = [&](const proto::Shape& all) {
    const std::span kept = std::span(all).subspan(begin, end - begin);
    return proto::Shape(kept.begin(), kept.end());
  };
  return {.start = part(slab.start), .count = part(slab.count), .stride = part(slab.stride)};
}

// Records lie far apart, so their dimension is never sieved.
std::size_t first_sieved_dimension(const proto::Schema& schema, proto::VariableId variable) {
  return schema.has_records(variable) ? 1 : 0;
}

}  // namespace

std::optional<Sieve> Sieve::of(const proto::Schema& schema, proto::VariableId variable,
                               const proto::Slab& slab, const proto::Shape& chunks) {
  if (schema[variable].type == Type::string || schema.has_inner_unlimited(variable)) {
    return std::nullopt;
  }
  const proto::Shape shape = schema.shape(variable);
  const std::size_t width = size_of(schema[variable].type);
  std::optional<std::size_t> outermost;
  std::uint64_t block_bytes = width;
  for (std::size_t d = shape.size();
       d-- > first_sieved_dimension(schema, variable) && block_bytes <= widest_sieved_step;) {
    if (slab.count[d] > 1 && slab.stride[d] <= widest_sieved_step / block_bytes &&
        (chunks.empty() || slab.stride[d] <= chunks[d])) {
      outermost = d;
    }
    if (!chunks.empty() && chunks[d] < shape[d]) {
      break;
    }
    block_bytes *= shape[d];
  }
  if (!outermost) {
    return std::nullopt;
  }
  Sieve sieve;
  sieve.outer_ = dimensions_of(slab, 0, *outermost + 1);
  sieve.block_shape_.assign(shape.begin() + static_cast<std::ptrdiff_t>(*outermost) + 1, shape.end());
  sieve.block_bytes_ = proto::element_count(sieve.block_shape_) * width;
  sieve.element_bytes_ = width;
  const proto::Region picked(sieve.block_shape_, dimensions_of(slab, *outermost + 1, shape.size()));
  picked.for_each_run([&](proto::Range run) {
    for (std::uint64_t element = run.begin; element < run.end; ++element) {
      sieve.picked_.push_back(element * width);
    }
  });
  const bool has_gaps = sieve.picked_.size() * width < sieve.step_bytes();
  return has_gaps ? std::optional(std::move(sieve)) : std::nullopt;
}

proto::Range Sieve::reach(const proto::Schema& schema, proto::VariableId variable, proto::Range elements) {
  const proto::Shape shape = schema.shape(variable);
  const std::uint64_t most = widest_sieved_step / std::max<std::size_t>(1, size_of(schema[variable].type));
  std::uint64_t block = 1;
  for (std::size_t end = shape.size();
       end > first_sieved_dimension(schema, variable) + 1 && shape[end - 1] <= most / block; --end) {
    block *= shape[end - 1];
  }
  return {.begin = elements.begin / block * block, .end = proto::divide_up(elements.end, block) * block};
}

void Sieve::for_each_part(const std::function<void(const proto::Slab&, std::uint64_t)>& visit) const {
  const std::uint64_t blocks = proto::element_count(outer_.count);
  std::uint64_t step = sieve_bytes / step_bytes();
  step -= step > outer_.count.back() ? step % outer_.count.back() : 0;
  for (std::uint64_t first = 0; first < blocks; first += step) {
    for (proto::Slab& part : proto::part_of_slab(outer_, first, std::min(step, blocks - first))) {
      const std::uint64_t in_row = part.count.back();
      part.count.back() = (in_row - 1) * outer_.stride.back() + 1;
      part.stride.back() = 1;
      part.count.insert(part.count.end(), block_shape_.begin(), block_shape_.end());
      part.start.resize(part.count.size(), 0);
      part.stride.resize(part.count.size(), 1);
      visit(part, in_row);
    }
  }
}

std::string Sieve::get(const Reader& read) const {
  const std::size_t picked_bytes = picked_.size() * element_bytes_;
  const auto copy = copier_for(element_bytes_);
  std::string values(proto::element_count(outer_.count) * picked_bytes, '\0');
  char* next = values.data();
  for_each_part([&](const proto::Slab& covering, std::uint64_t blocks) {
    const std::string found = read(covering);
    for (std::size_t row = 0; row < found.size(); row += row_bytes(blocks), next += blocks * picked_bytes) {
      for (std::size_t i = 0; i < picked_.size(); ++i) {
        copy(&found[row + picked_[i]], step_bytes(), next + i * element_bytes_, picked_bytes, blocks);
      }
    }
  });
  return values;
}

void Sieve::put(std::string_view values, const Reader& read, const Writer& write) const {
  const std::size_t picked_bytes = picked_.size() * element_bytes_;
  const auto copy = copier_for(element_bytes_);
  const char* next = values.data();
  for_each_part([&](const proto::Slab& covering, std::uint64_t blocks) {
    std::string found = read(covering);
    for (std::size_t row = 0; row < found.size(); row += row_bytes(blocks), next += blocks * picked_bytes) {
      for (std::size_t i = 0; i < picked_.size(); ++i) {
        copy(next + i * element_bytes_, picked_bytes, &found[row + picked_[i]], step_bytes(), blocks);
      }
    }
    write(covering, found);
  });
}

}  // namespace millrace::server
