// One call of Variable::read, and the three sources that may serve it.
#pragma once

#include "clientlib/core/reading/fetch.hpp"

namespace millrace::detail {

class Read {
 public:
  Read(const std::shared_ptr<FileState>& file, wire::Transfer call,
       const std::shared_ptr<DecompositionState>& map, const Output& values);

  void run();

 private:
  // These two return false if they cannot serve the read. The result is the same on every rank.
  bool from_cache();
  bool from_resident_file();

  void from_server();
  proto::Stores stores_for_size() const;
  std::size_t unpack(const std::byte* packed, const client::LocalSegment& each);
  void unpack(Fetch::Replies replies, std::size_t place);
  void get_cells(proto::Range cells, std::byte* values) const;
  void read_alone();

  // In resident_reads.cpp, with from_resident_file().
  std::optional<proto::Range> place_in(const wire::ResidentFile& file) const;
  bool read_own_cells(const client::ResidentFile& file, std::uint64_t address);
  void read_alone_or_fail_job();
  void vote_now_and_then(client::ResidentFile& file, std::uint64_t bytes);

  const std::shared_ptr<FileState>& file_;
  JobState& job_;
  wire::Transfer call_;
  Type stored_type_ = proto::stored_type(call_);
  const std::shared_ptr<DecompositionState>& map_;
  const Output& values_;
  Prefetcher* prefetcher_;  // null if the file is open for writing, and for a slab
  std::vector<std::byte> scratch_;
  proto::Stores stores_ = proto::Stores::cached;
};

}  // namespace millrace::detail
