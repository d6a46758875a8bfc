// A server's secret, and all that is derived from it. The secret itself is never sent.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace millrace::proto {

constexpr std::size_t secret_characters = 40;

std::string new_secret();  // 256 random bits, as text
std::string new_nonce();   // 128 random bits, as text

// 256 bits that only a holder of the secret can compute. Other parts give unrelated bits.
std::string keyed_hash(const std::string& secret, std::initializer_list<std::string_view> parts);

bool equal_in_constant_time(std::string_view a, std::string_view b);

// Curve25519 keys, of 32 bytes each.
struct KeyPair {
  std::string public_key;
  std::string private_key;

  // The two ends of ZeroMQ's CURVE.
  static KeyPair of_clients(const std::string& secret);
  static KeyPair of_server(const std::string& secret);

  static KeyPair random();
};

// Encrypts `text` so that only the owner of the key can read it.
std::string seal(std::string_view text, const std::string& public_key);
std::string unseal(std::string_view sealed, const KeyPair& keys);

}  // namespace millrace::proto
