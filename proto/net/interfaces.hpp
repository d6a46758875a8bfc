// This machine's network interfaces, and which of them need encryption.
#pragma once

#include <string>

namespace millrace::proto {

// The cluster's own fabric if this node has one, or else the first network that leaves the node, or else
// "lo".
std::string fastest_interface();

// Whether `interface`, a name or an address, is known to be loopback or a cluster's own fabric. Other
// machines cannot listen to the first, and MPI carries the model's data over the second in the clear.
bool is_loopback_or_fabric(const std::string& interface);

}  // namespace millrace::proto
