#include "server/storage/classic/direct.hpp"

#include <algorithm>

#include "proto/errors.hpp"
#include "proto/shares.hpp"
#include "server/storage/classic/byte_order.hpp"
#include "server/storage/classic/transfer.hpp"

namespace millrace::server::classic {
namespace {

constexpr std::uint64_t widest_window = 512U << 10;  // half of a usual second-level cache

}  // namespace

DirectTransfer::DirectTransfer(const Dataset& dataset, const proto::Schema& schema, const Geometry& geometry,
                               std::vector<std::byte>& buffer)
    : dataset_(dataset),
      schema_(schema),
      geometry_(geometry),
      window_(std::min(widest_window, wait_bytes(dataset.options()))),
      buffer_(buffer) {
  buffer_.resize(window_ + sizeof(double));  // an element may straddle the window's end
}

// Calls `transfer(run, address, bytes)` for neighbouring extents that begin within one aligned window.
template <class Transfer>
void DirectTransfer::for_each_run(std::span<const Extent> extents, Transfer transfer) {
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
      if (run.empty() || address != bytes.end || address / window_ != bytes.begin / window_) {
        end_run();
        bytes.begin = address;
      }
      const std::uint64_t count =
          std::min(extent.count - done, proto::divide_up(window_ - address % window_, width));
      run.push_back(extent.part(done, count, width));
      bytes.end = address + count * width;
      done += count;
    }
  }
  end_run();
}

void DirectTransfer::write(std::span<const Extent> extents) {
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
    dataset_.file().write(bytes, address,
                          action_on(schema_, Direction::write, run.front().variable, run.back().variable),
                          dataset_.options().name);
  });
}

bool DirectTransfer::read(std::span<const Extent> extents) {
  bool whole = true;
  for_each_run(extents, [&](std::span<const Extent> run, std::uint64_t address, std::span<std::byte> bytes) {
    const std::string action = action_on(schema_, Direction::read, run.front().variable, run.back().variable);
    whole =
        whole && dataset_.file().read_into(bytes, address, action, dataset_.options().name) == bytes.size();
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
