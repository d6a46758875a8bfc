#include "server/storage/hdf5/chunks/root_messages.hpp"

namespace millrace::server::hdf5 {

void send(const AggregatorGroup& group, std::uint32_t to, std::span<std::byte> bytes) {
  const AggregatorGroup::PeerBuffer buffer{.peer = to, .bytes = bytes};
  group.exchange({&buffer, 1}, {});
}

void receive(const AggregatorGroup& group, std::uint32_t from, std::span<std::byte> bytes) {
  const AggregatorGroup::PeerBuffer buffer{.peer = from, .bytes = bytes};
  group.exchange({}, {&buffer, 1});
}

std::vector<std::string> gather(const AggregatorGroup& group, std::string mine,
                                std::span<const std::uint64_t> sizes) {
  if (group.rank() != 0) {
    send(group, 0, std::as_writable_bytes(std::span(mine)));
    return {};
  }
  std::vector<std::string> all(group.size());
  all.front() = std::move(mine);
  std::vector<AggregatorGroup::PeerBuffer> buffers;
  for (std::uint32_t peer = 1; peer < group.size(); ++peer) {
    all[peer].resize(sizes[peer]);
    buffers.push_back({.peer = peer, .bytes = std::as_writable_bytes(std::span(all[peer]))});
  }
  group.exchange({}, buffers);
  return all;
}

}  // namespace millrace::server::hdf5
