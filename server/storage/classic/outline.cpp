#include "server/storage/classic/outline.hpp"

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "server/storage/classic/geometry.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::size_t header_buffer_bytes = 64U << 10;

enum class List : std::uint8_t { dimensions = 10, variables = 11, attributes = 12 };

class Walk {
 public:
  Walk(const Descriptor& file, Format format, std::string_view name)
      : file_(file), format_(format), name_(name), size_(file.size(name)) {}

  std::optional<proto::Dimension> header() {
    skip(1, word);  // the signature
    const std::uint64_t records = count();
    std::optional<proto::Dimension> unlimited;
    require(records <= proto::limits::records, "the number of records is unknown or too large");
    dimensions_ = list(List::dimensions);
    for (std::uint64_t left = dimensions_; left > 0; --left) {
      const proto::Range name = skip_name();
      const std::uint64_t length = count();
      require(length <= INT64_MAX, "a dimension has a negative length");
      if (length == 0) {
        unlimited = {
            .name = file_.read(name.begin, name.size(), name_), .length = records, .unlimited = true};
      }
    }
    skip_attributes();
    for (std::uint64_t left = list(List::variables); left > 0; --left) {
      skip_variable();
    }
    return unlimited;
  }

 private:
  void require(bool holds, std::string_view otherwise) const {
    if (!holds) {
      proto::fail(ErrorCode::bad_file, "the header of '", name_, "' is damaged before byte ", position_, ": ",
                  otherwise);
    }
  }

  [[noreturn]] void fail_truncated() const {
    proto::fail(ErrorCode::bad_file, "'", name_, "' is truncated: it ends within its header, after ", size_,
                " bytes");
  }

  void skip(std::uint64_t elements, std::size_t element_bytes) {
    if (position_ > size_ || elements > (size_ - position_) / element_bytes) {
      fail_truncated();
    }
    position_ += proto::divide_up(elements * element_bytes, word) * word;
  }

  std::uint64_t number(std::size_t bytes) {
    if (position_ + bytes > buffer_start_ + buffer_.size()) {
      buffer_start_ = position_;
      buffer_ = file_.read(position_, header_buffer_bytes, name_);
      if (buffer_.size() < bytes) {
        fail_truncated();
      }
    }
    std::uint64_t value = 0;
    for (const char byte : std::string_view(buffer_).substr(position_ - buffer_start_, bytes)) {
      value = value << 8 | static_cast<unsigned char>(byte);
    }
    position_ += bytes;
    return value;
  }

  std::uint64_t count() { return number(format_ == Format::cdf5 ? 8 : 4); }

  std::uint64_t list(List kind) {
    const std::uint64_t tag = number(word);
    const std::uint64_t length = count();
    require(tag == static_cast<std::uint64_t>(kind) || (tag == 0 && length == 0), "a list has the wrong tag");
    require(length <= proto::limits::definitions, "a list is too long");
    return length;
  }

  Type type() {
    const std::uint64_t code = number(word);
    const Type last = format_ == Format::cdf5 ? Type::uint64 : Type::float64;
    require(code >= 1 && code <= static_cast<std::uint64_t>(last), "a type is unknown");
    return static_cast<Type>(code);
  }

  proto::Range skip_name() {
    const std::uint64_t length = count();
    require(length >= 1 && length <= proto::limits::name_bytes, "a name is empty or too long");
    const proto::Range name{.begin = position_, .end = position_ + length};
    skip(length, 1);
    return name;
  }

  void skip_attributes() {
    for (std::uint64_t left = list(List::attributes); left > 0; --left) {
      skip_name();
      const std::size_t element_bytes = size_of(type());
      skip(count(), element_bytes);
    }
  }

  void skip_variable() {
    skip_name();
    for (std::uint64_t left = count(); left > 0; --left) {
      require(count() < dimensions_, "a variable has a dimension that does not exist");
    }
    skip_attributes();
    type();
    count();  // the size, which readers work out for themselves
    require(number(format_ == Format::cdf1 ? 4 : 8) <= INT64_MAX, "a variable has a negative offset");
  }

  const Descriptor& file_;
  Format format_;
  std::string_view name_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
  std::uint64_t dimensions_ = 0;
  std::uint64_t buffer_start_ = 0;
  std::string buffer_;
};

}  // namespace

std::optional<proto::Dimension> check_outline(const Descriptor& file, Format format, std::string_view name) {
  return Walk(file, format, name).header();
}

void check_length(const Descriptor& file, std::uint64_t needed, std::uint64_t described,
                  std::string_view name) {
  if (const std::uint64_t size = file.size(name); size < needed) {
    proto::fail(ErrorCode::bad_file, "'", name, "' is truncated, or its end was never written: it has ", size,
                " bytes, and its header describes ", described);
  }
}

}  // namespace millrace::server::classic
