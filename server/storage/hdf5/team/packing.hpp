// Values as bytes, for the journey between two aggregators of one server.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace millrace::server::hdf5 {

// A structure that is not trivially copyable takes part through `void fields(Archive&, Structure&)`.
template <bool packing>
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string bytes) : bytes_(std::move(bytes)) {}

  std::string& bytes() { return bytes_; }

  template <class... Values>
  void operator()(Values&... values) {
    (pass(values), ...);
  }

 private:
  void pass_bytes(void* data, std::size_t count) {
    if (count == 0) {
      return;
    }
    if constexpr (packing) {
      bytes_.append(static_cast<const char*>(data), count);
    } else {
      position_ += bytes_.copy(static_cast<char*>(data), count, position_);
    }
  }

  template <class Value>
  void pass(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      pass_bytes(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      std::size_t count = value.size();
      pass(count);
      value.resize(count);
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        pass_bytes(value.data(), count * sizeof(typename Value::value_type));
      } else {
        for (auto& item : value) {
          pass(item);
        }
      }
    } else {
      fields(*this, value);
    }
  }

  std::string bytes_;
  std::size_t position_ = 0;
};

template <class Value>
std::string pack(Value& value) {
  Archive<true> archive;
  archive(value);
  return std::move(archive.bytes());
}

template <class Value>
Value unpack(std::string bytes) {
  Value value;
  Archive<false>(std::move(bytes))(value);
  return value;
}

}  // namespace millrace::server::hdf5
