#include "clientlib/netcdf/serving/writer.hpp"

#include <algorithm>
#include <utility>

#include "clientlib/core/internal.hpp"

namespace millrace::netcdf {
namespace {

constexpr std::size_t least_written_bytes = 2048;
constexpr std::size_t most_bytes_to_join = 32U << 10;  // a larger put costs less than its copy
constexpr std::size_t most_joined_bytes = 512U << 10;
constexpr std::size_t most_maps = 128;

std::string_view bytes_of(const Input& values) {
  return {static_cast<const char*>(values.data), values.count * size_of(values.type)};
}

}  // namespace

const Decomposition& Writer::map(std::uint64_t key, const std::function<Decomposition()>& make) {
  const auto found = std::ranges::find(maps_, key, &decltype(maps_)::value_type::first);
  if (found != maps_.end()) {
    maps_.splice(maps_.begin(), maps_, found);
    return found->second;
  }
  if (maps_.size() == most_maps) {
    maps_.back().second.free();
    maps_.pop_back();
  }
  return maps_.emplace_front(key, make()).second;
}

void Writer::send(Variable& variable, const Slab& slab, const Input& values) {
  if (bytes_of(values).size() < least_written_bytes || connection_->size() > 1) {
    variable.put(values, slab);
  } else {
    variable.write(map(values.count, [&] { return detail::Internal::undivided(*connection_, values.count); }),
                   values, slab);
  }
}

// The part has to follow the slab along its first dimension that is longer than 1, or along an earlier one.
bool Writer::try_to_join(const Variable& variable, const Part& part, const Input& values) {
  if (joined_variable_ != &variable || joined_values_.size() + bytes_of(values).size() > most_joined_bytes) {
    return false;
  }
  Slab& slab = joined_slab_;
  const auto is_alike = [&](std::size_t d) {
    return std::cmp_equal(part.start[d], slab.start[d]) && std::cmp_equal(part.count[d], slab.count[d]);
  };
  std::size_t along = 0;
  while (along < part.start.size() && is_alike(along) && part.count[along] == 1) {
    ++along;
  }
  bool follows =
      along < part.start.size() && std::cmp_equal(part.start[along], slab.start[along] + slab.count[along]);
  for (std::size_t d = along + 1; follows && d < part.start.size(); ++d) {
    follows = is_alike(d);
  }
  if (follows) {
    slab.count[along] += static_cast<std::int64_t>(part.count[along]);
    joined_values_ += bytes_of(values);
  }
  return follows;
}

void Writer::put(Variable& variable, const Part& part, const Input& values) {
  const bool may_join = part.stride.empty() && bytes_of(values).size() <= most_bytes_to_join;
  const bool is_joined = may_join && try_to_join(variable, part, values);
  if (is_joined) {
    return;
  }
  flush();
  if (!may_join) {
    send(variable, part.slab(), values);
    return;
  }
  joined_variable_ = &variable;
  joined_slab_ = part.slab();
  joined_values_ = bytes_of(values);
}

void Writer::flush() {
  if (Variable* const variable = std::exchange(joined_variable_, nullptr)) {
    const Type type = variable->type();
    send(*variable, joined_slab_, {type, joined_values_.data(), joined_values_.size() / size_of(type)});
  }
}

}  // namespace millrace::netcdf
