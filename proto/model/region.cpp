#include "proto/model/region.hpp"

namespace millrace::proto {

Region::Region(const Shape& variable, const Slab& slab) {
  std::uint64_t pitch = 1;
  for (std::size_t d = variable.size(); d-- > 0;) {
    first_ += slab.start[d] * pitch;
    if (axes_.empty() && run_length_ == pitch && slab.stride[d] == 1) {
      run_length_ *= slab.count[d];
    } else if (slab.count[d] != 1) {
      axes_.insert(axes_.begin(),
                   {.count = slab.count[d], .elements = size_, .positions = slab.stride[d] * pitch});
    }
    size_ *= slab.count[d];
    pitch *= variable[d];
  }
}

std::uint64_t Region::position_of(std::uint64_t element) const {
  std::uint64_t position = first_;
  for (const Axis& axis : axes_) {
    position += element / axis.elements * axis.positions;
    element %= axis.elements;
  }
  return position + element;
}

std::uint64_t Region::elements_before(std::uint64_t position) const {
  std::uint64_t elements = 0;
  position -= std::min(position, first_);
  for (const Axis& axis : axes_) {
    if (position / axis.positions >= axis.count) {
      return elements + axis.count * axis.elements;
    }
    elements += position / axis.positions * axis.elements;
    position %= axis.positions;
  }
  return elements + std::min(position, run_length_);
}

}  // namespace millrace::proto
