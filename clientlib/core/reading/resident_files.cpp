#include "clientlib/core/reading/resident_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "clientlib/core/connection/own_closes.hpp"
#include "clientlib/core/states.hpp"
#include "proto/base/byte_order.hpp"
#include "proto/resident/page_cache.hpp"

namespace millrace::client {
namespace {

// The name may have come to stand for a pipe, whose opening would wait.
int open_for_reading(const std::string& path) {
  const Unguarded unguarded;
  return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

std::byte* at_least(std::vector<std::byte>& buffer, std::size_t bytes) {
  if (buffer.size() < bytes) {
    buffer = std::vector<std::byte>(bytes);
  }
  return buffer.data();
}

}  // namespace

ResidentFile::ResidentFile(std::shared_ptr<detail::FileState> state, wire::ResidentFile described)
    : state_(std::move(state)),
      described_(std::move(described)),
      descriptor_(open_for_reading(described_.path())) {}

ResidentFile::~ResidentFile() {
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

bool ResidentFile::read(std::uint64_t address, std::span<std::byte> bytes) const {
  return ::pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(address)) == std::ssize(bytes);
}

bool ResidentFile::is_unchanged() const {
  return proto::version_of(descriptor_) == proto::FileVersion{.device = described_.device(),
                                                              .inode = described_.inode(),
                                                              .size = described_.size(),
                                                              .modified_ns = described_.modified_ns()};
}

bool ResidentFile::is_still_resident() const {
  return proto::is_resident(descriptor_, std::ranges::min(described_.origins()));
}

void ResidentFiles::add(const std::shared_ptr<detail::FileState>& state,
                        const wire::ResidentFile& described) {
  constexpr std::size_t most_files = 16;
  if (files_.size() < most_files) {
    files_.try_emplace(state->id, state, described);
  }
}

ResidentFile* ResidentFiles::find(proto::FileId id) {
  const auto found = files_.find(id);
  return found == files_.end() ? nullptr : &found->second;
}

void ResidentFiles::drop(proto::FileId id) {
  files_.erase(id);
  if (files_.empty()) {
    drop_all();
  }
}

void ResidentFiles::drop_all() {
  *this = ResidentFiles();
}

void ResidentFiles::leave_to_server() {
  while (!files_.empty()) {
    const std::shared_ptr<detail::FileState> state = files_.begin()->second.state();
    drop(state->id);
    state->prefetcher.value().guess_now();
  }
}

bool ResidentFiles::read(const ResidentFile& file, std::uint64_t address, const proto::Selection& cells,
                         std::span<const proto::Span> spans, std::size_t width, std::byte* packed,
                         proto::Stores stores) {
  std::byte* next = packed;
  for (const proto::Span& span : spans) {
    const std::size_t bytes = span.cells.size() * width;
    const bool has_gaps = span.held < span.cells.size();
    std::byte* const target = has_gaps ? at_least(span_, bytes) : next;
    if (!file.read(address + span.cells.begin * width, {target, bytes})) {
      return false;
    }
    if (has_gaps) {
      cells.gather_swapped_within(span.cells, target, packed, width, stores);
    } else {
      proto::swap_bytes(next, next, span.held, width);
    }
    next += span.held * width;
  }
  return true;
}

std::byte* ResidentFiles::room_to_pack(std::size_t bytes) {
  return at_least(packed_, bytes);
}

}  // namespace millrace::client
