// The contact file: where a server listens, and the secret that admits a client.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace millrace::proto {

struct Address {
  std::string host;     // for messages
  std::string machine;  // as this_machine() gives it
  std::uint32_t pid = 0;
  std::string ipc;  // ZeroMQ endpoints
  std::string tcp;
  int counts_descriptor = -1;  // of its CloseCounts

  bool operator==(const Address&) const = default;
};

struct Contact {
  std::string secret;
  bool encrypted = false;               // TCP connections use ZeroMQ's CURVE
  std::chrono::milliseconds timeout{};  // of silence, before the server counts a rank as dead
  std::vector<Address> aggregators;

  bool operator==(const Contact&) const = default;
};

std::string to_json(const Contact& contact);
Contact contact_from_json(const std::string& text);

// Returns nothing if the file does not exist yet. Throws if it cannot be read, or is not a contact file of
// this protocol version.
std::optional<Contact> read_contact(const std::filesystem::path& path);

// Aggregator 0 of the server that wrote the file, in whichever release. Returns nothing if the file is
// missing or empty. Throws if it cannot be read, or is not a contact file.
std::optional<Address> contact_holder(const std::filesystem::path& path);

// Removes the file, unless another server than that of `holder` has taken its path.
void remove_contact(const std::filesystem::path& path, const Address& holder);

// The file is readable only by its owner, and appears atomically.
void write_contact(const std::filesystem::path& path, const Contact& contact);

// An id that is equal for two processes exactly when they run on one kernel and see each other's process ids.
std::string this_machine();

// Whether the process is known to have ended, which can be known only on this machine.
bool has_ended(const std::string& machine, std::uint32_t pid);

// Whether this process can reach the aggregator's local socket.
bool is_near(const Address& address);

std::string random_token();  // 32 hexadecimal digits

}  // namespace millrace::proto
