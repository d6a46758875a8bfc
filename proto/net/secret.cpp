#include "proto/net/secret.hpp"

#include <sodium.h>
#include <zmq.h>

#include "proto/base/errors.hpp"

namespace millrace::proto {
namespace {

void start_sodium() {
  static const bool started = sodium_init() >= 0;
  if (!started) {
    fail(ErrorCode::connection, "libsodium cannot start");
  }
}

const unsigned char* for_sodium(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* room_in(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

std::string random_bytes(std::size_t count) {
  start_sodium();
  std::string bytes(count, '\0');
  randombytes_buf(bytes.data(), count);
  return bytes;
}

// Five characters stand for four bytes.
std::string random_text(std::size_t characters) {
  const std::string bytes = random_bytes(characters / 5 * 4);
  std::string text(characters, '\0');
  zmq_z85_encode(text.data(), for_sodium(bytes), bytes.size());
  return text;
}

KeyPair with_public_key(const std::string& private_key) {
  KeyPair keys{.public_key = std::string(crypto_box_PUBLICKEYBYTES, '\0'), .private_key = private_key};
  crypto_scalarmult_base(room_in(keys.public_key), for_sodium(private_key));
  return keys;
}

}  // namespace

std::string new_secret() {
  return random_text(secret_characters);
}

std::string new_nonce() {
  return random_text(20);
}

std::string keyed_hash(const std::string& secret, std::initializer_list<std::string_view> parts) {
  start_sodium();
  std::string input;
  for (const std::string_view part : parts) {
    input.append(std::to_string(part.size())).append(":").append(part);
  }
  std::string hash(crypto_generichash_BYTES, '\0');
  const int status = crypto_generichash(room_in(hash), hash.size(), for_sodium(input), input.size(),
                                        for_sodium(secret), secret.size());
  if (status != 0) {
    fail(ErrorCode::connection, "the server's secret is damaged");
  }
  return hash;
}

bool equal_in_constant_time(std::string_view a, std::string_view b) {
  return a.size() == b.size() && sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

KeyPair KeyPair::of_clients(const std::string& secret) {
  return with_public_key(keyed_hash(secret, {"the clients' key"}));
}

KeyPair KeyPair::of_server(const std::string& secret) {
  return with_public_key(keyed_hash(secret, {"the server's key"}));
}

KeyPair KeyPair::random() {
  return with_public_key(random_bytes(crypto_box_SECRETKEYBYTES));
}

std::string seal(std::string_view text, const std::string& public_key) {
  start_sodium();
  std::string sealed(crypto_box_SEALBYTES + text.size(), '\0');
  const bool done =
      public_key.size() == crypto_box_PUBLICKEYBYTES &&
      crypto_box_seal(room_in(sealed), for_sodium(text), text.size(), for_sodium(public_key)) == 0;
  if (!done) {
    fail(ErrorCode::connection, "an aggregator's public key is damaged");
  }
  return sealed;
}

std::string unseal(std::string_view sealed, const KeyPair& keys) {
  std::string text(sealed.size(), '\0');
  const int status = crypto_box_seal_open(room_in(text), for_sodium(sealed), sealed.size(),
                                          for_sodium(keys.public_key), for_sodium(keys.private_key));
  if (status != 0) {
    fail(ErrorCode::connection, "the secret was damaged on its way between aggregators");
  }
  text.resize(sealed.size() - crypto_box_SEALBYTES);
  return text;
}

}  // namespace millrace::proto
