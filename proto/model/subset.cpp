#include "proto/model/subset.hpp"

#include <algorithm>
#include <numeric>

#include "proto/base/errors.hpp"
#include "proto/base/hashing.hpp"

namespace millrace::proto {

Cut Cut::whole(std::string name, std::uint64_t length) {
  return {.stored_as = std::move(name), .length = length, .range = {.begin = 0, .end = length}};
}

Cut Cut::picking(std::string stored_as, std::uint64_t length, Shape indices) {
  const std::uint64_t digest =
      hash_of_bytes({reinterpret_cast<const char*>(indices.data()), indices.size() * sizeof(std::uint64_t)});
  return {.stored_as = std::move(stored_as),
          .length = length,
          .picked = std::make_shared<const Shape>(std::move(indices)),
          .digest = digest};
}

std::string describe(const std::vector<Cut>& cuts) {
  return joined(cuts, "/", [](const Cut& cut) {
    return cut.picked ? concat(cut.stored_as, " #", cut.digest)
                      : concat(cut.stored_as, " ", cut.range.begin, " ", cut.range.end);
  });
}

Subset::Subset(std::vector<Cut> cuts) : cuts_(std::move(cuts)), strides_(cuts_.size()) {
  for (std::size_t d = cuts_.size(); d-- > 0;) {
    strides_[d] = cells_;
    cells_ = element_count(Shape{cells_, cuts_[d].length});
  }
  for (std::size_t d = 0; d < cuts_.size(); ++d) {
    const Cut& cut = cuts_[d];
    if (cut.picked ? cut.picked->empty() || std::ranges::max(*cut.picked) >= cut.length
                   : cut.range.begin >= cut.range.end || cut.range.end > cut.length) {
      fail(ErrorCode::bounds, "the stored part of '", cut.stored_as, "' is not within its length of ",
           cut.length);
    }
    const auto axis =
        static_cast<std::size_t>(std::ranges::find(dimensions_, cut.stored_as) - dimensions_.begin());
    if (axis == axes_.size()) {
      dimensions_.push_back(cut.stored_as);
      shape_.push_back(cut.count());
      axes_.emplace_back();
    } else if (!cut.picked || !cuts_[axes_[axis].cuts.front()].picked || cut.count() != shape_[axis]) {
      fail(ErrorCode::exists, "two dimensions would be stored as '", cut.stored_as, "'");
    }
    axes_[axis].cuts.push_back(d);
  }
  for (Axis& axis : axes_) {
    if (const Cut& first = cuts_[axis.cuts.front()]; first.picked) {
      axis.by_offset.resize(first.count());
      std::iota(axis.by_offset.begin(), axis.by_offset.end(), 0);
      std::ranges::sort(axis.by_offset, {}, [&](std::uint64_t index) { return offset_of(axis, index); });
    }
  }
}

bool Subset::is_whole() const {
  return std::ranges::all_of(cuts_, [](const Cut& cut) { return !cut.picked && cut.count() == cut.length; });
}

std::uint64_t Subset::offset_of(const Axis& axis, std::uint64_t index) const {
  std::uint64_t offset = 0;
  for (const std::size_t d : axis.cuts) {
    offset += (cuts_[d].picked ? (*cuts_[d].picked)[index] : cuts_[d].range.begin + index) * strides_[d];
  }
  return offset;
}

std::uint64_t Subset::cell_of(std::uint64_t element) const {
  std::uint64_t cell = 0;
  for (std::size_t a = axes_.size(); a-- > 0; element /= shape_[a]) {
    cell += offset_of(axes_[a], element % shape_[a]);
  }
  return cell;
}

void Subset::elements_of(std::uint64_t cell, Shape& elements) const {
  elements.assign(cell < cells_ ? 1 : 0, 0);
  for (std::size_t a = 0; a < axes_.size() && !elements.empty(); ++a) {
    const Axis& axis = axes_[a];
    std::uint64_t offset = 0;
    std::uint64_t index = 0;
    for (const std::size_t d : axis.cuts) {
      index = cell / strides_[d] % cuts_[d].length;
      offset += index * strides_[d];
    }
    index -= cuts_[axis.cuts.front()].range.begin;  // one before the range wraps around, and so is beyond it
    std::span<const std::uint64_t> indices(&index, index < shape_[a] ? 1 : 0);
    if (!axis.by_offset.empty()) {
      indices = std::ranges::equal_range(axis.by_offset, offset, {},
                                         [&](std::uint64_t each) { return offset_of(axis, each); });
    }
    const std::size_t before = elements.size();
    elements.resize(before * indices.size());
    for (std::size_t i = elements.size(); i-- > 0;) {
      elements[i] = elements[i / indices.size()] * shape_[a] + indices[i % indices.size()];
    }
  }
}

}  // namespace millrace::proto
