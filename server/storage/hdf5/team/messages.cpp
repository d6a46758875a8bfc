#include "server/storage/hdf5/team/messages.hpp"

namespace millrace::server::hdf5 {

void send(const Team& team, std::uint32_t to, std::span<std::byte> bytes) {
  const Team::Parcel parcel{to, bytes};
  team.exchange({&parcel, 1}, {});
}

void receive(const Team& team, std::uint32_t from, std::span<std::byte> bytes) {
  const Team::Parcel parcel{from, bytes};
  team.exchange({}, {&parcel, 1});
}

std::vector<std::string> gather(const Team& team, std::string mine, std::span<const std::uint64_t> sizes) {
  if (team.rank() != 0) {
    send(team, 0, std::as_writable_bytes(std::span(mine)));
    return {};
  }
  std::vector<std::string> all(team.size());
  all.front() = std::move(mine);
  std::vector<Team::Parcel> parcels;
  for (std::uint32_t peer = 1; peer < team.size(); ++peer) {
    all[peer].resize(sizes[peer]);
    parcels.push_back({peer, std::as_writable_bytes(std::span(all[peer]))});
  }
  team.exchange({}, parcels);
  return all;
}

}  // namespace millrace::server::hdf5
