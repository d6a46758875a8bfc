#include "server/storage/classic/value_io.hpp"

#include <algorithm>

#include "proto/base/errors.hpp"
#include "proto/model/shares.hpp"
#include "server/storage/classic/byte_order.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::uint64_t largest_part = 512U << 10;  // half of a usual second-level cache
constexpr std::uint64_t smallest_part = 4096;

// For messages: "write variables 'T' to 'Q' of".
std::string action_on(std::string_view verb, const proto::Schema& schema, std::span<const Extent> run) {
  const proto::VariableId first = run.front().variable;
  const proto::VariableId last = run.back().variable;
  return std::string(verb) +
         (first == last ? " variable '" : " variables '" + schema[first].name + "' to '") +
         schema[last].name + "' of";
}

}  // namespace

ClassicValueIo::ClassicValueIo(const Descriptor& file, const BackendOptions& options,
                               const proto::Schema& schema, const Geometry& geometry,
                               std::vector<std::byte>& buffer)
    : file_(file),
      name_(options.name),
      schema_(schema),
      geometry_(geometry),
      part_bytes_(std::clamp(options.scratch_bytes / 2, smallest_part, largest_part) / smallest_part *
                  smallest_part),
      buffer_(buffer) {
  buffer_.resize(part_bytes_ + sizeof(double));  // an element may straddle the part's end
}

// Calls `transfer(run, address, bytes)` for neighbouring extents that begin within one aligned part.
template <class Transfer>
void ClassicValueIo::for_each_run(std::span<const Extent> extents, Transfer transfer) {
  std::vector<Extent> run;
  proto::Range bytes;
  const auto end_run = [&] {
    if (!run.empty()) {
      transfer(run, bytes.begin, std::span(buffer_).first(bytes.size()));
    }
    run.clear();
  };
  for (const Extent& extent : extents) {
    const std::uint64_t width = geometry_.element_bytes(extent.variable);
    for (std::uint64_t done = 0; done < extent.count;) {
      const std::uint64_t address = geometry_.address(extent) + done * width;
      if (run.empty() || address != bytes.end || address / part_bytes_ != bytes.begin / part_bytes_) {
        end_run();
        bytes.begin = address;
      }
      const std::uint64_t count =
          std::min(extent.count - done, proto::divide_up(part_bytes_ - address % part_bytes_, width));
      run.push_back(extent.part(done, count, width));
      bytes.end = address + count * width;
      done += count;
    }
  }
  end_run();
}

void ClassicValueIo::write(std::span<const Extent> extents) {
  for_each_run(extents, [&](std::span<const Extent> run, std::uint64_t address, std::span<std::byte> bytes) {
    std::byte* next = bytes.data();
    for (const Extent& extent : run) {
      const std::uint64_t width = geometry_.element_bytes(extent.variable);
      if (extent.source != nullptr) {
        extent.copy_to(next, width);
      }
      swap_bytes(extent.source != nullptr ? next : extent.data, next, extent.count, width);
      next += extent.count * width;
    }
    file_.write(bytes, address, action_on("write", schema_, run), name_);
  });
}

bool ClassicValueIo::read(std::span<const Extent> extents) {
  bool whole = true;
  for_each_run(extents, [&](std::span<const Extent> run, std::uint64_t address, std::span<std::byte> bytes) {
    if (whole) {
      whole = file_.read_into(bytes, address, action_on("read", schema_, run), name_) == bytes.size();
    }
    const std::byte* next = bytes.data();
    for (const Extent& extent : run) {
      const std::uint64_t width = geometry_.element_bytes(extent.variable);
      swap_bytes(next, extent.data, extent.count, width);
      next += extent.count * width;
    }
  });
  return whole;
}

}  // namespace millrace::server::classic
