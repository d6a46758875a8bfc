#include "clientlib/netcdf/pnetcdf/buffer.hpp"

#include <cstring>

#include "clientlib/core/internal.hpp"
#include "clientlib/netcdf/pnetcdf/outline.hpp"

namespace millrace::netcdf {
namespace {

std::unique_ptr<std::byte[]> room_for(std::size_t elements, Type type) {
  return std::make_unique_for_overwrite<std::byte[]>(elements * size_of(type));
}

}  // namespace

ModelBuffer::ModelBuffer(const Ranks& ranks, const PnetcdfCall& call, int number, Type stored,
                         const Parts& parts, Format format)
    : model_(const_cast<void*>(call.buffers[number])),
      stored_(stored),
      type_(call.type != NC_NAT ? static_cast<Type>(call.type) : stored_),
      elements_(parts.elements()) {
  if (call.type == NC_NAT && !ranks.is_no_datatype(ranks.handle_in(call.datatypes, number))) {
    datatype_ = std::make_unique<Datatype>(ranks, ranks.handle_in(call.datatypes, number));
    datatypes_ = call.buffer_counts[number];
    type_ = datatype_->element_type();
    const bool is_of_any_count = datatypes_ == -1 && datatype_->is_basic();
    require(is_of_any_count || datatypes_ * datatype_->elements() == elements_,
            pnetcdf_status::count_mismatch);
    require((type_ == Type::text) == (stored_ == Type::text), NC_ECHAR);
    if (datatype_->is_basic()) {
      datatype_.reset();
    }
  }
  // The older formats have one type for bytes, with or without a sign.
  type_ = format != Format::cdf5 && type_ == Type::uint8 && stored_ == Type::int8 ? stored_ : type_;
  if (call.maps != nullptr && call.maps[number] != nullptr && elements_ > 0) {
    take_map(call.maps[number], parts[0].count);
  }
}

void ModelBuffer::take_map(const Offset* map, std::span<const std::size_t> count) {
  mapped_.resize(elements_);
  for (std::size_t i = 0; i < elements_; ++i) {
    for (std::size_t d = count.size(), rest = i; d > 0; rest /= count[--d]) {
      mapped_[i] += static_cast<std::ptrdiff_t>(rest % count[d - 1]) * map[d - 1];
    }
    require(!datatype_ || static_cast<std::size_t>(mapped_[i]) < elements_, pnetcdf_status::count_mismatch);
  }
}

int ModelBuffer::before_put(const std::function<std::string()>& fill, bool must_copy) {
  const auto width = static_cast<std::ptrdiff_t>(size_of(type_));
  if (datatype_) {
    own_ = room_for(elements_, type_);
    datatype_->pack(model_, datatypes_, own_.get());
  }
  if (!mapped_.empty()) {
    Bytes gathered = room_for(elements_, type_);
    for (std::size_t i = 0; i < elements_; ++i) {
      std::memcpy(&gathered[i * width], static_cast<const std::byte*>(values()) + mapped_[i] * width, width);
    }
    own_ = std::move(gathered);
  }
  if (type_ == stored_ && (own_ || !must_copy)) {
    return NC_NOERR;
  }
  Bytes converted = room_for(elements_, stored_);
  const std::size_t misfits =
      detail::Internal::convert({type_, values(), elements_}, {stored_, converted.get(), elements_}, fill());
  own_ = std::move(converted);
  return misfits == 0 ? NC_NOERR : NC_ERANGE;
}

void ModelBuffer::before_get() {
  if (is_scattered() || type_ != stored_) {
    own_ = room_for(elements_, stored_);
  }
}

int ModelBuffer::after_get() {
  std::size_t misfits = 0;
  if (type_ != stored_) {
    Bytes converted = is_scattered() ? room_for(elements_, type_) : nullptr;
    misfits = detail::Internal::convert({stored_, own_.get(), elements_},
                                        {type_, converted ? converted.get() : model_, elements_}, "");
    own_ = std::move(converted);
  }
  if (!mapped_.empty()) {
    const auto width = static_cast<std::ptrdiff_t>(size_of(type_));
    Bytes scattered = datatype_ ? room_for(elements_, type_) : nullptr;
    for (std::size_t i = 0; i < elements_; ++i) {
      std::memcpy((scattered ? scattered.get() : static_cast<std::byte*>(model_)) + mapped_[i] * width,
                  &own_[i * width], width);
    }
    own_ = std::move(scattered);
  }
  if (datatype_) {
    datatype_->unpack(own_.get(), datatypes_, model_);
  }
  return misfits == 0 ? NC_NOERR : NC_ERANGE;
}

}  // namespace millrace::netcdf
