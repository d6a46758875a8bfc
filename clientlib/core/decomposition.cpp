#include <algorithm>

#include "clientlib/core/states.hpp"
#include "clientlib/maps/netcdf_map.hpp"

namespace millrace {

Extents Decomposition::shape() const {
  return state_->shape;
}

std::size_t Decomposition::local_size() const {
  return state_->local_size;
}

void Decomposition::save(const std::filesystem::path& path) const {
  const detail::BlockedTimer blocked(*state_->job, client::CallKind::decomposition);
  if (state_->freed) {
    proto::fail(ErrorCode::invalid, "a decomposition that has been freed cannot be saved");
  }
  const auto rank = std::int64_t{state_->job->settings.rank};
  const Format format = state_->shares.elements() > INT32_MAX ? Format::cdf5 : Format::cdf2;
  File file = detail::create_file(state_->job, path, CreateOptions{.format = format});
  maps::NetcdfMapWriter writer(file, state_->shape.empty() ? Extents{1} : shape(),
                               state_->job->settings.size);
  Variable& maplen = writer.maplen();
  maplen.put(state_->local_size, {.start = {rank}, .count = {1}});
  file.check();

  // Only rank 0 reads all the lengths. To pass the longest to the other ranks, it stores that in its own
  // entry, until write_rank() restores it.
  const Slab first{.start = {0}, .count = {1}};
  if (rank == 0) {
    maplen.put(std::ranges::max(maplen.get<std::int32_t>()), first);
  }
  writer.add_table(maplen.get_all<std::int32_t>(first).front());
  writer.write_rank(rank, client::indices_of(state_->segments, state_->shares, state_->local_size));
  file.close();
}

void Decomposition::free() {
  const detail::BlockedTimer blocked(*state_->job, client::CallKind::decomposition);
  if (!state_->freed && state_->job->active()) {
    state_->job->read_cache.drop(state_->id);
    wire::Call call;
    call.set_free_decomposition(index_of(state_->id));
    state_->job->call(call);
  }
  state_->freed = true;
  state_->segments = {};
  state_->spans = {};
}

}  // namespace millrace
