// How a Read is served from a resident file.
#include "clientlib/core/reading/read.hpp"
#include "proto/model/elements.hpp"

namespace millrace::detail {
namespace {

// The server copies each value this often on its way to the caller's buffer.
constexpr std::uint64_t copies_through_server = 3;

// A rank copies this many bytes in less time than the messages of one read take.
constexpr std::uint64_t bytes_per_round_trip = 512U << 10;

constexpr std::uint64_t bytes_between_reviews = 64U << 20;
constexpr std::uint64_t least_reviewed_bytes = 16U << 10;  // of one read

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

bool Read::read_own_cells(const client::ResidentFile& file, std::uint64_t address) {
  const std::size_t width = size_of(stored_type_);
  stores_ = stores_for_size();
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
    job_.statistics.bytes_read += bytes;
  }
  return true;
}

// Every rank asks for the record's last value, so that all fail alike if the file was cut off. Any other
// failure may be this rank's alone, and reaches the others at the file's next check or close.
void Read::ask_server_instead() {
  std::array<std::byte, sizeof(double)> last{};
  get_alone({.begin = map_->shares.elements() - 1, .end = map_->shares.elements()}, last.data());
  try {
    read_alone();
  } catch (const Error& error) {
    job_.forbid_publishing(file_->id, proto::within(proto::concat("rank ", job_.settings.rank), error));
    throw;
  }
}

// Now and then the ranks agree whether to go on. They stop if one has had to ask the server, which is slow
// for a rank alone, or if the file has left the page cache.
void Read::review(client::ResidentFile& file, std::uint64_t bytes) {
  file.bytes_since_review += std::max(bytes, least_reviewed_bytes);
  if (file.bytes_since_review < bytes_between_reviews) {
    return;
  }
  file.bytes_since_review = 0;
  const bool wants_to_stop = file.has_asked_server || (job_.settings.rank == 0 && !file.is_still_resident());
  if (!job_.pool(wants_to_stop ? proto::Pooled{{0, 1}} : proto::Pooled()).empty()) {
    job_.resident_files.drop(file_->id);
  }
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
  const bool is_read = read_own_cells(*file, place->begin) && file->is_unchanged(place->end) &&
                       !job_.is_opened_for_writing(file_->id);
  if (!is_read && job_.settings.size == 1) {
    job_.resident_files.drop(file_->id);
    return false;
  }
  job_.note_cached(proto::fingerprint(call_), call_.name(), proto::record_of(call_));
  job_.note_resident_bytes(file_->id, place->size());
  if (most.span_cost > cost_through_server && prefetcher_->has_ample_room()) {
    prefetcher_->note_read(call_, map_, false);
  }
  file->has_asked_server = file->has_asked_server || !is_read;
  review(*file, most.elements * width);
  if (!is_read) {
    ask_server_instead();
  }
  return true;
}

}  // namespace millrace::detail
