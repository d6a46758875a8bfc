// How a Read is served from a resident file.
#include "clientlib/core/reading/read.hpp"
#include "proto/model/elements.hpp"

namespace millrace::detail {
namespace {

// The server copies each value this often on its way to the caller's buffer.
constexpr std::uint64_t copies_through_server = 3;

// A rank copies this many bytes in less time than the messages of one read take.
constexpr std::uint64_t bytes_per_round_trip = 512U << 10;

constexpr std::uint64_t bytes_between_votes = 32U << 20;
constexpr std::uint64_t least_counted_bytes = 32U << 10;  // of one read

}  // namespace

// The record's bytes in the file. Empty if it is not all there, because the server reports that.
std::optional<proto::Range> Read::place_in(const wire::ResidentFile& file) const {
  const proto::Schema& schema = file_->schema;
  const proto::VariableId id{call_.variable()};
  if (call_.has_record() && call_.record() >= schema[schema[id].dimensions.front()].length) {
    return std::nullopt;
  }
  const std::uint64_t bytes = map_->shares.elements() * size_of(stored_type_);
  const std::uint64_t stride = schema.has_records(id) ? file.record_stride() : bytes;
  const std::uint64_t begin = file.origins(static_cast<int>(call_.variable())) + call_.record() * stride;
  if (bytes == 0 || begin + bytes > file.size()) {
    return std::nullopt;
  }
  return proto::Range{.begin = begin, .end = begin + bytes};
}

// Returns false if that fails, or if the file may have changed before it was done.
bool Read::read_own_cells(const client::ResidentFile& file, std::uint64_t address) {
  const std::size_t width = size_of(stored_type_);
  stores_ = stores_for_size();
  std::uint64_t bytes_read = 0;
  for (std::size_t i = 0; i < map_->segments.size(); ++i) {
    const auto& [segment, local] = map_->segments[i];
    if (i == map_->spans.size()) {
      map_->spans.push_back(proto::spans_of(segment.cells));
    }
    const std::size_t bytes = segment.cells.size() * width;
    const std::optional<std::uint64_t> in_place =
        values_.type == stored_type_ ? local.contiguous() : std::nullopt;
    std::byte* const packed = in_place ? static_cast<std::byte*>(values_.data) + *in_place * width
                                       : job_.resident_files.room_to_pack(bytes);
    const std::uint64_t block = address + map_->shares.block(segment.owner, segment.round).begin * width;
    if (!job_.resident_files.read(file, block, segment.cells, map_->spans[i], width, packed,
                                  in_place ? stores_ : proto::Stores::cached)) {
      return false;
    }
    if (!in_place) {
      unpack(packed, map_->segments[i]);
    }
    bytes_read += bytes;
  }
  if (!file.is_unchanged() || job_.is_opened_for_writing(file_->id)) {
    return false;
  }
  job_.statistics.bytes_read += bytes_read;
  return true;
}

// Other ranks may be past this read, so its failure cannot be theirs too. To keep their paths from parting,
// it fails the job.
void Read::read_alone_or_fail_job() {
  try {
    read_alone();
  } catch (const Error& error) {
    const std::string& name = file_->schema[proto::VariableId{call_.variable()}].name;
    job_.fail_job(proto::within(proto::concat("rank ", job_.settings.rank, ", reading '", name, "'"), error));
  }
}

// The ranks leave the file to the server if one has had to read alone, which is slow, or if the file has left
// the page cache. A vote is counted only at the next one, so that a read seldom waits for the server.
void Read::vote_now_and_then(client::ResidentFile& file, std::uint64_t bytes) {
  client::Vote& vote = file.vote();
  vote.bytes_since += std::max(bytes, least_counted_bytes);
  if (vote.bytes_since < bytes_between_votes) {
    return;
  }
  vote.bytes_since = 0;
  if (vote.last && !job_.end_pool(*vote.last).empty()) {
    job_.resident_files.drop(file_->id);
    prefetcher_->guess_now();
    return;
  }
  const bool wants_to_leave = vote.has_failed_here || (job_.settings.rank == 0 && !file.is_still_resident());
  vote.last = job_.begin_pool(wants_to_leave ? proto::Pooled{{0, 1}} : proto::Pooled());
}

// A rank with scattered cells copies far more than it keeps. That still beats waiting for the server, but not
// a read that was foreseen. Values that may not fit the caller's type are left to the server, which tells
// every rank.
bool Read::from_resident_file() {
  client::ResidentFile* const file = job_.resident_files.find(file_->id);
  if (file == nullptr || !proto::always_fits(stored_type_, values_.type)) {
    return false;
  }
  const std::size_t width = size_of(stored_type_);
  const client::Outbox::RankMaxima most = map_->await_maxima();
  const std::uint64_t cost_through_server = copies_through_server * most.elements;
  const std::optional<proto::Range> place = place_in(file->described());
  if (!place || most.span_cost > cost_through_server + bytes_per_round_trip / width) {
    return false;
  }
  const bool is_read = read_own_cells(*file, place->begin);
  if (!is_read && job_.settings.size == 1) {  // it has nobody to agree with
    job_.resident_files.drop(file_->id);
    return false;
  }
  job_.note_cached(proto::fingerprint(call_), call_.name(), proto::record_of(call_));
  if (is_read) {
    job_.note_resident_bytes(file_->id, place->size());
  } else {
    file->vote().has_failed_here = true;
    read_alone_or_fail_job();
  }
  if (most.span_cost > cost_through_server && prefetcher_->has_ample_room()) {
    prefetcher_->note_read(call_, map_, false);
  } else {
    prefetcher_->note_read_without_guessing(call_, map_, false);
  }
  vote_now_and_then(*file, most.elements * width);
  return true;
}

}  // namespace millrace::detail
