#include "proto/wire/serialisation.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace millrace::proto {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

void Serialiser::write_number(std::uint64_t number) {
  if (target_ != nullptr) {
    CodedOutputStream::WriteVarint64ToArray(number, reinterpret_cast<std::uint8_t*>(target_ + size_));
  }
  size_ += CodedOutputStream::VarintSize64(number);
}

void Serialiser::write(double real) {
  write_number(std::bit_cast<std::uint64_t>(real));
}

void Serialiser::write(const std::string& bytes) {
  write(bytes.size());
  if (target_ != nullptr) {
    bytes.copy(target_ + size_, bytes.size());
  }
  size_ += bytes.size();
}

void Serialiser::write(std::chrono::milliseconds time) {
  write(time.count());
}

std::uint64_t Deserialiser::read_number() {
  constexpr std::size_t longest_varint = 10;
  CodedInputStream in(reinterpret_cast<const std::uint8_t*>(rest_.data()),
                      static_cast<int>(std::min(rest_.size(), longest_varint)));
  std::uint64_t number = 0;
  const bool whole = in.ReadVarint64(&number);
  if (!whole) {
    malformed("it is cut short");
  }
  rest_.remove_prefix(in.CurrentPosition());
  return number;
}

void Deserialiser::read(double& real) {
  real = std::bit_cast<double>(read_number());
}

std::string_view Deserialiser::read_bytes() {
  const std::uint64_t size = read_number();
  if (size > rest_.size()) {
    malformed("it is cut short");
  }
  return std::exchange(rest_, rest_.substr(size)).substr(0, size);
}

void Deserialiser::read(std::optional<Error>& error) {
  const bool present = read_number() != 0;
  if (present) {
    read(error.emplace(ErrorCode::connection, ""));
  }
}

// The duration is capped, so that adding it to a clock's time cannot overflow.
void Deserialiser::read(std::chrono::milliseconds& time) {
  constexpr std::uint64_t longest = 1ULL << 40;
  time = std::chrono::milliseconds(std::min(read_number(), longest));
}

}  // namespace millrace::proto
