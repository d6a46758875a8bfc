#include "server/storage/hdf5/file/held_writes.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace millrace::server::hdf5 {
namespace {

auto first_ending_after(auto& pieces, std::uint64_t address) {
  const auto next = pieces.upper_bound(address);
  if (next == pieces.begin()) {
    return next;
  }
  const auto before = std::prev(next);
  return before->first + before->second.size() > address ? before : next;
}

}  // namespace

void HeldWrites::write(std::uint64_t address, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    auto piece = first_ending_after(pieces_, address);
    if (piece == pieces_.end() || piece->first > address) {
      const std::uint64_t gap = piece == pieces_.end() ? bytes.size() : piece->first - address;
      piece = pieces_.try_emplace(piece, address, std::min<std::uint64_t>(gap, bytes.size()));
      size_ += piece->second.size();
    }
    const std::span<std::byte> room = std::span(piece->second).subspan(address - piece->first);
    const std::size_t count = std::min(room.size(), bytes.size());
    std::memcpy(room.data(), bytes.data(), count);
    address += count;
    bytes = bytes.subspan(count);
  }
}

void HeldWrites::patch(std::uint64_t address, std::span<std::byte> bytes) const {
  const std::uint64_t end = address + bytes.size();
  for (auto piece = first_ending_after(pieces_, address); piece != pieces_.end() && piece->first < end;
       ++piece) {
    const auto& [begin, held] = *piece;
    const std::uint64_t first = std::max(begin, address);
    const std::uint64_t last = std::min<std::uint64_t>(begin + held.size(), end);
    std::copy_n(&held[first - begin], last - first, bytes.subspan(first - address).begin());
  }
}

void HeldWrites::forget(std::uint64_t begin, std::uint64_t end) {
  for (auto piece = first_ending_after(pieces_, begin);
       begin < end && piece != pieces_.end() && piece->first < end;
       piece = first_ending_after(pieces_, begin)) {
    const auto node = pieces_.extract(piece);
    const std::span<const std::byte> held = node.mapped();
    size_ -= held.size();
    write(node.key(), held.first(begin - std::min(begin, node.key())));
    write(end, held.subspan(std::min<std::uint64_t>(end - node.key(), held.size())));
  }
}

HeldWrites::Pieces HeldWrites::take() {
  size_ = 0;
  return std::exchange(pieces_, {});
}

}  // namespace millrace::server::hdf5
