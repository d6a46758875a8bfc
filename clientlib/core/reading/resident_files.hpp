// The files that a job's ranks read themselves, because they lie in the page cache of the ranks' node.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "clientlib/core/maps.hpp"
#include "proto/resident/spans.hpp"
#include "proto/wire/messages.hpp"

namespace millrace::detail {
struct FileState;
struct PendingCall;
}  // namespace millrace::detail

namespace millrace::client {

// How the ranks come to agree that they leave a file to the server.
struct Vote {
  std::uint64_t bytes_since = 0;  // the most that a rank has read since the last vote
  bool has_failed_here = false;   // this rank could not read the file itself
  std::shared_ptr<detail::PendingCall> last;
};

// A rank's own descriptor of such a file. No call throws if the file fails: the rank then gets the values
// from the server, which names the cause.
class ResidentFile {
 public:
  ResidentFile(std::shared_ptr<detail::FileState> state, wire::ResidentFile described);
  ResidentFile(const ResidentFile&) = delete;
  ResidentFile& operator=(const ResidentFile&) = delete;
  ~ResidentFile();

  const std::shared_ptr<detail::FileState>& state() const { return state_; }
  const wire::ResidentFile& described() const { return described_; }
  Vote& vote() { return vote_; }

  bool read(std::uint64_t address, std::span<std::byte> bytes) const;  // false unless it has read them all

  bool is_unchanged() const;  // since the server described it
  bool is_still_resident() const;

 private:
  std::shared_ptr<detail::FileState> state_;  // ranks may drop an open file's handles at different times
  wire::ResidentFile described_;
  int descriptor_;  // negative if the file could not be opened
  Vote vote_;
};

// A job's resident files, which are the same on every rank, and the buffers for reading them.
class ResidentFiles {
 public:
  // Does nothing if there are many already, because each takes one of the model's descriptors.
  void add(const std::shared_ptr<detail::FileState>& state, const wire::ResidentFile& described);

  ResidentFile* find(proto::FileId id);  // or null
  void drop(proto::FileId id);
  void drop_all();

  // Drops all, and asks the server for the records that are likely to be read next. So those are not behind
  // the output that the job is about to make.
  void leave_to_server();

  // Reads the `cells` of a block that begins at `address`, and puts them one after another at
  // `packed`, in this machine's byte order. Returns false if that fails.
  bool read(const ResidentFile& file, std::uint64_t address, const proto::Selection& cells,
            std::span<const proto::Span> spans, std::size_t width, std::byte* packed, proto::Stores stores);

  std::byte* room_to_pack(std::size_t bytes);  // lasts until the next call

 private:
  std::map<proto::FileId, ResidentFile> files_;
  std::vector<std::byte> span_;
  std::vector<std::byte> packed_;
};

}  // namespace millrace::client
