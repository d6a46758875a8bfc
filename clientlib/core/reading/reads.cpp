// Decomposed reads.
#include "clientlib/core/reading/read.hpp"
#include "clientlib/core/transfers.hpp"
#include "proto/model/elements.hpp"

namespace millrace {
namespace detail {

Read::Read(const std::shared_ptr<FileState>& file, wire::Transfer call,
           const std::shared_ptr<DecompositionState>& map, const Output& values)
    : file_(file),
      job_(*file->job),
      call_(std::move(call)),
      map_(map),
      values_(values),
      prefetcher_(file->prefetcher && !call_.has_slab() ? &*file->prefetcher : nullptr) {}

void Read::run() {
  const bool is_served = prefetcher_ != nullptr && (from_cache() || from_resident_file());
  if (!is_served) {
    from_server();
  }
}

// A model that reads many larger arrays in a row has pushed one out of the cache before it uses it.
proto::Stores Read::stores_for_size() const {
  constexpr std::size_t least_streamed_bytes = 1U << 20;
  return values_.count * size_of(values_.type) >= least_streamed_bytes ? proto::Stores::streaming
                                                                       : proto::Stores::cached;
}

// Returns the number of values that did not fit.
std::size_t Read::unpack(const std::byte* packed, const client::LocalSegment& each) {
  const std::size_t width = size_of(values_.type);
  std::size_t out_of_range = 0;
  if (values_.type != stored_type_) {
    scratch_.resize(std::max<std::size_t>(scratch_.size(), each.local.size() * width));
    out_of_range = proto::convert(stored_type_, packed, values_.type, scratch_.data(), each.local.size(),
                                  proto::default_fill(values_.type));
    packed = scratch_.data();
  }
  each.local.scatter(packed, static_cast<std::byte*>(values_.data), width, stores_);
  return out_of_range;
}

// Ignores values that are out of range: the server reports those, so that every rank gets the error.
void Read::unpack(Fetch::Replies replies, std::size_t place) {
  for (const client::ReadResult::Reply& reply : replies) {
    if (!reply.values.view.empty()) {
      const client::LocalSegment& each = map_->segments[reply.segment];
      const std::size_t bytes = bytes_of(each.segment, call_);
      unpack(reply.values.view.data() + place * bytes, each);
      job_.statistics.bytes_read += bytes;
    }
  }
}

// Gets these cells of the record with no collective call.
void Read::get_cells(proto::Range cells, std::byte* values) const {
  const Variable variable(file_, call_.variable());
  proto::Shape shape = file_->schema.shape(proto::VariableId{call_.variable()});
  shape.erase(shape.begin(), shape.begin() + (call_.has_record() ? 1 : 0));
  for (proto::Slab& slab : proto::slabs_of_range(shape, cells.begin, cells.size())) {
    if (call_.has_record()) {
      slab.start.insert(slab.start.begin(), call_.record());
      slab.count.insert(slab.count.begin(), 1);
    }
    const std::uint64_t count = proto::element_count(slab.count);
    variable.get({stored_type_, values, count}, {.start = slab.start, .count = slab.count});
    values += count * size_of(stored_type_);
  }
}

// For a file that may have changed. Ranks learn of that at different times, so each gets its own values
// without a collective call.
void Read::read_alone() {
  const std::size_t width = size_of(stored_type_);
  std::size_t out_of_range = 0;
  for (const client::LocalSegment& each : map_->segments) {
    const proto::Selection& cells = each.segment.cells;
    const proto::Range within{.begin = cells.begin(), .end = cells.end()};
    const std::uint64_t block = map_->shares.block(each.segment.owner, each.segment.round).begin;
    std::vector<std::byte> stored(within.size() * width);
    get_cells({.begin = block + within.begin, .end = block + within.end}, stored.data());
    std::vector<std::byte> packed(cells.size() * width);
    cells.gather_within(within, stored.data(), packed.data(), width);
    out_of_range += unpack(packed.data(), each);
  }
  if (out_of_range > 0) {
    throw file_->range_error(proto::VariableId{call_.variable()}, out_of_range, values_.type);
  }
}

// A failed fetch is not reported here. The read goes to the server instead, which meets the failure again and
// reports it for this call.
bool Read::from_cache() {
  const auto record = job_.read_cache.take(
      {.file = file_->id, .decomposition = map_->id, .record = proto::record_at(call_, 0)});
  if (!record || !record->result) {
    return false;
  }
  const client::ReadResult& fetched = *record->result;
  job_.membership().wait([&](const client::Outbox&) { return fetched.over; });
  if (fetched.failure && fetched.failure->code() != ErrorCode::range) {
    prefetcher_->stop();
    return false;
  }
  if ((fetched.failure || record->read_as != values_.type) &&
      !proto::always_fits(stored_type_, values_.type)) {
    return false;
  }
  job_.note_cached(proto::fingerprint(call_), call_.name(), proto::record_of(call_));
  if (record->rest && !prefetcher_->is_in_order()) {
    job_.read_cache.compact(*record->rest, [&](std::size_t bytes) {
      const proto::Arena::Buffer room = job_.membership().staging().try_cache_room(bytes, 0);
      return room ? room : client::room_outside_staging(bytes);
    });
  }
  prefetcher_->note_read(call_, map_, true);
  if (job_.is_opened_for_writing(file_->id)) {
    read_alone();
  } else {
    stores_ = stores_for_size();
    unpack(fetched.replies, record->place);
  }
  return true;
}

// Guesses are made before the read is waited for if they can be, so that the server handles both in one step.
void Read::from_server() {
  const bool guesses_first = prefetcher_ != nullptr && prefetcher_->can_guess_during(call_, *map_);
  Fetch fetch(call_, *map_);
  if (guesses_first) {
    fetch.request_all();
    prefetcher_->note_read(call_, map_, false);
  }
  const std::optional<Error> failure = fetch.receive([&](Fetch::Replies replies) { unpack(replies, 0); });
  if (prefetcher_ != nullptr && !guesses_first && (!failure || failure->code() == ErrorCode::range)) {
    prefetcher_->note_read(call_, map_, false);
  }
  if (failure) {
    throw Error(*failure);
  }
}

}  // namespace detail

void Variable::read(const Decomposition& decomposition, Output values,
                    std::optional<std::int64_t> record) const {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::read);
  const proto::VariableId id{id_};
  file_->with_error_context([&] {
    file_->check_open();
    detail::check_transfer(*file_, id, *decomposition.state_, values.type, values.count, record);
  });
  detail::Read(file_, detail::transfer_of(*file_, id, *decomposition.state_, record, values.type),
               decomposition.state_, values)
      .run();
}

void Variable::read_region(const Decomposition& decomposition, Output values, const Slab& region) const {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::read);
  const proto::VariableId id{id_};
  const proto::Slab slab = file_->with_error_context([&] {
    file_->check_open();
    return detail::checked_region(*file_, id, *decomposition.state_, values.type, values.count, region);
  });
  detail::Read(file_, detail::transfer_of(*file_, id, *decomposition.state_, slab, values.type),
               decomposition.state_, values)
      .run();
}

void File::prefetch(const Decomposition& decomposition, std::optional<std::int64_t> record) {
  const detail::BlockedTimer blocked(*file_->job, client::CallKind::read);
  file_->with_error_context([&] {
    file_->check_open();
    detail::check_usable(*file_, *decomposition.state_, "a prefetch");
    if (record && *record < 0) {
      proto::fail(ErrorCode::bounds, "there is no record ", *record, " to prefetch");
    }
  });
  if (file_->prefetcher) {
    file_->prefetcher->prefetch(decomposition.state_, record);
  }
}

}  // namespace millrace
