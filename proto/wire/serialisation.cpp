#include "proto/wire/serialisation.hpp"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>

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

void Serialiser::write(const std::map<std::string, std::string>& pairs) {
  write(pairs.size());
  for (const auto& [key, value] : pairs) {
    write(std::tie(key, value));
  }
}

void Serialiser::write(const Error& error) {
  write(error.code());
  write(std::string(error.what()));
}

void Serialiser::write(const Selection& selection) {
  write(std::tie(selection.runs(), selection.offsets()));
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

void Deserialiser::read(std::string& bytes) {
  const std::uint64_t size = read_number();
  if (size > rest_.size()) {
    malformed("it is cut short");
  }
  bytes = rest_.substr(0, size);
  rest_.remove_prefix(size);
}

void Deserialiser::read(std::map<std::string, std::string>& pairs) {
  for (std::uint64_t left = read_number(); left > 0; --left) {
    std::string key;
    read(key);
    read(pairs[key]);
  }
}

void Deserialiser::read(Error& error) {
  ErrorCode code{};
  std::string text;
  read_all(std::tie(code, text));
  error = Error(code, text);
}

void Deserialiser::read(std::optional<Error>& error) {
  const bool present = read_number() != 0;
  if (present) {
    read(error.emplace(ErrorCode::connection, ""));
  }
}

void Deserialiser::read(Selection& selection) {
  std::vector<Run> runs;
  std::vector<std::uint32_t> offsets;
  read_all(std::tie(runs, offsets));
  if (runs.empty() == offsets.empty()) {
    malformed("a segment needs either runs or offsets");
  }
  selection = runs.empty() ? Selection(std::move(offsets)) : Selection(std::move(runs));
}

// The duration is capped, so that adding it to a clock's time cannot overflow.
void Deserialiser::read(std::chrono::milliseconds& time) {
  constexpr std::uint64_t longest = 1ULL << 40;
  time = std::chrono::milliseconds(std::min(read_number(), longest));
}

}  // namespace millrace::proto
