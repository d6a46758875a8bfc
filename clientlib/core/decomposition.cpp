#include <algorithm>

#include "clientlib/core/states.hpp"

namespace millrace {

Extents Decomposition::shape() const {
  return state_->shape;
}

std::size_t Decomposition::local_size() const {
  return state_->local_size;
}

void Decomposition::save(const std::filesystem::path& path) const {
  const detail::BlockedTimer blocked(*state_->job);
  if (state_->freed) {
    proto::fail(ErrorCode::invalid, "a decomposition that has been freed cannot be saved");
  }
  const auto rank = std::int64_t{state_->job->settings.rank};
  const bool wide = state_->shares.elements() > INT32_MAX;
  const Type index_type = wide ? Type::int64 : Type::int32;
  const Extents lengths = state_->shape.empty() ? Extents{1} : shape();

  File file =
      detail::create_file(state_->job, path, CreateOptions{.format = wide ? Format::cdf5 : Format::cdf2});
  file.set_attribute("array_order", "C");
  const Dimension dims = file.add_dimension("dims", std::ssize(lengths));
  const Dimension task = file.add_dimension("task", state_->job->settings.size);
  Variable global_size = file.add_variable("global_size", index_type, {dims});
  Variable maplen = file.add_variable<std::int32_t>("maplen", {task});
  global_size.put_all(lengths);
  maplen.put(state_->local_size, {.start = {rank}, .count = {1}});
  file.check();

  // Only rank 0 reads all the lengths. To pass the longest to the other ranks, it stores that in its own
  // entry for a moment, and then restores the entry.
  const Slab first{.start = {0}, .count = {1}};
  if (rank == 0) {
    maplen.put(std::ranges::max(maplen.get<std::int32_t>()), first);
  }
  const std::int32_t longest = maplen.get_all<std::int32_t>(first).front();
  if (rank == 0) {
    maplen.put(state_->local_size, first);
  }
  file.set_attribute("max_maplen", longest);
  Variable map =
      file.add_variable("map", index_type, {task, file.add_dimension("map_element", std::max(longest, 1))});
  map.put(client::indices_of(state_->segments, state_->shares, state_->local_size),
          {.start = {rank, 0}, .count = {1, state_->local_size}});
  file.close();
}

void Decomposition::free() {
  const detail::BlockedTimer blocked(*state_->job);
  if (!state_->freed && state_->job->active()) {
    state_->job->forget_reads(state_->job->read_cache.drop(state_->id));
    state_->job->call(proto::Free{state_->id});
  }
  state_->freed = true;
  state_->segments = {};
}

}  // namespace millrace
