#include "proto/net/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace millrace::proto {
namespace {

struct InterfaceAddress {
  std::string name;
  in_addr_t address;  // in the network's byte order
  unsigned flags;
};

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  const bool listed = getifaddrs(&first) == 0;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(listed ? first : nullptr, freeifaddrs);
  std::vector<InterfaceAddress> all;
  for (const ifaddrs* each = owner.get(); each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == AF_INET) {
      all.push_back({.name = each->ifa_name,
                     .address = reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr.s_addr,
                     .flags = each->ifa_flags});
    }
  }
  return all;
}

// InfiniBand or Slingshot.
bool is_fabric(const InterfaceAddress& each) {
  return each.name.starts_with("ib") || each.name.starts_with("hsn");
}

}  // namespace

std::string fastest_interface() {
  std::vector<InterfaceAddress> all = interface_addresses();
  std::erase_if(all,
                [](const auto& each) { return (each.flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING; });
  const auto fabric = std::ranges::find_if(all, is_fabric);
  return fabric != all.end() ? fabric->name : all.empty() ? "lo" : all.front().name;
}

bool is_loopback_or_fabric(const std::string& interface) {
  std::vector<InterfaceAddress> all = interface_addresses();
  in_addr_t address = INADDR_ANY;
  // ZeroMQ, too, takes the first address of a name.
  if (const auto named = std::ranges::find(all, interface, &InterfaceAddress::name); named != all.end()) {
    address = named->address;
  } else {
    inet_pton(AF_INET, interface.c_str(), &address);
  }
  // The address decides, because a site may give "lo" one that other machines reach.
  if (ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) {
    return true;
  }
  std::erase_if(all, [&](const auto& each) { return each.address != address; });
  return !all.empty() && std::ranges::all_of(all, is_fabric);
}

}  // namespace millrace::proto
